// Package cell is one key range: its writer, and the readers that follow it with no lease.
//
// The writer puts requests in order under one lock, validating each against all
// before it, durable or not. Their records go to the log in batches, and reach
// Pebble once they are durable. No reply leaves before what it reflects is durable.
package cell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// Config is what a writer's cells share.
type Config struct {
	Holder    *lease.Holder
	Tables    *tables.Env
	Retention time.Duration
	// CheckpointBytes of log bring on a checkpoint.
	CheckpointBytes int
	// ReaderGrace is how long a table outlives its last checkpoint, for readers that are using it. A shorter retention shortens it.
	ReaderGrace time.Duration
	Logger      *slog.Logger
	Residue     Residue
	// Replicas is nil in a process that is no part of a cluster.
	Replicas *replica.Node
	// Admit is called once the epoch has been raised, and the cell does not serve unless it succeeds.
	Admit func(context.Context) error
	Hooks
}

// Hooks tell a cell's owner what it does. None may block.
type Hooks struct {
	// OnMint hears of each revision while its commit is on the way to the log.
	OnMint func(hlc.Timestamp)
	// OnDurable hears of each batch, and whether replicas had it before the bucket.
	OnDurable func(byReplicas bool)
	// OnResume is called when a cell whose read lease had lapsed may serve again.
	OnResume func()
}

// NoHooks do nothing.
var NoHooks = Hooks{func(hlc.Timestamp) {}, func(bool) {}, func() {}}

// A Residue is a writer's share of the revisions. The zero Residue is that of a
// process that holds every cell, and needs no lease.
type Residue struct {
	Number int
	Lease  *lease.Lease
}

// A Cell is one writer's instance of a cell, for one epoch. Once it stops it serves nothing more.
type Cell struct {
	Config
	image
	info    catalog.Cell
	clock   *hlc.Clock
	lease   *lease.Lease
	term    *wal.Term
	epoch   uint64
	opened  hlc.Timestamp
	primary *replica.Primary // nil with no replicas

	// life ends with service. Requests to the bucket run under io, which outlasts it.
	life, io      context.Context
	halt, abortIO context.CancelCauseFunc
	stopSweeper   context.CancelFunc

	flush, synced, checkpointDue wait.Signal
	checkpointing                *semaphore.Weighted // guards the store's checkpoints
	checkpointErr                error               // under checkpointing
	pipeline, sweeper, all       sync.WaitGroup

	// inherited is the latest that a transaction which had a decision at the start was minted. It is nil until that is needed.
	inherited atomic.Pointer[int64]

	mu       sync.Mutex // guards what follows, and the image's state and position
	recent   *recent
	claims   map[hlc.Timestamp]*lock // by age
	claimed  int                     // their bytes
	watchers map[*watcher]struct{}
	open     *batch // takes new records
	last     *batch // holds the newest record
	lastCut  time.Time
	flight   int           // batches sent and not yet applied
	durable  hlc.Timestamp // the end of the last that is
	uploads  uploads
	backlog  tally // applied and in no checkpoint
	swept    bool  // since the last checkpoint
	traffic  Traffic
	room     wait.Broadcast
	logErr   error
	// revealed is at or above every revision that this cell has decided and acknowledged, or been told was shown.
	revealed hlc.Timestamp
}

// A tally measures a stretch of log.
type tally struct{ slots, bytes int }

func (t *tally) add(slots, bytes int) { t.slots, t.bytes = t.slots+slots, t.bytes+bytes }

