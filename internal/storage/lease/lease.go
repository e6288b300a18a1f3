package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
)

const (
	// A lease is renewed when this share of its window has passed. Later would
	// leave little time for retries, and sooner costs an idle database money.
	renewAt = 0.6

	renewPause     = 200 * time.Millisecond
	releaseTimeout = 10 * time.Second
)

// A Lease is held, and renews itself until it is lost or released. It is an authority.Authority whose refusals are for good.
type Lease struct {
	holder     *Holder
	key        string
	generation uint64
	window     atomic.Pointer[authority.Window]
	complete   atomic.Pointer[func() hlc.Timestamp]

	stored  bucket.Text[Record] // the renewing goroutine's, until it is done
	stop    context.CancelFunc
	done    chan struct{}
	lostErr error // set before done is closed

	used highWater // of the timestamps that Check has allowed; kept only to assert invariants
}

// A highWater is the highest of some timestamps.
type highWater struct{ atomic.Int64 }

func (h *highWater) raise(t hlc.Timestamp) {
	for {
		old := h.Load()
		if int64(t) <= old || h.CompareAndSwap(old, int64(t)) {
			return
		}
	}
}

func start(h *Holder, key string, stored bucket.Text[Record], sent time.Duration) *Lease {
	l := &Lease{holder: h, key: key, generation: stored.Value.Generation, stored: stored, done: make(chan struct{})}
	l.openWindow(sent)
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	go func() {
		defer close(l.done)
		l.lostErr = l.renew(ctx)
	}()
	return l
}

// openWindow starts the window of the stored record, whose PUT left at the monotonic time sent.
func (l *Lease) openWindow(sent time.Duration) {
	next := &authority.Window{Until: sent + l.holder.Duration, Ceiling: l.stored.Value.Ceiling}
	old := l.window.Swap(next)
	if invariant.Enabled && old != nil {
		invariant.Check(next.Until >= old.Until && next.Ceiling >= old.Ceiling, "%s: a renewal shrinks window %v to %v", l.key, *old, *next)
	}
}

// Ceiling returns the highest timestamp that the lease allows so far. It only rises.
func (l *Lease) Ceiling() hlc.Timestamp { return l.window.Load().Ceiling }

// Generation rises each time that the lease is taken.
func (l *Lease) Generation() uint64 { return l.generation }

// Report has each later renewal, and the release, carry what complete then returns as Record.Complete.
func (l *Lease) Report(complete func() hlc.Timestamp) { l.complete.Store(&complete) }

// Done is closed when the lease is no longer renewed. Err then says why.
func (l *Lease) Done() <-chan struct{} { return l.done }

// Err waits for Done.
func (l *Lease) Err() error {
	<-l.done
	return l.lostErr
}

func (l *Lease) left() time.Duration {
	return l.window.Load().Until - l.holder.Clock.Monotonic()
}

// Check returns nil if the holder may use timestamp t at this moment.
func (l *Lease) Check(t hlc.Timestamp) error {
	select {
	case <-l.done:
		return l.lostErr
	default:
	}
	if !l.window.Load().Covers(t, l.holder.Clock.Monotonic()) {
		return fmt.Errorf("%w: it was not renewed in time", ErrLost)
	}
	if invariant.Enabled {
		l.used.raise(t)
	}
	if l.holder.Machine == nil {
		return nil
	}
	return l.holder.Machine.Cover(t)
}

// renew returns why the lease has ended.
func (l *Lease) renew(ctx context.Context) error {
	spare := time.Duration((1 - renewAt) * float64(l.holder.Duration))
	var failure error // the first since a renewal: the last try may have had no time to fail
	for wait.Sleep(ctx, max(l.left()-spare, renewPause)) == nil {
		// A renewal in flight is not cancelled by a release, which must know the stored version.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.left())
		sent := l.holder.Clock.Monotonic()
		err := l.write(attempt, Record.renewed)
		cancel()
		failure = cmp.Or(failure, err)
		switch {
		case err == nil:
			failure = nil
			l.openWindow(sent)
		case errors.Is(err, ErrLost):
			return err
		case l.left() <= 0:
			return fmt.Errorf("%w: it could not be renewed: %w", ErrLost, failure)
		}
	}
	return fmt.Errorf("%w: it was released", ErrLost)
}

// write changes the record, while it is this holder's. It reads only after a
// failed swap, whose cause may be an earlier write of its own that landed late.
func (l *Lease) write(ctx context.Context, change func(Record, hlc.Timestamp) Record) error {
	first := true
	read := func(ctx context.Context, c bucket.Client, key string) (bucket.Text[Record], error) {
		if first {
			first = false
			return l.stored, nil
		}
		return Read(ctx, c, key)
	}
	stored, err := bucket.UpdateText(ctx, l.holder.Bucket, l.key, read, func(current bucket.Text[Record]) (Record, error) {
		if current.Value.Holder != l.holder.ID || current.Value.Generation != l.generation {
			return Record{}, fmt.Errorf("%w to node %q", ErrLost, current.Value.Node)
		}
		next := current.Value
		if complete := l.complete.Load(); complete != nil {
			next.Complete = max(next.Complete, (*complete)())
		}
		used := hlc.Timestamp(l.used.Load())
		next = change(next, l.holder.Clock.Now())
		if invariant.Enabled {
			// A successor starts just above the stored ceiling.
			invariant.Check(next.Ceiling >= max(used, next.Floor), "%s: ceiling %d is below floor %d or timestamp %d, which was used",
				l.key, next.Ceiling, next.Floor, used)
		}
		return next, nil
	})
	if err == nil {
		l.stored = stored
	}
	return err
}

// Abandon stops renewing, and leaves the lease to run out.
func (l *Lease) Abandon() {
	l.stop()
	<-l.done
}

// Release lets the next holder start at once. Service must have ended first.
func (l *Lease) Release(ctx context.Context) error {
	l.Abandon()
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if err := l.write(ctx, Record.released); err != nil && !errors.Is(err, ErrLost) {
		return fmt.Errorf("release the lease: %w", err)
	}
	l.holder.unreleased.Delete(l.key)
	return nil
}
