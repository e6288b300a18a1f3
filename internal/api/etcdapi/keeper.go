package etcdapi

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/kv"
	wirepb "github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	expiryTick       = 100 * time.Millisecond
	parallelExpiries = 256
	keeperPause      = time.Second
)

// keeperKey holds the epoch of the last keeper.
var keeperKey = keyspace.Own('k')

var errDeposed = fmt.Errorf("the keeper of leases has %w", kv.ErrStopped)

// A keeper counts leases down in memory, so a renewal writes nothing.
//
// It never ends one early. A new keeper gives each lease its whole time again. It
// renews only while its cell's writer is valid, and so before any successor starts
// counting. And before it renews any, it commits its epoch, which every expiry reads,
// so an expiry that its predecessor had decided on cannot commit afterwards.
type keeper struct {
	member  *cluster.Member
	started wait.Broadcast

	mu     sync.Mutex
	writer *cell.Cell // whose epoch has been committed
	leases map[int64]*countdown
}

type countdown struct {
	grant
	deadline time.Duration // monotonic
	// An expired lease is never renewed by this keeper.
	expired, ending bool
}

// Keep implements cluster.Keeper.
func (k *keeper) Keep(ctx context.Context, writer *cell.Cell) {
	// What has expired stays so across a fresh start, since its commit may still land.
	for leases := map[int64]*countdown{}; ; {
		err := k.keep(ctx, writer, leases)
		if wait.Sleep(ctx, keeperPause) != nil {
			return
		}
		k.member.Logger.Warn("clients' leases are not being counted down", "error", err)
	}
}

func (k *keeper) keep(ctx context.Context, writer *cell.Cell, leases map[int64]*countdown) error {
	epoch := int64(writer.Epoch())
	_, _, err := commit(ctx, k.member, func(t *tx) error {
		if last, err := t.get(keeperKey); err != nil || lastNumber(last.Value) >= epoch {
			return err
		}
		return t.write(kv.Write{Key: keeperKey, Value: number(epoch)})
	})
	if err != nil {
		return err
	}
	k.mu.Lock()
	if err = writer.Err(); err == nil {
		k.writer, k.leases = writer, leases
	}
	k.mu.Unlock()
	if k.started.Wake(); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return k.follow(ctx, leases) })
	group.Go(func() error { return k.expire(wait.Plain(ctx), epoch, leases) })
	return group.Wait()
}

// note starts counting a grant down, unless it is known. The caller holds mu.
func (k *keeper) note(leases map[int64]*countdown, id int64, g grant) *countdown {
	if c := leases[id]; c == nil || c.revision < g.revision {
		leases[id] = &countdown{grant: g}
		k.renew(leases[id])
	}
	return leases[id]
}

func (k *keeper) renew(c *countdown) {
	// The longest time to live is nearly all that a Duration holds.
	c.deadline = k.member.Clock().Monotonic() + time.Duration(min(c.ttl, maxTTL/2))*time.Second
}

// follow learns of the leases that there are, and of each that comes or goes.
func (k *keeper) follow(ctx context.Context, leases map[int64]*countdown) error {
	learn := func(item kv.Item) (bool, error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if id := lastNumber(item.Key); item.Live() {
			k.note(leases, id, toGrant(item))
		} else if c := leases[id]; c != nil && c.revision < item.Revision {
			delete(leases, id)
		}
		return true, nil
	}
	snapshot, err := k.member.Snapshot(ctx, kv.Read{At: kv.Now, DeferReveal: true})
	if err != nil {
		return err
	}
	err = scan(ctx, snapshot, kv.Query{Span: allLeases}, learn)
	for after := snapshot.Revision(); err == nil; {
		var h kv.History
		h, err = k.member.Watch(ctx, allLeases, after)
		for _, item := range h.Writes {
			_, _ = learn(item) // it never fails
		}
		after = max(after, h.Through)
	}
	return err
}

func (k *keeper) expire(ctx context.Context, epoch int64, leases map[int64]*countdown) error {
	var ending errgroup.Group
	ending.SetLimit(parallelExpiries)
	for wait.Sleep(ctx, expiryTick) == nil {
		k.mu.Lock()
		now := k.member.Clock().Monotonic()
		for id, c := range leases {
			if now > c.deadline && !c.ending {
				c.expired = true
				c.ending = ending.TryGo(func() error { k.end(ctx, epoch, leases, id, c); return nil })
			}
		}
		k.mu.Unlock()
	}
	return errors.Join(ctx.Err(), ending.Wait())
}

func (k *keeper) end(ctx context.Context, epoch int64, leases map[int64]*countdown, id int64, c *countdown) {
	ended := false
	_, _, err := commit(ctx, k.member, func(t *tx) error {
		last, err := t.get(keeperKey)
		if err == nil && lastNumber(last.Value) != epoch {
			err = errDeposed
		}
		if err != nil {
			return err
		}
		g, err := t.lease(id)
		if ended = errors.Is(err, rpctypes.ErrGRPCLeaseNotFound) || err == nil && g != c.grant; ended {
			return nil
		} else if err == nil {
			ended, err = t.revoke(id)
		}
		return err
	})
	if err != nil && wait.Sleep(ctx, keeperPause) == nil {
		k.member.Logger.Warn("a client's lease has not been ended yet", "lease", fmt.Sprintf("%x", id), "error", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if c.ending = false; ended && err == nil && leases[id] == c {
		delete(leases, id)
	}
}

// Countdown implements cluster.Keeper.
func (k *keeper) Countdown(ctx context.Context, writer *cell.Cell, request *wirepb.Countdown) (*wirepb.TimeLeft, error) {
	leases, err := k.await(ctx, writer)
	if err != nil {
		return nil, err
	}
	item, err := writer.Get(ctx, leaseKey(request.GetLease()), k.member.Clock().Now())
	if err != nil || !item.Live() {
		return new(wirepb.TimeLeft), err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.note(leases, request.GetLease(), toGrant(item))
	if c.expired {
		return new(wirepb.TimeLeft), writer.Confirm(0)
	} else if request.GetRenew() {
		k.renew(c)
	}
	left := max(0, c.deadline-k.member.Clock().Monotonic())
	return &wirepb.TimeLeft{Seconds: int64(left / time.Second), Granted: c.ttl}, writer.Confirm(0)
}

// await returns the countdowns of a writer's keeper, once that has started.
func (k *keeper) await(ctx context.Context, writer *cell.Cell) (map[int64]*countdown, error) {
	for {
		started := k.started.Next()
		k.mu.Lock()
		current, leases := k.writer, k.leases
		k.mu.Unlock()
		if current == writer {
			return leases, nil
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
