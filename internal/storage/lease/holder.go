package lease

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
)

// A Machine is what a holder shares with the others that run on its machine.
type Machine interface {
	// Cover records, durably, a short ceiling at or above t for this holder.
	Cover(t hlc.Timestamp) error
	// Dead returns a holder's short ceiling, if that very holder is proven dead.
	Dead(holder string) (hlc.Timestamp, bool)
}

// Config describes one run of a process.
type Config struct {
	Node    string
	ID      string
	Address string // empty for a holder that serves no one
	Bolt    string // empty for one that serves no Bolt
	// Lease sets how often the node lease is renewed. It lasts for that long, and for Reserve more.
	Lease, Reserve time.Duration
	// Heartbeat is 0 unless the holder calls Tenure.Report that often.
	Heartbeat time.Duration
	// Format is the store's, as it was opened.
	Format  int
	Bucket  bucket.Client
	Clock   *hlc.Clock
	Machine Machine // may be nil
	Logger  *slog.Logger
	// OnEnded, if it is set, hears of each tenure that the holder finds to have ended. It must not block.
	OnEnded func(Name)
	// OnProvenDead, if it is set, hears of each tenure that the holder ends because its process has died on this machine.
	OnProvenDead func(Name)
}

// A Holder is one run of a process, as it takes leases: in one tenure after another.
type Holder struct {
	Config
	verdicts *verdicts
	// raised is closed once the store has format 2.
	raised chan struct{}
	raise  func()

	turn *semaphore.Weighted // held while a tenure begins or ends
	last atomic.Pointer[Tenure]
}

// NewHolder makes no request.
func NewHolder(config Config) *Holder {
	h := &Holder{Config: config, verdicts: newVerdicts(), raised: make(chan struct{}), turn: semaphore.NewWeighted(1)}
	h.raise = sync.OnceFunc(func() { close(h.raised) })
	if config.Format >= format2 {
		h.raise()
	}
	return h
}

// Duration is how long its node lease lasts after a renewal.
func (h *Holder) Duration() time.Duration { return h.Lease + h.Reserve }

// Renewal is the time from one renewal to the next.
func (h *Holder) Renewal() time.Duration { return time.Duration(renewAt * float64(h.Lease)) }

// Tenure returns the one that lasts. If there is none, it ends the last, which frees that one's cells, and begins another.
func (h *Holder) Tenure(ctx context.Context) (*Tenure, error) {
	if err := h.turn.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer h.turn.Release(1)
	if last := h.last.Load(); last != nil && last.Err() == nil {
		return last, nil
	}
	if err := h.endLast(ctx); err != nil {
		return nil, err
	}
	t, err := begin(ctx, h)
	if err == nil {
		h.last.Store(t)
	}
	return t, err
}

// Acquire is Tenure.Acquire, in whichever tenure lasts.
func (h *Holder) Acquire(ctx context.Context, key string) (*Lease, error) {
	t, err := h.Tenure(ctx)
	if err != nil {
		return nil, err
	}
	return t.Acquire(ctx, key)
}

// Resign ends the tenure, if there is one, and so frees every lease that still names it.
func (h *Holder) Resign(ctx context.Context) error {
	if last := h.last.Load(); last != nil {
		last.Lose(errResigned)
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if err := h.turn.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer h.turn.Release(1)
	return h.endLast(ctx)
}

func (h *Holder) endLast(ctx context.Context) error {
	last := h.last.Load()
	if last == nil {
		return nil
	}
	if err := last.end(ctx); err != nil {
		return fmt.Errorf("end the node lease: %w", err)
	}
	h.last.Store(nil)
	return nil
}

// Resigned reports whether no lease can be waiting for this holder to go.
func (h *Holder) Resigned() bool { return h.last.Load() == nil }
