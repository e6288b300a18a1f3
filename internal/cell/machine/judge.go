package machine

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// A Verdict is the answer to an attempt. It may rest on records that are not durable yet, so the caller gives it
// out only once they are: see TestTrapAReplyBuiltOnTheOpenBatchOutlivesAFence.
type Verdict struct {
	// Record, if there is one, is to be appended before the lock is released.
	Record *Record
	// At is the revision of a commit, or the prepare timestamp of a stage.
	At hlc.Timestamp
	// Err is a kernel.ErrRolledBack if the transaction can never commit.
	Err error
	// WaitFor, if it is set, is all that the verdict says: make another attempt once that lock is released.
	WaitFor *Lock
}

func refuse(cause error) Verdict { return Verdict{Err: kernel.RolledBack(cause)} }

func conflictOn(key []byte) error { return fmt.Errorf("%w on key %.80q", kv.ErrConflict, key) }

// Judge commits or stages an attempt at now, refuses it, or has it wait.
func (m *Machine) Judge(a *Attempt, now hlc.Timestamp) Verdict {
	if a.needsLastDecided {
		m.recent.learnLastDecided(a.lastDecided)
	}
	if v, ok := m.earlierVerdict(a); ok {
		return v
	}
	if err := m.admit(a, now); err != nil {
		return abort(a, err)
	}
	if err := m.validate(a); err != nil {
		return refuse(err)
	}
	a.Appends = a.Appends.Above(now - 1)
	if a.Expiry {
		// A key may have been put again since it was found: see TestTrapAKeyIsPutAgainWhileItsExpiryIsOnItsWay.
		a.changes = slices.DeleteFunc(a.changes, func(c mvcc.Change) bool { return !c.Prior.ExpiredAt(now) })
	}
	if obstacle := m.obstacle(a); obstacle != nil {
		return waitOrYield(a, obstacle)
	}
	if err := m.state.checkReservations(a); err != nil {
		m.claims.end(a.Age) // or it would keep out the commit that it is waiting for
		return abort(a, err)
	}
	// This refusal holds for good, since the key is read too: with no stage on it, its next change is above the snapshot.
	for _, change := range a.changes {
		if !change.Expected() {
			return refuse(conflictOn(change.Key))
		}
	}
	m.claims.end(a.Age)
	if err := a.addUp(now); err != nil {
		return abort(a, err)
	}
	return Verdict{At: now, Record: a.record(now)}
}

// abort is a refusal whose cause may pass. The coordinator is about to discard the stages, and the caller may
// run the transaction again. So the home logs it, or a copy of the request that came later could commit.
func abort(a *Attempt, cause error) Verdict {
	v := refuse(cause)
	if a.Decide {
		v.Record = &Record{kind: abortRecord, id: a.ID}
	}
	return v
}

// admit refuses what this writer, or this moment, cannot take.
func (m *Machine) admit(a *Attempt, now hlc.Timestamp) error {
	switch {
	case a.OtherSource:
		// That writer may have shown a write which this one never got: see TestTrapADialledUpdateBuildsOnAWriteThatIsLost.
		return fmt.Errorf("%w: cell %d has changed its writer since it was read", kv.ErrConflict, m.cell)
	case a.Decide && a.Deadline != 0 && now >= a.Deadline:
		// Others may have found the key gone, with no delete to conflict with: see TestTrapAKeyExpiresBetweenItsReadAndTheCommit.
		return fmt.Errorf("%w: a key has expired since it was read", kv.ErrConflict)
	case m.state.format1() && a.NeedsFormat2():
		return kv.ErrOldFormat
	}
	return nil
}

// addUp turns each Add into a put, and each time to live into a deadline.
// So the log has only plain writes, and a replay or a watch needs no arithmetic.
func (a *Attempt) addUp(now hlc.Timestamp) (err error) {
	for i := 0; i < len(a.changes) && err == nil; i++ {
		change := &a.changes[i]
		if change.TTL != 0 {
			// Timestamps count whole milliseconds, and rounding must not make it early.
			change.Expires = min(now.Add(change.TTL).Add(2*time.Millisecond), hlc.Max)
		}
		if amount := change.Add; amount != nil {
			change.Write, err = change.AddedTo(a.addends[i], now)
			if !a.Decide && change.Expires != 0 {
				change.Add = amount // for committedAt
			}
		}
	}
	return err
}

