package sim

import (
	"sync"
	"time"

	"github.com/picketdb/picket/internal/testing/rig"
)

// A Clock is a machine's pair of clocks, either of which can be wrong. It is an hlc.Source.
type Clock struct {
	mu        sync.Mutex
	skew      time.Duration
	rate      float64
	since     time.Time
	monotonic time.Duration // at since
}

func newClock() *Clock { return &Clock{rate: 1, since: time.Now()} }

// Wall implements hlc.Source.
func (c *Clock) Wall() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Add(rig.Skew + c.skew)
}

// Monotonic implements hlc.Source.
func (c *Clock) Monotonic() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read()
}

func (c *Clock) read() time.Duration {
	return c.monotonic + time.Duration(c.rate*float64(time.Since(c.since)))
}

// SetSkew steps the wall clock.
func (c *Clock) SetSkew(skew time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.skew = skew
}

// SetRate has the monotonic clock jump forward, and run at that rate from then on.
func (c *Clock) SetRate(rate float64, jump time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.monotonic, c.since, c.rate = c.read()+jump, time.Now(), rate
}
