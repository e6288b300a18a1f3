// Package ledger holds the rule that every decision log of package txn follows,
// and the two logs that live on one machine: in memory, and in a file.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/picketdb/picket/internal/kernel"
)

// MaxParticipants is how many a record can name.
const MaxParticipants = 32

// ErrFull refuses a commit, which is then certainly not in the log.
var ErrFull = errors.New("the decision log is full of commits that a participant has not taken")

// A Log is one process's hold on a domain's decisions.
type Log interface {
	// Self is what the IDs that this process mints have in common.
	Self() kernel.ID
	// Lookup returns what is durably known of id.
	Lookup(ctx context.Context, id kernel.ID) (Verdict, error)
	// Decide logs the entry unless its ID has a verdict, and returns the one that stands.
	Decide(ctx context.Context, entry Entry) (Verdict, error)
	// Expired yields pages of the entries minted before a time, and of any that the log has no room to keep.
	Expired(ctx context.Context, before int64) iter.Seq2[[]Entry, error]
	// Forget raises the horizon over entries, and drops them.
	Forget(ctx context.Context, entries []Entry) error
	Close() error
}

// An Entry is a decision. A commit names the participants that must get it.
type Entry struct {
	ID           kernel.ID
	Outcome      kernel.Outcome
	Participants []string
}

// A Verdict is the log's word on an ID. The zero value means that it is still open.
type Verdict struct {
	Outcome kernel.Outcome
	// Participants are those of a commit that was in the log already.
	Participants []string
	// Fenced is set if it is aborted because its coordinator has started again.
	Fenced bool
	// Presumed is set if a policy gave the outcome, for a log that was lost.
	Presumed bool
}

// A Mark orders one coordinator's IDs.
type Mark struct {
	Epoch  uint32 `json:"epoch"`
	Minted int64  `json:"minted"`
}

// MarkOf returns the place of id.
func MarkOf(id kernel.ID) Mark { return Mark{id.Epoch, id.Minted} }

// Before orders by epoch, and then by time.
func (m Mark) Before(other Mark) bool {
	return cmp.Or(cmp.Compare(m.Epoch, other.Epoch), cmp.Compare(m.Minted, other.Minted)) < 0
}

// A Guard is what a log keeps of a coordinator. Both parts only rise.
type Guard struct {
	Epoch uint32 `json:"epoch"`
	// Horizon is the highest mark whose decision may have been dropped.
	Horizon Mark `json:"horizon"`
}

// Judge gives the verdict on an ID that has no entry. It depends on the log alone, so replay agrees.
func (g Guard) Judge(id kernel.ID) (Verdict, error) {
	switch {
	case id.Epoch > g.Epoch:
		return Verdict{}, fmt.Errorf("transaction %s is of epoch %d, and the decision log has got only to %d: it may be an old copy", id, id.Epoch, g.Epoch)
	case !g.Horizon.Before(MarkOf(id)):
		return Verdict{Outcome: kernel.Forgotten}, nil
	case id.Epoch < g.Epoch:
		return Verdict{Outcome: kernel.Aborted, Fenced: true}, nil
	}
	return Verdict{}, nil
}

// Cover raises the horizon to id.
func (g *Guard) Cover(id kernel.ID) {
	if g.Horizon.Before(MarkOf(id)) {
		g.Horizon = MarkOf(id)
	}
}
