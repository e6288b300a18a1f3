package machine

import (
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// A Lock is what one transaction reads and writes in a cell. It belongs to a stage or to a claim.
//
// A stage is validated before its revision is known, so what it read must stay unchanged until it ends. With locks on
// the writes alone, a write could slip in under that revision: see TestABlindWriteWaitsForTheLocksOnWhatAStageReads.
type Lock struct {
	age           hlc.Timestamp // lower is older
	reads, writes span.Set
	// appends are the keys that its appends could get. They are new keys, so they keep out only those who read them.
	appends  span.Set
	released chan struct{}
	size     int // of a claim
}

// footprint returns what a transaction needs locked, as a Lock that nobody can wait for.
func footprint(reads span.Set, changes []mvcc.Change, appends kv.Appends, r *kv.Reservation) Lock {
	l := Lock{reads: reads, writes: keysOf(changes), appends: appends.Keys()}
	if r != nil {
		l.reads, l.writes, l.appends = union(l.reads, r.Reads), union(l.writes, r.Writes), union(l.appends, r.Appends)
	}
	return l
}

func union(a, b span.Set) span.Set { return span.NewSet(slices.Concat(a, b)...) }

func newLock(age hlc.Timestamp, keys Lock) Lock {
	keys.age, keys.released = age, make(chan struct{})
	return keys
}

// Released is closed when the lock is out of the way.
func (l *Lock) Released() <-chan struct{} { return l.released }

// keysOf relies on the changes being sorted.
func keysOf(changes []mvcc.Change) span.Set {
	keys := make(span.Set, len(changes))
	for i, change := range changes {
		keys[i] = span.Point(change.Key)
	}
	return keys
}

func (l *Lock) excludes(other *Lock) bool {
	return l.writes.Overlaps(other.writes) || l.changes(other.reads) || other.changes(l.reads)
}

// changes reports whether the lock's transaction may write any of some keys.
func (l *Lock) changes(keys span.Set) bool {
	return l.writes.Overlaps(keys) || l.appends.Overlaps(keys)
}

// obstacle returns a lock that a must not pass, an older one if there is any.
func (m *Machine) obstacle(a *Attempt) *Lock {
	if len(m.state.stages) == 0 && len(m.claims.byAge) == 0 {
		return nil
	}
	wanted := new(footprint(a.Reads, a.changes, a.Appends, a.Reservation))
	for _, claim := range m.claims.byAge {
		if claim.age < a.Age && claim.excludes(wanted) {
			return claim
		}
	}
	var oldest *Lock
	for _, staged := range m.state.stages {
		if (oldest == nil || staged.lock.age < oldest.age) && staged.lock.excludes(wanted) {
			oldest = &staged.lock
		}
	}
	return oldest
}

const (
	maxClaims     = 4096
	maxClaimBytes = 16 << 20
	// spanOverhead is what a claimed span takes beside its keys.
	spanOverhead = 64
)

// claims are locks that keep only younger transactions away. Without them a slow transaction would lose to quick
// ones for ever: see TestASlowTransactionIsNotStarvedByQuickOnes. They are not logged, since only fairness rests on them.
type claims struct {
	byAge map[hlc.Timestamp]*Lock
	bytes int
}

func newClaims() claims { return claims{byAge: map[hlc.Timestamp]*Lock{}} }

// end releases the claim of that age, if there is one.
func (c *claims) end(age hlc.Timestamp) {
	if claim := c.byAge[age]; claim != nil {
		delete(c.byAge, age)
		c.bytes -= claim.size
		close(claim.released)
	}
}

// NewClaim returns a claim on what r reads and writes, for Claim. It needs no lock.
func NewClaim(r kv.Request) *Lock {
	claim := newLock(r.Age, footprint(r.Reads, changesOf(r.Writes), r.Appends, r.Reservation))
	for _, s := range slices.Concat(claim.reads, claim.writes, claim.appends) {
		claim.size += len(s.Start) + len(s.End) + spanOverhead
	}
	return &claim
}

// Claim ends the last claim of the same age, and reports whether there is room for this one.
// It lasts until it is withdrawn, or a request of its age is let in or claims again.
func (m *Machine) Claim(claim *Lock) bool {
	c := &m.claims
	c.end(claim.age)
	if len(c.byAge) == maxClaims || c.bytes+claim.size > maxClaimBytes {
		return false
	}
	c.byAge[claim.age] = claim
	c.bytes += claim.size
	return true
}

// Withdraw ends a claim if it is in force.
func (m *Machine) Withdraw(claim *Lock) {
	if m.claims.byAge[claim.age] == claim {
		m.claims.end(claim.age)
	}
}

// ClaimAhead returns the youngest of the older claims that are in the way of own, so that each release wakes one waiter.
func (m *Machine) ClaimAhead(own *Lock) (ahead *Lock) {
	for _, other := range m.claims.byAge {
		if other.age < own.age && (ahead == nil || other.age > ahead.age) && other.excludes(own) {
			ahead = other
		}
	}
	return ahead
}
