// Package commitwait makes real time agree with the order of revisions.
//
// Each node has its own clock. Without commit wait, this could happen:
//
//  1. Node A, whose clock is ahead, commits at revision 9 and tells its client.
//  2. The client then asks node B, whose clock reads 7, for a snapshot.
//  3. The snapshot lacks the client's own commit.
//
// So nothing is shown to a client before its revision is safe: no writer, now or later, has a clock below it.
// Snapshots come from a writer's clock, so whatever starts afterwards is above it. A timestamp becomes safe in
// either of two ways, whichever is first:
//
//   - Every cell's writer has confirmed it, under a lease whose ceiling binds its successor. That takes one round trip.
//   - This node's physical time has passed it by epsilon, the most by which two healthy clocks differ. That needs no
//     answer from anyone, so a cell with no writer slows the others' commits, and does not stop them.
package commitwait

import (
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/wait"
)

// A Mark is the highest timestamp that every cell's writer is known to have confirmed.
// What is safe for one node is safe for all, so the messages between nodes carry their marks.
type Mark struct {
	clock   *hlc.Clock
	epsilon time.Duration
	safe    atomic.Int64
	// progress wakes when the mark rises, and when a round of confirmations ends.
	progress wait.Broadcast
}

// NewMark takes the most by which two healthy clocks differ.
func NewMark(clock *hlc.Clock, epsilon time.Duration) *Mark {
	return &Mark{clock: clock, epsilon: epsilon}
}

// Load returns a timestamp that is safe.
func (m *Mark) Load() hlc.Timestamp { return hlc.Timestamp(m.safe.Load()) }

// Raise takes a timestamp that is safe, and that this node's clock has reached.
func (m *Mark) Raise(t hlc.Timestamp) {
	before := m.Load()
	for mark := before; t > mark; mark = m.Load() {
		if m.safe.CompareAndSwap(int64(mark), int64(t)) {
			m.progress.Wake()
		}
	}
	if invariant.Enabled {
		after := m.Load()
		invariant.Check(after >= max(before, t), "the commit-wait mark fell from %d to %d", max(before, t), after)
		invariant.Check(after <= m.clock.Last(), "the commit-wait mark %d is above the node's own clock", after)
	}
}

// remaining returns the longest that t can still take to become safe, which is 0 if it is.
func (m *Mark) remaining(t hlc.Timestamp) time.Duration {
	if t <= m.Load() {
		return 0
	}
	return m.remainingByClock(t)
}

// remainingByClock returns how long t takes to become safe if no writer answers.
func (m *Mark) remainingByClock(t hlc.Timestamp) time.Duration {
	return max(0, t.Add(m.epsilon).Sub(m.clock.Physical())+time.Millisecond)
}
