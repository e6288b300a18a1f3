// Package wait holds the cancellable waits that the standard library lacks.
package wait

import (
	"context"
	"time"
)

// Sleep waits for d, or returns the cause that ended ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	return For(ctx, timer.C)
}

// For waits until ch is ready, or returns the cause that ended ctx.
func For[T any](ctx context.Context, ch <-chan T) error {
	select {
	case <-ch:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// A Signal wakes one loop. Raising it again before the loop has woken does nothing.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
