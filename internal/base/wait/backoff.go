package wait

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff spaces the attempts of one retry loop: each pause is twice the last, from First up to Longest.
type Backoff struct {
	First, Longest time.Duration

	last time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = max(b.First, min(2*b.last, b.Longest))
	return b.last
}

// Sleep waits for the next pause, with jitter, or returns the cause that ended ctx.
func (b *Backoff) Sleep(ctx context.Context) error { return Sleep(ctx, Jitter(b.Next())) }

// Reset makes the next pause the first again.
func (b *Backoff) Reset() { b.last = 0 }

// Jitter returns between half of d and all of it, so that callers who failed together do not try again together.
func Jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }
