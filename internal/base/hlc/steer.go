package hlc

import (
	"slices"
	"time"
)

const (
	// slewRate is how much faster or slower a clock runs while it makes a correction.
	slewRate = 0.05
	// maxDrift is more than any working crystal is off by.
	maxDrift = 500e-6
	// driftGain is the share of each measured drift that is believed.
	driftGain = 0.1
)

// A course maps monotonic readings to physical time. It never runs backward.
type course struct {
	from       time.Duration // the monotonic reading at which it was set
	start      time.Time     // physical time then
	drift      float64       // added to the rate for good
	correction time.Duration // added at slewRate
	steered    bool
}

// corrected returns how much of the correction has been made.
func (c *course) corrected(monotonic time.Duration) time.Duration {
	most := time.Duration(slewRate * float64(monotonic-c.from))
	return min(max(c.correction, -most), most)
}

func (c *course) at(monotonic time.Duration) time.Time {
	elapsed := monotonic - c.from
	return c.start.Add(elapsed + time.Duration(c.drift*float64(elapsed)) + c.corrected(monotonic))
}

// Steer has physical time gain offset, by a change of rate. What the last
// correction does not explain is taken for drift, and learned.
func (c *Clock) Steer(offset time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, old := c.source.Monotonic(), c.course
	c.course = course{from: now, start: old.at(now), drift: old.drift, correction: offset, steered: true}
	if elapsed := now - old.from; old.steered && elapsed > 0 {
		unexplained := float64(offset-old.correction+old.corrected(now)) / float64(elapsed)
		c.course.drift = clampDrift(old.drift + driftGain*clampDrift(unexplained))
	}
}

func clampDrift(drift float64) float64 { return min(max(drift, -maxDrift), maxDrift) }

// A Reading is a node's two ideas of the time.
type Reading struct{ Physical, Wall time.Time }

// Read returns both at their full resolution.
func (c *Clock) Read() Reading { return Reading{c.physical(), c.source.Wall().Round(0)} }

// An Offset is how far another node's clocks are ahead of this one's physical time.
type Offset struct {
	Physical, Wall time.Duration
	// Trip is the round trip that measured it. The truth is within half of that.
	Trip time.Duration
}

// Measure sets a peer's reading against the midpoint of the exchange that brought it.
func Measure(sent, received time.Time, peer Reading) Offset {
	trip := received.Sub(sent)
	midpoint := sent.Add(trip / 2)
	return Offset{peer.Physical.Sub(midpoint), peer.Wall.Sub(midpoint), trip}
}

// Astray returns this node's offset from its peers, if it is certainly further than limit from most of them.
func Astray(peers []Offset, limit time.Duration) (ahead time.Duration, astray bool) {
	var far []time.Duration
	for _, peer := range peers {
		if peer.Physical.Abs()-peer.Trip/2 > limit {
			far = append(far, -peer.Physical)
		}
	}
	if 2*len(far) <= len(peers) {
		return 0, false
	}
	slices.Sort(far)
	return far[len(far)/2], true
}

// Median returns the offset to steer by: that of the median wall clock. Steering
// by each other's physical time would let the nodes wander off together, and then
// refuse a newcomer whose clock is right. Of two middle clocks that are further
// apart than limit, the nearer is followed.
func Median(nodes []Offset, limit time.Duration) time.Duration {
	walls := make([]time.Duration, len(nodes))
	for i, node := range nodes {
		walls[i] = node.Wall
	}
	slices.Sort(walls)
	switch low, high := walls[(len(walls)-1)/2], walls[len(walls)/2]; {
	case high-low <= limit:
		return (low + high) / 2
	case low.Abs() < high.Abs():
		return low
	default:
		return high
	}
}
