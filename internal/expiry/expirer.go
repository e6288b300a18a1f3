package expiry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// tick is how often the deadlines are looked at.
	tick             = 100 * time.Millisecond
	parallelExpiries = 256
	failurePause     = time.Second
	// A writer counts as out of service once a commit, or its own tick, is outOfService late.
	outOfService = time.Second
)

var errDeposed = fmt.Errorf("the countdown of leases has %w", kv.ErrStopped)

// A Writer is the first cell, as long as this node writes it. The methods are those of cell.Cell.
type Writer interface {
	Epoch() uint64
	Get(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, error)
	Confirm(t hlc.Timestamp) error
	Err() error
	Done() <-chan struct{}
	Stalled() time.Duration
}

// Config is what an Expirer needs of its node.
type Config struct {
	DB kv.Transactor
	// Watch is kv.Reader's.
	Watch  func(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error)
	Clock  *hlc.Clock
	Logger *slog.Logger
}

// An Expirer counts the leases down while its node writes the first cell, and ends those that run out.
//
// A lease may end late, but never early: its client may be using a lock that it stands for. Three rules keep that across a failover.
//
//  1. A new writer gives each lease its whole time again, since it cannot know of the last renewal.
//     TestAFailoverNeverEndsALeaseEarly stages that.
//  2. A renewal is acknowledged only if the writer is still valid after it. Otherwise a deposed writer
//     could promise time after its successor had started counting.
//  3. A writer commits its epoch before it renews any lease, and every expiry reads that epoch. Otherwise the
//     old writer could find a lease run out, pause, and commit its end after the new one had renewed it.
//     TestTrapADeposedExpirerEndsALeaseThatItsSuccessorHasRenewed stages that.
type Expirer struct {
	config  Config
	started wait.Broadcast

	mu sync.Mutex
	// writer is the last whose epoch has been committed, and deadlines are its own.
	writer    Writer
	deadlines *deadlines
}

// NewExpirer starts nothing: see Run.
func NewExpirer(config Config) *Expirer { return &Expirer{config: config} }

// Run counts the leases down for one writer of the first cell. It returns when ctx ends, which it must when the writer stops.
func (e *Expirer) Run(ctx context.Context, writer Writer) {
	// The deadlines outlast a failure, so that what has expired stays so.
	d := newDeadlines(e.config.Clock.Monotonic)
	for {
		err := e.runOnce(ctx, writer, d)
		if wait.Sleep(ctx, failurePause) != nil {
			return
		}
		e.config.Logger.Warn("clients' leases are not being counted down", "error", err)
	}
}

func (e *Expirer) runOnce(ctx context.Context, writer Writer, d *deadlines) error {
	epoch := int64(writer.Epoch())
	if _, err := kv.Update(ctx, e.config.DB, func(t *kv.Tx) error { return raiseEpoch(t, epoch) }); err != nil {
		return err
	}
	if err := e.admitRenewals(writer, d); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.follow(ctx, d) })
	group.Go(func() error { return e.expire(wait.Plain(ctx), writer, d) })
	return group.Wait()
}

func raiseEpoch(t *kv.Tx, epoch int64) error {
	last, err := t.Get(epochKey())
	if err != nil || keyspace.LastNumber(last.Value) >= epoch {
		return err
	}
	return t.Write(kv.Write{Key: epochKey(), Value: keyspace.Number(epoch)})
}

// admitRenewals lets Countdown go ahead for a writer. It looks at the writer under the lock,
// so that one which has stopped cannot displace its successor on the same node.
func (e *Expirer) admitRenewals(writer Writer, d *deadlines) error {
	defer e.started.Wake()
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := writer.Err(); err != nil {
		return err
	}
	e.writer = writer
	e.deadlines = d
	return nil
}

