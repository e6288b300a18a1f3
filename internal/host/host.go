// Package host is what every writing process has: its cells, the loop that holds them, and its coordinator.
package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
)

const (
	// drainTime is how long Drain waits for commits, and then for their delivery.
	drainTime = 5 * time.Second

	// A transaction that has been unfinished for recoverAfter is taken to have lost its coordinator.
	recoverAfter = 5 * time.Second
	recoverEvery = time.Second

	// CloseTimeout bounds a cell's last checkpoint. Without one, the next open replays more.
	CloseTimeout = time.Minute

	// maxPoll is the longest that a watch goes without moving on.
	maxPoll = 10 * time.Second
)

// ErrStopping says why a process that is closing serves no request.
var ErrStopping = errors.New("it is stopping")

// A Host is what every writer has, whether it holds all cells or shares them with a cluster.
type Host struct {
	*node.Store
	Holder *lease.Holder
	*Layout

	router      coordinator.Router
	coordinator *coordinator.Coordinator
	renewing    *semaphore.Weighted // held while the coordinator takes a new epoch
	commits     wait.Activity
}

// New makes no request. The address is where others reach the process, if they can.
func New(store *node.Store, layout *Layout, address string, router coordinator.Router) *Host {
	c := &Host{Store: store, Layout: layout, router: router, renewing: semaphore.NewWeighted(1)}
	c.Holder = &lease.Holder{
		Node: c.Name, ID: store.HolderID(), Address: address, Duration: c.Lease, Bucket: c.Bucket, Clock: c.Clock(), Machine: c.Machine,
	}
	c.coordinator = coordinator.New(c.Catalog.Settings, c.Name, 0, c.Clock(), router, c.Logger)
	return c
}

// Coordinator commits nothing before TakeEpoch.
func (c *Host) Coordinator() *coordinator.Coordinator { return c.coordinator }

// TakeEpoch moves the coordinator past an epoch, unless it has left that one. It
// stays above the guards too, in case the coordinator's object was lost.
func (c *Host) TakeEpoch(ctx context.Context, past uint32) error {
	if err := c.renewing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer c.renewing.Release(1)
	if c.coordinator.Epoch() != past {
		return nil
	}
	var floor uint32
	for _, s := range c.LocalCells() {
		if writer, _ := s.Get(); writer != nil {
			floor = max(floor, writer.Guarded(c.Name))
		}
	}
	epoch, err := catalog.NextEpoch(ctx, c.Bucket, c.Name, c.Holder.ID, floor)
	if err == nil {
		c.coordinator.SetEpoch(epoch)
	}
	return err
}

// CellConfig is for cell.Open.
func (c *Host) CellConfig() cell.Config {
	return cell.Config{
		Holder: c.Holder, Tables: c.Tables, Retention: time.Duration(c.Catalog.Retention),
		CheckpointBytes: c.CheckpointBytes, ReaderGrace: c.ReaderGrace, Logger: c.Logger, Hooks: cell.NoHooks,
		Admit: func(ctx context.Context) error { return catalog.Stay(ctx, c.Bucket, c.Catalog.Database, c.Departure) },
	}
}

// Tend recovers what a cell has in doubt, until it stops, ctx ends, or keep says why it should be given up.
func (c *Host) Tend(ctx context.Context, info catalog.Cell, writer *cell.Cell, keep func() error) error {
	for {
		c.recover(ctx, info, writer)
		select {
		case <-time.After(recoverEvery):
		case <-writer.Done():
			return nil
		case <-ctx.Done():
			return nil
		case <-c.Emptied().Done():
			return context.Cause(c.Emptied())
		}
		if err := keep(); err != nil {
			return err
		}
	}
}

func (c *Host) recover(life context.Context, info catalog.Cell, writer *cell.Cell) {
	// One home that is out of reach must not hold up the stages that come after.
	ctx, cancel := context.WithTimeout(life, recoverAfter)
	defer cancel()
	defer writer.AfterStop(cancel)()
	before := c.Clock().Physical().Add(-recoverAfter)
	if c.Holder.Address == "" {
		before = max(before, writer.Opened()) // no other coordinator can be alive
	}
	unfinished, err := writer.Unfinished(ctx, before)
	if err == nil {
		err = c.coordinator.Recover(ctx, info, unfinished)
	}
	if err != nil && writer.Err() == nil && life.Err() == nil {
		c.Logger.Warn("transactions stay in doubt", "cell", info.ID, "error", err)
	}
}

// Commit implements kv.Transactor.
func (c *Host) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	ctx, done, err := c.commits.Begin(ctx)
	if err != nil {
		return 0, kernel.RolledBack(err)
	}
	defer done()
	revision, err := c.commit(ctx, r)
	if errors.Is(err, context.Canceled) && c.commits.Ended() {
		err = fmt.Errorf("%w: %w", err, kv.ErrClosed)
	}
	return revision, err
}

// Attempt is coordinator.Coordinator's. A node that is closed gives no verdict, since others may commit the ID.
func (c *Host) Attempt(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	ctx, done, err := c.commits.Begin(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	return c.coordinator.Attempt(ctx, r)
}

func (c *Host) commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	epoch := c.coordinator.Epoch()
	revision, err := c.coordinator.Commit(ctx, r)
	if !kv.CoordinatorReplaced(err) {
		return revision, err
	}
	// A process of the same name has started since this one did.
	if err := c.TakeEpoch(ctx, epoch); err != nil {
		return 0, kernel.RolledBack(err)
	}
	return c.coordinator.Commit(ctx, r)
}

// Claim is coordinator.Coordinator's.
func (c *Host) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	return c.coordinator.Claim(ctx, r, limit)
}

// Outcome is coordinator.Coordinator's.
func (c *Host) Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	if err := c.Catalog.CheckID(id); err != nil {
		return kernel.Decision{}, c.Named(err)
	}
	return c.coordinator.Outcome(ctx, id)
}

// Await waits a while for a write in keys above after. Not for long, so that an idle watch does not fall behind the retention.
func (c *Host) Await(ctx context.Context, keys span.Span, after hlc.Timestamp) {
	ctx, cancel := context.WithTimeout(ctx, min(maxPoll, time.Duration(c.Catalog.Retention)/4))
	defer cancel()
	coordinator.Await(ctx, c.router, keys, after)
}

// Drain admits no more commits, and lets those that run finish. It returns false if it has been called before.
func (c *Host) Drain() bool {
	if !c.commits.End(drainTime) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	c.coordinator.Close(ctx)
	return true
}

// Draining reports whether Drain has been called.
func (c *Host) Draining() bool { return c.commits.Ended() }

// Free closes the store, once every cell is closed.
func (c *Host) Free() error { return c.CloseWriter(c.Holder.AllReleased()) }

// CellError names the cell in an error from opening or closing it.
func CellError(info catalog.Cell, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kv.ErrNotCellWriter):
		return fmt.Errorf("cell %d is %w", info.ID, err)
	}
	return fmt.Errorf("cell %d: %w", info.ID, err)
}
