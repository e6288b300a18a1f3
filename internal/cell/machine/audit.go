package machine

import (
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/kernel"
)

// An audit asserts a machine's invariants. It keeps its own account, so that it does not share a mistake with the
// code that it checks. It is used only in a build with the tag "picket_invariants".
type audit struct {
	served  hlc.Timestamp // the highest snapshot that has been read
	applied hlc.Timestamp // the last record that the LSM has
	decided map[kernel.ID]bool
}

func (a *audit) noteRead(at hlc.Timestamp) { a.served = max(a.served, at) }

// checkAppend is called before s takes r.
func (a *audit) checkAppend(s *State, r *Record) {
	invariant.Check(r.at > s.clock, "the record at %d follows the one at %d", r.at, s.clock)
	invariant.Check(r.at > a.served, "a record at %d comes after snapshot %d was served", r.at, a.served)
	invariant.Check(r.revision < r.at, "the record at %d applies revision %d, which the clock has not passed", r.at, r.revision)
	if r.decides() {
		a.checkDecision(s, r)
	}
	if r.kind == commitRecord || r.kind == stageRecord {
		checkAdmission(s, r)
	}
	if r.kind == horizonRecord {
		invariant.Check(r.horizon.Versions >= s.horizon.Versions && r.horizon.Decisions >= s.horizon.Decisions,
			"the horizon goes back from %v to %v", s.horizon, r.horizon)
	}
	if r.kind == guardRecord {
		invariant.Check(r.id.Epoch > s.guards[r.id.Coordinator], "the guard against %q does not rise", r.id.Coordinator)
	}
}

func (a *audit) checkDecision(s *State, r *Record) {
	invariant.Check(!a.decided[r.id] && s.undelivered[r.id] == nil, "transaction %s is decided twice", r.id)
	invariant.Check(hlc.Timestamp(r.id.Minted) >= s.horizon.Decisions, "transaction %s is decided below the horizon", r.id)
	if a.decided == nil {
		a.decided = map[kernel.ID]bool{}
	}
	a.decided[r.id] = true
}

// checkAdmission asserts that each stage locks just what its record reads and writes, and that r passes none of them.
func checkAdmission(s *State, r *Record) {
	invariant.Check(!s.guarded(r.id), "transaction %s passes its coordinator's guard", r.id)
	invariant.Check(r.kind != stageRecord || s.stages[r.id] == nil, "transaction %s is staged twice", r.id)
	wanted := new(footprint(r.reads, r.changes, r.appends, r.reservation))
	for id, staged := range s.stages {
		lock, record := &staged.lock, staged.record
		whole := record.reservation != nil || len(lock.reads) == len(record.reads) && len(lock.writes) == len(record.changes)
		invariant.Check(lock.age == record.age && whole, "the lock of %s does not match its stage", id)
		invariant.Check(!lock.excludes(wanted), "transaction %s passes the lock of %s", r.id, id)
	}
}

func (a *audit) checkApplied(e *Effects) {
	invariant.Check(e.last > a.applied, "the batch that ends at %d is applied after the one that ends at %d", e.last, a.applied)
	a.applied = e.last
}
