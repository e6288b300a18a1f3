package wait

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrClosed reports a call after Close.
var ErrClosed = errors.New("the database is closed")

// An Activity is the calls that must be over before their owner closes. The zero value is ready.
type Activity struct {
	closed  atomic.Bool
	running sync.WaitGroup

	mu    sync.Mutex
	begun uint64
	calls map[uint64]context.CancelCauseFunc // by the order in which they began
}

// Begin admits a call. It runs under the returned context, and calls done at its end.
func (a *Activity) Begin(ctx context.Context) (_ context.Context, done func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.Ended() {
		return nil, nil, ErrClosed
	}
	if a.calls == nil {
		a.calls = map[uint64]context.CancelCauseFunc{}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	a.begun++
	call := a.begun
	a.calls[call] = cancel
	a.running.Add(1)
	return ctx, func() {
		a.mu.Lock()
		delete(a.calls, call)
		a.mu.Unlock()
		cancel(nil)
		a.running.Done()
	}, nil
}

// Ended reports whether End has been called.
func (a *Activity) Ended() bool { return a.closed.Load() }

// End admits no more calls, and waits for those that run, which it cancels after
// a grace. It returns false, at once, if it has been called before.
func (a *Activity) End(grace time.Duration) bool {
	a.mu.Lock()
	first := !a.closed.Swap(true)
	a.mu.Unlock()
	if !first {
		return false
	}
	impatience := time.AfterFunc(grace, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, call := range slices.Sorted(maps.Keys(a.calls)) {
			a.calls[call](ErrClosed)
		}
	})
	defer impatience.Stop()
	a.running.Wait()
	return true
}
