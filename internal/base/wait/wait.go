// Package wait holds the cancellable waits that the standard library lacks.
package wait

import (
	"context"
	"sync"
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

// A Broadcast wakes all who wait. The zero value is ready.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next is closed by the next Wake. Take it before looking at what may change.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Wake never blocks.
func (b *Broadcast) Wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// AtMost waits for ch for d at most. It fails only if ctx ends.
func AtMost[T any](ctx context.Context, ch <-chan T, d time.Duration) error {
	select {
	case <-ch:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
