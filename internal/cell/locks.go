package cell

import (
	"context"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// A lock is what one transaction reads and writes in a cell.
type lock struct {
	age           hlc.Timestamp // lower is older
	reads, writes span.Set
	released      chan struct{}
	size          int // of a claim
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
func (c *Cell) obstacle(r kv.Request, changes []mvcc.Change) *lock {
	if len(c.state.stages) == 0 && len(c.claims) == 0 {
		return nil
	}
	wanted := &lock{reads: r.Reads, writes: keysOf(changes)}
	for _, claimed := range c.claims {
		if claimed.age < r.Age && claimed.excludes(wanted) {
			return claimed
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

const maxClaims, maxClaimBytes = 4096, 16 << 20

// Claim keeps younger transactions away from what r reads and writes. It is how a
// transaction that keeps losing gets its turn. The claim ends when one of r's age
// is admitted or claims again, or after limit. A limit of zero only ends the last.
func (c *Cell) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	claimed := c.claim(r)
	if claimed == nil {
		return nil
	}
	// The timer must not keep the keys of a claim that has ended.
	go func() {
		defer c.withdraw(claimed)
		_ = wait.AtMost(c.life, claimed.released, limit) // it ends either way
	}()
	// What it read before its turn would be out of date by then.
	for r.Speculative && limit > 0 {
		ahead := c.claimAhead(claimed)
		if ahead == nil {
			break
		} else if err := c.block(ctx, ahead.released); err != nil {
			return err
		}
	}
	return nil
}

// claimAhead returns the youngest of the older claims that are in the way, so that each release wakes one waiter.
func (c *Cell) claimAhead(own *lock) (ahead *lock) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.claims {
		if other.age < own.age && (ahead == nil || other.age > ahead.age) && other.excludes(own) {
			ahead = other
		}
	}
	return ahead
}

// claim takes a lock that is not logged, since nothing but fairness rests on it. It returns nil if there is no room.
func (c *Cell) claim(r kv.Request) *lock {
	claimed := newLock(r.Age, r.Reads, keysOf(changesOf(r)))
	for _, s := range slices.Concat(claimed.reads, claimed.writes) {
		claimed.size += len(s.Start) + len(s.End) + 64
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unclaim(r.Age); len(c.claims) == maxClaims || c.claimed+claimed.size > maxClaimBytes {
		return nil
	}
	c.claims[r.Age], c.claimed = &claimed, c.claimed+claimed.size
	return &claimed
}

func (c *Cell) withdraw(claimed *lock) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if claimed != nil && c.claims[claimed.age] == claimed {
		c.unclaim(claimed.age)
	}
}

// unclaim ends the claim of that age, if there is one. The caller holds mu.
func (c *Cell) unclaim(age hlc.Timestamp) {
	if claimed := c.claims[age]; claimed != nil {
		delete(c.claims, age)
		c.claimed -= claimed.size
		close(claimed.released)
	}
}
