package expiry

import (
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// TimeLeft says how a lease stands. It is zero for one that has ended, or is about to.
type TimeLeft struct {
	// Seconds is how long it has left, rounded down, and TTL how long it has after a renewal.
	Seconds, TTL int64
}

// deadlines is when each lease runs out, as one writer of the first cell counts it. It does no I/O.
type deadlines struct {
	now func() time.Duration // monotonic

	mu     sync.Mutex
	leases map[int64]*countdown
	ticked time.Duration // when tick was last called
}

type countdown struct {
	grant
	deadline time.Duration
	// expired is never cleared. The commit that ends the lease may land at any time from then on,
	// even after it has seemed to fail, so a renewal would promise time that the lease may not have.
	expired bool
	// ending is set while an attempt to end it is running.
	ending bool
}

func newDeadlines(now func() time.Duration) *deadlines {
	return &deadlines{now: now, ticked: now(), leases: map[int64]*countdown{}}
}

// learn takes a version of a lease's key: a grant, or a delete. Versions may come twice, and out of order.
func (d *deadlines) learn(lease kv.Item) {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := keyspace.LastNumber(lease.Key)
	if lease.Live() {
		d.track(id, toGrant(lease))
	} else if c := d.leases[id]; c != nil && c.revision < lease.Revision {
		delete(d.leases, id)
	}
}

// track returns an id's countdown. A grant that is new to it starts with its whole time. The caller holds mu.
func (d *deadlines) track(id int64, g grant) *countdown {
	c := d.leases[id]
	if c == nil || c.revision < g.revision {
		c = &countdown{grant: g}
		d.restart(c)
		d.leases[id] = c
	}
	return c
}

func (d *deadlines) restart(c *countdown) { c.deadline = d.now() + c.length() }

// length is no more than half of MaxTTL. That is nearly all that a Duration holds, so a sum could overflow.
func (c *countdown) length() time.Duration { return time.Duration(min(c.ttl, MaxTTL/2)) * time.Second }

// timeLeft says how a grant stands, after renewing it if renew is set.
func (d *deadlines) timeLeft(id int64, g grant, renew bool) TimeLeft {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.track(id, g)
	if c.expired {
		return TimeLeft{}
	}
	if renew {
		d.restart(c)
	}
	left := max(0, c.deadline-d.now())
	return TimeLeft{Seconds: int64(left / time.Second), TTL: c.ttl}
}

// tick is called all the time. It gives each lease back the time since the last call, if the database did not serve in that.
func (d *deadlines) tick(served bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.now()
	passed := now - d.ticked
	d.ticked = now
	if served && passed < outOfService {
		return
	}
	for _, c := range d.leases {
		c.deadline = min(c.deadline+passed, now+c.length())
	}
}

// expire offers each lease that has run out to begin, which must not block. If begin takes
// it on, it is not offered again until attempted has been called.
func (d *deadlines) expire(begin func(id int64, g grant) (begun bool)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.now()
	for id, c := range d.leases {
		if now > c.deadline && !c.ending {
			c.expired = true
			c.ending = begin(id, c.grant)
		}
	}
}

// attempted notes that an attempt to end a grant is over, and forgets the grant if it has ended.
func (d *deadlines) attempted(id int64, g grant, ended bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.leases[id]
	if c == nil || c.grant != g {
		return
	}
	c.ending = false
	if ended {
		delete(d.leases, id)
	}
}