// follow learns of the leases that there are, and then of each that comes or goes. It returns only by failing.
func (e *Expirer) follow(ctx context.Context, d *deadlines) error {
	snapshot, err := e.config.DB.Snapshot(ctx, kv.Read{At: kv.Now, DeferReveal: true})
	if err != nil {
		return err
	}
	err = kv.Scan(ctx, snapshot, kv.Query{Span: allLeases()}, func(lease kv.Item) (bool, error) {
		d.learn(lease)
		return true, nil
	})
	if err != nil {
		return err
	}
	for after := snapshot.Revision(); ; {
		page, err := e.config.Watch(ctx, allLeases(), after)
		if err != nil {
			return err
		}
		for _, lease := range page.Writes {
			d.learn(lease)
		}
		after = max(after, page.Through)
	}
}

// expire ends the leases that run out, until ctx ends.
func (e *Expirer) expire(ctx context.Context, writer Writer, d *deadlines) error {
	epoch := int64(writer.Epoch())
	var ending errgroup.Group
	ending.SetLimit(parallelExpiries)
	for wait.Sleep(ctx, tick) == nil {
		// Its clients cannot be expected to renew meanwhile: see TestNoLeaseEndsBecauseTheDatabaseWasOutOfService.
		d.tick(writer.Err() == nil && writer.Stalled() < outOfService)
		d.expire(func(id int64, g grant) bool {
			return ending.TryGo(func() error {
				ended := e.end(ctx, epoch, id, g)
				d.attempted(id, g, ended)
				return nil
			})
		})
	}
	return errors.Join(ctx.Err(), ending.Wait())
}

// end reports whether the grant is gone. After a failure it pauses, so that the next attempt does not follow at once.
func (e *Expirer) end(ctx context.Context, epoch, id int64, g grant) (ended bool) {
	_, err := kv.Update(ctx, e.config.DB, func(t *kv.Tx) (err error) {
		ended, err = endGrant(t, epoch, id, g)
		return err
	})
	if err == nil {
		return ended
	}
	if wait.Sleep(ctx, failurePause) == nil {
		e.config.Logger.Warn("a client's lease has not been ended yet", "lease", fmt.Sprintf("%x", id), "error", err)
	}
	return false
}

// endGrant revokes a grant that the writer of an epoch has found run out, unless a later writer is counting.
func endGrant(t *kv.Tx, epoch, id int64, g grant) (ended bool, err error) {
	last, err := t.Get(epochKey())
	if err != nil {
		return false, err
	}
	if keyspace.LastNumber(last.Value) != epoch {
		return false, errDeposed
	}
	current, err := find(t, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return true, nil
	case err != nil:
		return false, err
	case current != g:
		return true, nil // the id has been revoked and granted again
	}
	return revoke(t, id)
}

// Countdown says how a lease stands, after renewing it if renew is set. It fails with a kv.ErrStopped if writer has stopped.
func (e *Expirer) Countdown(ctx context.Context, writer Writer, id int64, renew bool) (TimeLeft, error) {
	d, err := e.awaitStart(ctx, writer)
	if err != nil {
		return TimeLeft{}, err
	}
	// The cell is asked, since follow may not have heard yet of a grant or a revocation.
	lease, err := writer.Get(ctx, leaseKey(id), e.config.Clock.Now())
	if err != nil || !lease.Live() {
		return TimeLeft{}, err
	}
	left := d.timeLeft(id, toGrant(lease), renew)
	return left, writer.Confirm(0)
}

// awaitStart returns a writer's deadlines, once its epoch has been committed.
func (e *Expirer) awaitStart(ctx context.Context, writer Writer) (*deadlines, error) {
	for {
		started := e.started.Next()
		if d := e.deadlinesOf(writer); d != nil {
			return d, nil
		}
		select {
		case <-started:
		case <-writer.Done():
			return nil, errDeposed
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (e *Expirer) deadlinesOf(writer Writer) *deadlines {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.writer != writer {
		return nil
	}
	return e.deadlines
}
