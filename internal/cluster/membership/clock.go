package membership

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
)

// A ClockSync keeps this node's clock close to the others'.
//
// Commit wait counts on any two clocks in the membership being within twice the max offset. So a node whose clock
// is further off leaves: see TestANodeWhoseClockJumpsLeavesDragsNoOneAlongAndComesBack.
type ClockSync struct {
	clock     *hlc.Clock
	maxOffset time.Duration
	ahead     atomic.Int64 // in nanoseconds
}

// NewClockSync does not touch the clock before the peers have been measured.
func NewClockSync(clock *hlc.Clock, maxOffset time.Duration) *ClockSync {
	return &ClockSync{clock: clock, maxOffset: maxOffset}
}

// Ahead returns how far the clock was ahead of the cluster's median, when that was last measured.
func (c *ClockSync) Ahead() time.Duration { return time.Duration(c.ahead.Load()) }

// steer turns the clock toward the cluster's, and fails if it is too far off to serve by.
func (c *ClockSync) steer(greetings []greeting) error {
	var offsets []hlc.Offset
	for _, g := range greetings {
		offsets = append(offsets, g.offset)
	}
	ahead, astray := hlc.Astray(offsets, c.maxOffset)

	// An offset is known only to within half of its round trip, so a long trip says too little to steer by.
	offsets = slices.DeleteFunc(offsets, func(o hlc.Offset) bool { return o.Trip > c.maxOffset/2 })
	own := c.clock.Read()
	offsets = append(offsets, hlc.Offset{Wall: own.Wall.Sub(own.Physical)})
	target := hlc.Median(offsets, 2*c.maxOffset)
	c.clock.Steer(target)
	c.ahead.Store(int64(-target))

	if astray {
		return fmt.Errorf("the clock is %s most other nodes', and the max offset is %s: set it", describeOffset(ahead), c.maxOffset)
	}
	return nil
}

func describeOffset(ahead time.Duration) string {
	ahead = ahead.Round(10 * time.Millisecond)
	if ahead < 0 {
		return fmt.Sprint(-ahead, " behind")
	}
	return fmt.Sprint(ahead, " ahead of")
}
