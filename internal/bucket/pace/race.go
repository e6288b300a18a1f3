package pace

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/bucket"
)

const (
	maxHedges = 3

	// A request may be silent for a second more for each hedgeRate bytes, up to bufferedSize. The
	// driver reports bytes as they move, but cannot see those that wait in the kernel's buffers.
	hedgeRate    = 1 << 20
	bufferedSize = 4 << 20
)

// A race is the attempts at one request. The first answer wins, and cancels the others.
// A failure ends only its own attempt, so the request fails once all that were sent have failed.
type race[T any] struct {
	send   func(context.Context) (T, error)
	budget *budget
	urgent bool
	size   int64 // as far as it is known beforehand

	cancel   context.CancelFunc
	attempts sync.WaitGroup

	mu      sync.Mutex
	timer   *time.Timer
	silence time.Duration // how long a small request may show no life before the next hedge
	stirred time.Time     // when an attempt was last sent, or bytes moved
	moved   int64
	running int
	hedges  int
	won     bool
	result  result[T]
}

// A result is the first answer, or else the failure of the first attempt.
type result[T any] struct {
	value T
	err   error
	took  time.Duration // from when its own attempt was sent
	size  int64
}

// run makes the first attempt in the caller's goroutine, so that the usual request starts none.
// It returns only when all have ended, so that none is sent after the caller has closed the store.
func (r *race[T]) run(ctx context.Context) result[T] {
	ctx, r.cancel = context.WithCancel(ctx)
	defer r.cancel()

	r.mu.Lock()
	r.beginLocked()
	r.timer = time.AfterFunc(r.limitLocked(), func() { r.hedge(ctx) })
	r.mu.Unlock()
	defer r.timer.Stop()

	r.attempt(ctx, false)
	r.attempts.Wait()
	return r.result
}

func (r *race[T]) beginLocked() {
	r.attempts.Add(1)
	r.running++
	r.stirred = time.Now()
}

// sizeLocked goes by the bytes that have moved if the size was not known, as that of a whole object is not.
func (r *race[T]) sizeLocked() int64 { return cmp.Or(r.size, r.moved) }

func (r *race[T]) limitLocked() time.Duration {
	buffered := min(r.sizeLocked(), bufferedSize)
	return r.silence + time.Duration(buffered)*time.Second/hedgeRate
}

// hedge runs in the timer's goroutine.
func (r *race[T]) hedge(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	begun := r.beginHedge()
	if begun {
		r.attempt(ctx, true)
	}
}

// beginHedge reports whether a hedge is to be sent now, and sets the timer for when to ask again.
func (r *race[T]) beginHedge() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.won || r.running == 0 || r.hedges == maxHedges {
		return false
	}
	// A transfer that moves is not stuck, and a second one would only take half of its link.
	if left := r.limitLocked() - time.Since(r.stirred); left > 0 {
		r.timer.Reset(left)
		return false
	}
	allowed := r.urgent || r.budget.spend()
	if allowed {
		r.beginLocked()
		r.hedges++
		r.silence *= 2
	}
	r.timer.Reset(r.limitLocked())
	return allowed
}

func (r *race[T]) attempt(ctx context.Context, hedge bool) {
	defer r.attempts.Done()
	sent := time.Now()
	value, err := r.send(bucket.WithAttempt(ctx, bucket.Attempt{Hedge: hedge, Moved: r.noteMoved}))

	r.mu.Lock()
	defer r.mu.Unlock()
	r.running--
	if r.won || hedge && !isAnswer(err) {
		return
	}
	r.result = result[T]{value, err, time.Since(sent), r.sizeLocked()}
	r.won = isAnswer(err)
	if r.won {
		r.cancel()
	}
}

func (r *race[T]) noteMoved(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stirred = time.Now()
	r.moved += int64(n)
}
