// Package hlc is the hybrid logical clock that orders commits.
package hlc

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
)

// A Timestamp is milliseconds since 2026 above a 13-bit counter. It stays below
// 2^53 until 2060, so a client can hold it in a double.
type Timestamp int64

const (
	counterBits = 13

	// Max is above every timestamp that a clock gives out.
	Max Timestamp = 1<<53 - 1

	// Residues is how many writers can mint at once. Each can mint 256,000 times a second.
	Residues = 32

	// maxLead is how far the counter may carry a clock past physical time before Pace stalls.
	maxLead = 250 * time.Millisecond
)

var origin = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// At returns the first timestamp of t's millisecond.
func At(t time.Time) Timestamp { return Timestamp(0).Add(t.Sub(origin)) }

// Time returns the physical part.
func (t Timestamp) Time() time.Time { return origin.Add(t.Sub(0)) }

// Add moves t by the whole milliseconds in d.
func (t Timestamp) Add(d time.Duration) Timestamp {
	return t + Timestamp(d.Milliseconds())<<counterBits
}

// Sub returns the distance between the physical parts.
func (t Timestamp) Sub(u Timestamp) time.Duration {
	return time.Duration(t>>counterBits-u>>counterBits) * time.Millisecond
}

// WithResidue returns the first timestamp from t on that leaves that residue when divided by Residues.
func (t Timestamp) WithResidue(residue int) Timestamp {
	return t + (Timestamp(residue)-t)&(Residues-1)
}

// A Clock gives out rising timestamps. It reads the wall clock once and runs on
// the monotonic clock from then on, so a step of wall time does not reach it. Steer changes its rate.
type Clock struct {
	source Source
	last   atomic.Int64

	mu     sync.RWMutex
	course course
}

// New starts a clock, unless the wall clock is outside the years that timestamps cover.
func New(source Source) (*Clock, error) {
	wall := source.Wall().Round(0)
	if wall.Before(origin) || !wall.Before(Max.Time()) {
		return nil, fmt.Errorf("the system clock reads %s, outside the years %d to %d: set it",
			wall.Format(time.RFC3339), origin.Year(), Max.Time().Year())
	}
	return &Clock{source: source, course: course{from: source.Monotonic(), start: wall}}, nil
}

// Monotonic returns a reading that never steps and runs during suspend.
func (c *Clock) Monotonic() time.Duration { return c.source.Monotonic() }

// Physical returns physical time alone, and does not tick.
func (c *Clock) Physical() Timestamp { return At(c.physical()) }

func (c *Clock) physical() time.Time {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.course.at(c.source.Monotonic())
}

// Now returns a timestamp above all that the clock has given out or observed.
// A full counter overflows into the milliseconds.
func (c *Clock) Now() Timestamp {
	physical := int64(c.Physical())
	for {
		last := c.last.Load()
		if next := max(last+1, physical); c.last.CompareAndSwap(last, next) {
			return Timestamp(next)
		}
	}
}

// Mint is Now for a revision: the timestamp leaves that residue when divided by Residues.
// Writers that hold different residues never mint the same one.
func (c *Clock) Mint(residue int) Timestamp {
	physical := int64(c.Physical())
	for {
		last := c.last.Load()
		next := Timestamp(max(last+1, physical)).WithResidue(residue)
		if c.last.CompareAndSwap(last, int64(next)) {
			return next
		}
	}
}

// Last returns the highest timestamp given out or observed, and does not tick.
func (c *Clock) Last() Timestamp { return Timestamp(c.last.Load()) }

// Observe merges a timestamp from a log or another writer, never one from a client.
func (c *Clock) Observe(t Timestamp) {
	for {
		last := c.last.Load()
		if int64(t) <= last || c.last.CompareAndSwap(last, int64(t)) {
			return
		}
	}
}

// WaitPast returns once physical time is above t.
func (c *Clock) WaitPast(ctx context.Context, t Timestamp) error {
	for now := c.Physical(); now <= t; now = c.Physical() {
		if err := wait.Sleep(ctx, t.Sub(now)+time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// Pace stalls while the clock is far ahead of physical time.
func (c *Clock) Pace(ctx context.Context) error {
	return c.WaitPast(ctx, c.Last().Add(-maxLead))
}

// A HighWater is the highest of some timestamps. The zero value is ready, and it is safe for concurrent use.
type HighWater struct{ highest atomic.Int64 }

// Load returns the highest so far.
func (h *HighWater) Load() Timestamp { return Timestamp(h.highest.Load()) }

// Raise takes t, and returns the highest so far.
func (h *HighWater) Raise(t Timestamp) Timestamp {
	for {
		old := h.Load()
		if t <= old || h.highest.CompareAndSwap(int64(old), int64(t)) {
			return max(old, t)
		}
	}
}