// Open fences the cell's earlier writers and starts serving. The cell takes over
// the lease: Close releases it, and so does a failure to open.
func Open(ctx context.Context, config Config, info catalog.Cell, held *lease.Lease) (*Cell, error) {
	c := &Cell{
		Config: config, info: info, clock: config.Holder.Clock, lease: held,
		flush: wait.NewSignal(), synced: wait.NewSignal(), checkpointDue: wait.NewSignal(), checkpointing: semaphore.NewWeighted(1),
		recent: newRecent(newHot(config.Tables.Spare)), claims: map[hlc.Timestamp]*lock{}, watchers: map[*watcher]struct{}{},
		open: newBatch(),
	}
	c.Logger = config.Logger.With("cell", info.ID)
	if err := c.takeOver(ctx); err != nil {
		return nil, errors.Join(err, held.Release(context.WithoutCancel(ctx)))
	}
	c.clock.Observe(c.state.clock)
	// Its predecessor revealed nothing above the ceiling, which the clock has passed.
	c.opened = c.clock.Now()
	c.revealed = c.opened
	c.life, c.halt = context.WithCancelCause(context.Background())
	c.io, c.abortIO = context.WithCancelCause(context.Background())
	sweeping, stop := context.WithCancel(c.life)
	c.stopSweeper = stop
	c.durable = c.state.clock
	c.uploads.filling, c.uploads.stored, c.uploads.reached = &slot{at: c.next}, c.durable, c.next
	c.lead()
	held.Report(c.Complete)
	c.pipeline.Go(c.runPipeline)
	c.sweeper.Go(func() { c.runSweeper(sweeping) })
	c.all.Go(c.runCheckpointer)
	c.all.Go(c.watch)
	c.Logger.Info("serving", "epoch", c.epoch, "replayed_slots", c.backlog.slots)
	return c, nil
}

func (c *Cell) takeOver(ctx context.Context) (err error) {
	var tail []replica.Batch
	c.term, err = wal.New(c.Tables.Bucket, c.info.Folder()).Begin(ctx, c.Holder.ID, c.lease.Generation(), func(view wal.View) (err error) {
		tail, err = c.Replicas.Recover(ctx, c.info.ID, view)
		return err
	})
	if err != nil {
		return err
	}
	c.epoch = c.term.Manifest().Epoch
	var admission errgroup.Group
	admission.Go(func() error { return c.Admit(ctx) })
	if c.image, err = openImage(ctx, c.Tables, c.info, c.term.Manifest(), c.epoch); err != nil {
		return cmp.Or(admission.Wait(), c.term.Explain(ctx, err))
	}
	if err = c.fence(ctx, tail); err != nil {
		err = c.term.Explain(ctx, err)
	}
	if err = cmp.Or(admission.Wait(), err); err != nil {
		return errors.Join(err, c.store.Close())
	}
	return nil
}

// fence ends the earlier epochs and writes slot 0, which takes in a view's tail in one step. Until the view
// has left the manifest nothing more is logged, so a successor can only find the same tail or a longer one.
func (c *Cell) fence(ctx context.Context, tail []replica.Batch) error {
	visit := func(p wal.Position, data []byte) error {
		c.backlog.add(1, len(data))
		return c.replay(p, data, func(*record) bool { return true })
	}
	var adopted []byte
	err := c.term.Fence(ctx, c.next, visit)
	if view := c.term.Manifest().View; view != nil && err == nil {
		adopted, err = c.adopt(*view, tail)
	}
	first := wal.Position{Epoch: c.epoch}
	if err == nil {
		err = c.log.Append(ctx, first, c.Holder.ID, 0, adopted)
	}
	if err == nil {
		err = visit(first, adopted)
	}
	if err == nil {
		err = c.term.SetView(ctx, nil)
	}
	return err
}

func (c *Cell) watch() {
	select {
	case <-c.life.Done():
	case <-c.lease.Done():
		c.halt(c.lease.Err())
	case <-c.store.Failed():
		c.halt(c.store.Err())
	}
}

// Opened returns a timestamp above all that the cell inherited, and below all that it has done since.
func (c *Cell) Opened() hlc.Timestamp { return c.opened }

// Done is closed when the cell stops serving. Its owner then calls Close.
func (c *Cell) Done() <-chan struct{} { return c.life.Done() }

// AfterStop runs f once the cell has stopped, unless it is told not to.
func (c *Cell) AfterStop(f func()) (stop func() bool) { return context.AfterFunc(c.life, f) }

