package machine

import (
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// Versions reads the versions that the LSM has.
type Versions interface {
	// Latest describes the newest version of key.
	Latest(key []byte) (kv.Head, error)
	// LatestItem is Latest with the value.
	LatestItem(key []byte) (kv.Item, error)
	// ChangedSince returns a key in s that has a version above a revision, or nil.
	ChangedSince(s span.Span, since hlc.Timestamp) ([]byte, error)
}

// A Submission is a cell's part of a transaction.
type Submission struct {
	kv.Request
	// Decide is set if the cell is the transaction's home, and is to commit it. Otherwise the cell is to stage its part.
	Decide bool
	// Participants hold the stages of a transaction that is to be decided.
	Participants []string
	// OtherSource is set if it has read the cell speculatively from another writer than this one.
	OtherSource bool
	// Expiry is set if its writes are deletes, each to be made only if that key's value has expired.
	Expiry bool
}

// holdsLocks reports whether the transaction may have a stage in another cell.
func (s Submission) holdsLocks() bool { return !s.Decide || len(s.Participants) > 0 }

// An Attempt is one try of a submission: it gathers what bears on it, from memory and then from the LSM, and is judged once.
type Attempt struct {
	Submission
	changes []mvcc.Change
	// addends are the values of the keys that an Add is for, by the place of its change.
	addends  map[int]kv.Item
	conflict []byte // a key that was read and has changed
	decision kernel.Decision
	// lastDecided is when the latest transaction that the LSM has a decision on was minted.
	lastDecided int64

	// What Recall has left to the LSM:
	needsLastDecided, needsDecision, needsVersions bool
}

// NewAttempt needs no lock.
func NewAttempt(s Submission) Attempt { return Attempt{Submission: s, changes: changesOf(s.Writes)} }

func changesOf(writes []kv.Write) []mvcc.Change {
	changes := make([]mvcc.Change, len(writes))
	for i, write := range writes {
		changes[i].Write = write
	}
	return changes
}

// setPrior notes the version that a change replaces. Only an Add needs more of it than its head.
func (a *Attempt) setPrior(i int, prior kv.Item) {
	a.changes[i].Prior = prior.Head
	if a.changes[i].Add == nil {
		return
	}
	if a.addends == nil {
		a.addends = map[int]kv.Item{}
	}
	a.addends[i] = prior
}

// recallKeys is the most that a request looks up under the lock.
const recallKeys = 16

// Recall gives a what memory knows, and reports whether that is all it needs. Otherwise the caller calls
// LoadDecision, and LoadVersions if a NeedsVersions. It holds a bookmark from before Recall until a is judged.
func (m *Machine) Recall(a *Attempt) (complete bool) {
	a.needsLastDecided = a.Decide && !m.recent.knowsLastDecided
	// The LSM has no decision on a transaction that is later than all that it has one on.
	a.needsDecision = a.needsLastDecided || a.Decide && a.ID.Minted <= m.recent.lastDecided
	a.needsVersions = !m.recallVersions(a)
	return !a.needsDecision && !a.needsVersions
}

func (m *Machine) recallVersions(a *Attempt) (complete bool) {
	if len(a.Reads)+len(a.Writes) > recallKeys {
		return false
	}
	for i, change := range a.changes {
		item, ok := m.recent.newest(change.Key)
		if !ok {
			return false
		}
		a.setPrior(i, *item)
	}
	for _, s := range a.Reads {
		item, ok := m.recent.newest(s.Start)
		if !ok || !s.IsPoint() {
			return false
		}
		if item.Revision > a.Snapshot {
			a.conflict = s.Start
		}
	}
	return true
}

// LoadDecision reads the transaction's decision, if the LSM may have one. It needs no lock.
func (a *Attempt) LoadDecision(rows Rows) (err error) {
	if a.needsLastDecided {
		a.lastDecided, err = loadLastDecided(rows)
	}
	if a.needsDecision && err == nil {
		a.decision, err = LoadDecision(rows, a.ID)
	}
	return err
}

// NeedsVersions reports whether memory lacked some key that the attempt reads or writes.
func (a *Attempt) NeedsVersions() bool { return a.needsVersions }

// LoadVersions reads what each write replaces, and whether what was read has changed. It needs no lock.
func (a *Attempt) LoadVersions(versions Versions) (err error) {
	for i := 0; i < len(a.changes) && err == nil; i++ {
		var prior kv.Item
		if change := a.changes[i]; change.Add == nil {
			prior.Head, err = versions.Latest(change.Key)
		} else {
			prior, err = versions.LatestItem(change.Key)
		}
		a.setPrior(i, prior)
	}
	for i := 0; i < len(a.Reads) && err == nil && a.conflict == nil; i++ {
		a.conflict, err = versions.ChangedSince(a.Reads[i], a.Snapshot)
	}
	return err
}
