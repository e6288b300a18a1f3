package cell

import (
	"sync"
	"time"

	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/mvcc"
	"github.com/picketdb/picket/internal/span"
)

// A lock is what one transaction reads and writes in a cell.
type lock struct {
	age           hlc.Timestamp // lower is older
	reads, writes span.Set
	released      chan struct{}
}

func newLock(age hlc.Timestamp, reads, writes span.Set) lock {
	return lock{age: age, reads: reads, writes: writes, released: make(chan struct{})}
}

// keysOf relies on the changes being sorted.
func keysOf(changes []mvcc.Change) span.Set {
	keys := make(span.Set, len(changes))
	for i, change := range changes {
		keys[i] = span.Point(change.Key)
	}
	return keys
}

func (l *lock) excludes(other *lock) bool {
	return l.writes.Overlaps(other.writes) || l.writes.Overlaps(other.reads) || l.reads.Overlaps(other.writes)
}

// obstacle returns a lock that r must not pass, an older one if there is any. The caller holds mu.
//
// A transaction that holds locks elsewhere waits only for a younger one, and
// otherwise gives up what it holds. So waits cannot form a cycle.
func (c *Cell) obstacle(r Request, changes []mvcc.Change) *lock {
	if len(c.state.stages) == 0 && len(c.claims) == 0 {
		return nil
	}
	wanted := &lock{reads: r.Reads, writes: keysOf(changes)}
	for claim := range c.claims {
		if claim.age < r.Age && claim.excludes(wanted) {
			return claim
		}
	}
	var oldest *lock
	for _, s := range c.state.stages {
		if (oldest == nil || s.lock.age < oldest.age) && s.excludes(wanted) {
			oldest = &s.lock
		}
	}
	return oldest
}

// Claim keeps younger transactions away from what r reads and writes, until release
// is called or limit has passed. It is how a transaction that keeps losing gets
// its turn. Claims live in memory alone, since nothing but fairness rests on them.
func (c *Cell) Claim(r Request, limit time.Duration) (release func()) {
	claim := new(newLock(r.Age, r.Reads, keysOf(r.changes())))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claims[claim] = struct{}{}
	drop := sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.claims, claim)
		close(claim.released)
	})
	expiry := time.AfterFunc(limit, drop)
	return func() {
		expiry.Stop()
		drop()
	}
}
