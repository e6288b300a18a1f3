package coordinator

import (
	"bytes"
	"errors"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/kv/partition"
)

// checkParts asserts that the ID names the cell that will decide, since recovery asks
// no other, and that each write goes to the one cell that holds its key.
func checkParts(r kv.Request, parts []partition.Part) {
	home := parts[0].Cell
	invariant.Check(home.Span.Contains([]byte(r.ID.Home)), "transaction %s is decided in cell %d, which is not its home", r.ID, home.ID)
	for i := 1; i < len(r.Writes); i++ {
		invariant.Check(bytes.Compare(r.Writes[i-1].Key, r.Writes[i].Key) < 0, "transaction %s has its writes out of order", r.ID)
	}
	writes := 0
	for _, p := range parts {
		writes += len(p.Writes)
		for _, w := range p.Writes {
			invariant.Check(p.Cell.Span.Contains(w.Key), "transaction %s sends key %q to cell %d", r.ID, w.Key, p.Cell.ID)
		}
	}
	invariant.Check(writes == len(r.Writes), "transaction %s has %d writes, and its parts %d", r.ID, len(r.Writes), writes)
}

// checkAboveStages asserts that a commit is above its stages. A reader ignores a stage above
// its snapshot, so a lower revision would put the commit into a snapshot that was read without it.
func checkAboveStages(id kernel.ID, revision hlc.Timestamp, p kernel.Proposal) {
	invariant.Check(int64(revision) > p.Prepared, "transaction %s commits at %d, and was staged at %d", id, revision, p.Prepared)
}

// checkVerdict asserts that a failure is a rollback or an unknown outcome, and not both. Callers retry on the first.
func checkVerdict(id kernel.ID, err error) {
	oneVerdict := errors.Is(err, kernel.ErrRolledBack) != errors.Is(err, kernel.ErrUnknown)
	invariant.Check(err == nil || oneVerdict, "transaction %s fails without exactly one verdict: %v", id, err)
}
