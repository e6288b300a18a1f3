package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// An activity is the calls that must be over before their owner closes. The zero value is ready.
type activity struct {
	closed  atomic.Bool
	running sync.WaitGroup

	mu    sync.Mutex
	calls map[*context.CancelCauseFunc]struct{}
}

// begin admits a call. It runs under the returned context, and calls done at its end.
func (a *activity) begin(ctx context.Context) (_ context.Context, done func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended() {
		return nil, nil, ErrClosed
	}
	if a.calls == nil {
		a.calls = map[*context.CancelCauseFunc]struct{}{}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	a.calls[&cancel] = struct{}{}
	a.running.Add(1)
	return ctx, func() {
		a.mu.Lock()
		delete(a.calls, &cancel)
		a.mu.Unlock()
		cancel(nil)
		a.running.Done()
	}, nil
}

func (a *activity) ended() bool { return a.closed.Load() }

// end admits no more calls, and waits for those that run, which it cancels after
// a grace. It returns false, at once, if it has been called before.
func (a *activity) end(grace time.Duration) bool {
	a.mu.Lock()
	first := !a.closed.Swap(true)
	a.mu.Unlock()
	if !first {
		return false
	}
	impatience := time.AfterFunc(grace, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		for cancel := range a.calls {
			(*cancel)(ErrClosed)
		}
	})
	defer impatience.Stop()
	a.running.Wait()
	return true
}