// Err returns nil while the cell serves. Any error but replica.ErrLapsed is the cause of its stop.
func (c *Cell) Err() error {
	if c.life.Err() == nil {
		err := c.lease.Check(0)
		if err == nil {
			return c.primary.Check(c.clock.Last())
		}
		c.halt(err)
	}
	return context.Cause(c.life)
}

func (c *Cell) stopped(cause error) error {
	return fmt.Errorf("cell %d %w: %w", c.info.ID, kv.ErrStopped, cause)
}

// Confirm promises that this writer, and every later one, has a clock at or above t.
func (c *Cell) Confirm(t hlc.Timestamp) error {
	c.clock.Observe(t)
	return c.serving(t)
}

// Reveal raises the cell's revealed mark to t, and returns the mark. It counts only if a Confirm follows.
func (c *Cell) Reveal(t hlc.Timestamp) hlc.Timestamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.revealed = max(c.revealed, t)
	return c.revealed
}

// Epoch rises with each writer.
func (c *Cell) Epoch() uint64 { return c.epoch }

// Size returns the bytes in the cell's tables, and in the log after them.
func (c *Cell) Size() int64 {
	size := c.store.Size()
	c.mu.Lock()
	defer c.mu.Unlock()
	return size + int64(c.backlog.bytes)
}

// Generation is that of the cell's lease.
func (c *Cell) Generation() uint64 { return c.lease.Generation() }

// serving returns nil if the cell may use timestamp t at this moment.
func (c *Cell) serving(t hlc.Timestamp) error {
	if c.life.Err() == nil {
		err := c.lease.Check(t)
		if err == nil && c.Residue.Lease != nil {
			err = c.Residue.Lease.Check(t)
		}
		if err != nil {
			c.halt(err)
		} else if err := c.primary.Check(t); err != nil {
			return c.stopped(err)
		} else {
			return nil
		}
	}
	return c.stopped(context.Cause(c.life))
}

// block waits for ch, while ctx lasts and the cell serves.
func (c *Cell) block(ctx context.Context, ch <-chan struct{}) error {
	select {
	case <-ch:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.life.Done():
		return c.stopped(context.Cause(c.life))
	}
}

var errClosing = errors.New("it is closing")

// Close ends service, sees the batches in flight to their end, and releases the
// lease. If the cell had stopped by itself, or has split, it returns why. When ctx ends it gives
// up on the bucket, which loses nothing that was acknowledged.
func (c *Cell) Close(ctx context.Context) error { return c.close(ctx, true) }

// HandOver is Close for a cell that another writer is waiting for. It does its
// tidying while it still serves, so that the cell is out of service only briefly.
func (c *Cell) HandOver(ctx context.Context) error {
	if c.life.Err() == nil && c.untidy() {
		_ = c.Checkpoint(ctx) // a failure stops the cell, and close returns it
	}
	return c.close(ctx, false)
}

func (c *Cell) close(ctx context.Context, tidy bool) error {
	defer context.AfterFunc(ctx, func() {
		c.abortIO(context.Cause(ctx))
		c.store.Abort(context.Cause(ctx))
	})()
	c.stopSweeper()
	if c.sweeper.Wait(); tidy {
		c.lastSweep(ctx)
	}
	c.Complete() // the release reports this moment, which is the last at which the cell can promise anything
	c.halt(errClosing)
	c.pipeline.Wait()

	// A fence says more than the lost lease that may have been noticed first.
	err := c.logErr
	if cause := context.Cause(c.life); err == nil && !errors.Is(cause, errClosing) {
		err = cause
	}
	if err == nil {
		err = c.lastCheckpoint(ctx, tidy)
	}
	c.primary.Close()
	c.abortIO(errClosing)
	c.store.Abort(errClosing)
	c.all.Wait()
	return errors.Join(err, c.lease.Release(ctx), c.store.Close())
}