// committedAt returns the changes of a stage, given its revision. An Add has kept the deadline of the value that it added to.
// If that has passed meanwhile, it starts from nothing after all: see TestTrapAStagedAddCommitsAfterTheDeadlineThatItHasKept.
func (r *Record) committedAt(revision hlc.Timestamp) []mvcc.Change {
	changes := r.changes
	isLate := func(c mvcc.Change) bool { return c.Add != nil && c.Expires <= revision }
	if slices.ContainsFunc(changes, isLate) {
		changes = slices.Clone(changes)
		for i, c := range changes {
			if isLate(c) {
				changes[i].Write = c.AddedToNothing()
			}
		}
	}
	return withAppended(changes, r.appends, revision)
}

// record returns what to log for an attempt that has been let in.
func (a *Attempt) record(now hlc.Timestamp) *Record {
	if a.Decide {
		return &Record{
			kind: commitRecord, id: a.ID, changes: withAppended(a.changes, a.Appends, now), reservation: a.Reservation,
			participants: a.Participants, internal: a.Internal,
		}
	}
	return &Record{kind: stageRecord, id: a.ID, changes: a.changes, appends: a.Appends, reservation: a.Reservation, reads: a.Reads, age: a.Age}
}

// withAppended returns the changes, and those that appends come to at a revision, in the order of their keys.
func withAppended(changes []mvcc.Change, appends kv.Appends, revision hlc.Timestamp) []mvcc.Change {
	if len(appends) == 0 {
		return changes
	}
	changes = slices.Clone(changes)
	for _, a := range appends {
		changes = append(changes, changesOf(a.WritesAt(revision))...)
	}
	slices.SortFunc(changes, func(a, b mvcc.Change) int { return bytes.Compare(a.Key, b.Key) })
	return changes
}

// earlierVerdict answers a request that has been answered before. It comes before any refusal, or a commit that is sent twice
// would conflict with itself and be reported as failed: see TestACommitThatIsSentAgainAfterLaterOnesOrARestartIsNotAppliedAgain.
func (m *Machine) earlierVerdict(a *Attempt) (Verdict, bool) {
	if !a.Decide {
		if staged := m.state.stages[a.ID]; staged != nil {
			return Verdict{At: staged.record.at}, true
		}
		return Verdict{}, false
	}
	switch decision := m.decided(a.ID, a.decision); decision.Outcome {
	case kernel.Committed:
		return Verdict{At: hlc.Timestamp(decision.Revision)}, true
	case kernel.Aborted:
		return refuse(kv.ErrAborted), true
	case kernel.Forgotten:
		return Verdict{Err: fmt.Errorf("the transaction is %w to be decided", kv.ErrTooOld)}, true
	}
	return Verdict{}, false
}

// validate completes what the LSM said with all that has been appended since the bookmark. Any error
// is a refusal that holds for good, and so needs no record: a copy of the request would meet it too.
func (m *Machine) validate(a *Attempt) error {
	if m.state.guarded(a.ID) {
		return m.guardError(a.ID)
	}
	if len(a.Reads) > 0 {
		if err := m.state.horizon.Admit(a.Snapshot); err != nil {
			return err
		}
	}
	// The LSM lacks the writes in flight. If a read were not checked against those too, a range as much as a
	// key, two transactions in one batch could each miss the other's write: see TestConflicts.
	for i := 0; i < len(a.Reads) && a.conflict == nil; i++ {
		a.conflict = m.recent.changedSince(a.Reads[i], a.Snapshot)
	}
	if a.conflict != nil {
		return conflictOn(a.conflict)
	}
	for i := range a.changes {
		if write, ok := m.recent.writes.Get(string(a.changes[i].Key)); ok {
			a.setPrior(i, write.Item)
		}
	}
	return nil
}

// waitOrYield settles what becomes of an attempt that has met a lock.
//
// A transaction that may hold locks elsewhere waits only for a younger one, and otherwise gives up what it holds.
// If both could wait, two that staged in two cells in opposite orders would wait for each other: see TestLocks.
func waitOrYield(a *Attempt, obstacle *Lock) Verdict {
	if !a.holdsLocks() || obstacle.age > a.Age {
		return Verdict{WaitFor: obstacle}
	}
	return abort(a, &kv.BusyError{Released: obstacle.released})
}
