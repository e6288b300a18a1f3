package pace

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
)

const (
	maxWindow = 256
	minWindow = 4
	// Slow answers may come from a bucket that is far away and not busy, where a smaller window would only do harm.
	minSlowWindow = 32

	// slowRun answers in a row that each took slowAnswer show that requests queue at the bucket. Urgent
	// ones would wait in that queue too, so it is better to have it here, where they can pass.
	slowAnswer = time.Second
	slowRun    = 8

	// After this long with no sign of overload, the window doubles with each round trip.
	calmAfter = time.Second

	// longestYield outlasts the pause before an urgent request is tried again.
	longestYield = 500 * time.Millisecond
	longestWait  = 20 * time.Second
)

var errCrowded = fmt.Errorf("%w: earlier requests have kept this one waiting for %v", bucket.ErrNoReply, longestWait)

// A gate admits requests in the order in which they came, while fewer than its window are in flight.
// The window halves at a sign of overload, and grows with each answer.
type gate struct {
	mu       sync.Mutex
	window   float64
	inFlight int
	waiting  list.List // of chan struct{}, each closed when its request is admitted

	halved     time.Time
	overloaded time.Time // the last sign of it
	slow       int       // answers in a row
	yieldUntil time.Time
}

func newGate() *gate { return &gate{window: maxWindow} }

// enter waits for a place, which the caller gives back with leave.
func (g *gate) enter(ctx context.Context) error {
	g.mu.Lock()
	if g.waiting.Len() == 0 && g.hasRoomLocked() {
		g.inFlight++
		g.mu.Unlock()
		return nil
	}
	admitted := make(chan struct{})
	turn := g.waiting.PushBack(admitted)
	g.mu.Unlock()

	cause := wait.AtMost(ctx, admitted, longestWait)

	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-admitted:
		// If ctx has ended too, the driver says so.
		return nil
	default:
	}
	g.waiting.Remove(turn)
	if cause != nil {
		return cause
	}
	return errCrowded
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight--
	g.admitLocked()
}

func (g *gate) hasRoomLocked() bool {
	return g.inFlight < int(g.window) && !time.Now().Before(g.yieldUntil)
}

func (g *gate) admitLocked() {
	for g.waiting.Len() > 0 && g.hasRoomLocked() {
		g.inFlight++
		close(g.waiting.Remove(g.waiting.Front()).(chan struct{}))
	}
}

// answered hears how long the bucket took over a small request.
func (g *gate) answered(sent time.Time, took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.slow++
	if took < slowAnswer {
		g.slow = 0
	}
	switch {
	case g.slow >= slowRun && g.window > minSlowWindow:
		g.halveLocked(sent, minSlowWindow)
	case took < slowAnswer/2 && time.Since(g.overloaded) >= calmAfter:
		g.window = min(g.window+1, maxWindow)
	default:
		g.window = min(g.window+1/g.window, maxWindow)
	}
	g.admitLocked()
}

// refused hears that the bucket has asked for fewer requests.
func (g *gate) refused(sent time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.halveLocked(sent, minWindow)
}

func (g *gate) halveLocked(sent time.Time, floor float64) {
	g.overloaded = time.Now()
	// A request that was sent before the last halving says nothing about the window as it is now.
	if sent.After(g.halved) {
		g.window = max(g.window/2, floor)
		g.halved = g.overloaded
	}
}

// yield admits nothing until resume, or for longestYield. An urgent request has
// been refused, and its next attempt should not compete for what the bucket can serve.
func (g *gate) yield() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.yieldUntil = time.Now().Add(longestYield)
	time.AfterFunc(longestYield, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.admitLocked()
	})
}

func (g *gate) resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.yieldUntil = time.Time{}
	g.admitLocked()
}
