package cell

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/checkpoint"
	"github.com/picketdb/picket/internal/cell/commitlog"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// backlogLimit is how many checkpoints' worth of log may pile up before writes wait.
const backlogLimit = 4

// Config is what a writer's cells share.
type Config struct {
	Holder    *lease.Holder
	Tables    *tables.Env
	Retention time.Duration
	// CheckpointBytes of log bring on a checkpoint.
	CheckpointBytes int
	// CheckpointSlots returns how many slots do so now.
	CheckpointSlots func() int
	// Budget is that of all the process's logs.
	Budget *commitlog.Budget
	// Pacer spaces the PUTs of all those logs, unless it is nil.
	Pacer *commitlog.Pacer
	// ReaderGrace is how long a table outlives its last checkpoint, for readers that are using it. A shorter retention shortens it.
	ReaderGrace time.Duration
	Logger      *slog.Logger
	Residue     Residue
	// Replicas is nil in a process that is no part of a cluster.
	Replicas *replica.Node
	// Admit is called once the epoch has been raised, and the cell does not serve unless it succeeds.
	Admit func(context.Context) error
	// OnStop is called when the cell has stopped, and before it gives a successor any ceiling. It must not block.
	OnStop func()
	Hooks
}

// Hooks tell a cell's owner what it does. None may block.
type Hooks struct {
	// OnMint hears of each revision while its commit is on the way to the log.
	OnMint func(hlc.Timestamp)
	// OnDurable hears of each batch, and whether replicas had it before the bucket.
	OnDurable func(byReplicas bool)
	// OnReveal hears of each revision that etcd's clients may be shown, before any is.
	OnReveal func(hlc.Timestamp)
}

// NoHooks do nothing.
var NoHooks = Hooks{OnMint: func(hlc.Timestamp) {}, OnDurable: func(bool) {}, OnReveal: func(hlc.Timestamp) {}}

// A Residue is a writer's share of the revisions. The zero Residue is that of a
// process that holds every cell, and needs no lease.
type Residue struct {
	Number int
	Lease  *lease.Lease
}

// Check implements authority.Authority. Without it, two nodes could mint the same revision for different commits.
func (r Residue) Check(t hlc.Timestamp) error {
	if r.Lease == nil {
		return nil
	}
	return r.Lease.Check(t)
}

// Open fences the cell's earlier writers and starts serving. The cell takes over
// the lease: Close releases it, and so does a failure to open.
func Open(ctx context.Context, config Config, info catalog.Cell, held *lease.Lease) (*Cell, error) {
	config.Logger = config.Logger.With("cell", info.ID)
	held.SetClean(false)
	t := &takeover{config: config, info: info}
	if err := t.run(ctx, held.Generation()); err != nil {
		return nil, errors.Join(err, held.Release(context.WithoutCancel(ctx)))
	}
	c := assemble(t, held)
	c.start()
	config.Logger.Info("serving", "epoch", c.epoch, "replayed_slots", t.backlog.Slots)
	return c, nil
}

// assemble makes a cell's parts, and joins them. Some call back to one that is made later, but none runs before start.
func assemble(t *takeover, held *lease.Lease) *Cell {
	config, image := t.config, t.image
	c := &Cell{info: t.info, epoch: t.term.Manifest().Epoch, clock: config.Holder.Clock, onMint: config.OnMint, lease: held, residue: config.Residue}
	c.clock.Observe(image.State.Clock())
	c.opened = c.clock.Now()
	c.primary = config.Replicas.Lead(replica.Writer{
		Cell:       c.info.ID,
		Term:       t.term,
		Generation: held.Generation(),
		Stored:     image.State.Clock(),
		Flush:      func(ctx context.Context) error { return c.log.Flush(ctx) },
		OnSynced:   func() { c.log.ReplicasChanged() },
	})
	c.service = service.Start(c.info.ID, authority.All{held, config.Residue}, config.OnStop)
	c.lsm = &lsm{LSM: image.LSM, gaps: image.State.Gaps(), cell: c.info.ID, service: c.service}
	c.sequencer = &sequencer{
		service: c.service,
		clock:   c.clock,
		residue: config.Residue.Number,
		ceiling: held.Ceiling,
		machine: machine.New(c.info.ID, image.State, config.Tables.Spare),
	}
	// Its predecessor revealed nothing above the ceiling, which the clock has passed: see TestTrapTheRevealedMarkIsLostAtFailover.
	config.OnReveal(c.opened)

	c.log = commitlog.New(commitlog.Env[machine.Effects]{
		Lock:    &c.sequencer.mu,
		Service: c.service,
		Put: func(ctx context.Context, at wal.Position, durable uint64, batches ...[]byte) error {
			err := image.Log.Append(ctx, at, config.Holder.ID, durable, batches...)
			if err == nil {
				t.recorder.Note(at, batches...)
			}
			return err
		},
		Replicas:  c.primary,
		OnDurable: config.OnDurable,
		Apply:     c.lsm.apply,
		AppliedLocked: func(effects *machine.Effects, backlog commitlog.Backlog) {
			config.OnReveal(effects.Reveals())
			c.sequencer.appliedLocked(effects)
			c.checkpoints.NoteBacklog(backlog)
		},
		MaxBacklog: backlogLimit * config.CheckpointBytes,
		Budget:     config.Budget,
		Pacer:      config.Pacer,
	}, commitlog.Start{Next: image.Next, Last: image.State.Clock(), Backlog: t.backlog})
	c.sequencer.log = c.log

	writer := checkpoint.Writer{
		Keys: c.info.Span, Service: c.service, LSM: image.LSM, Clock: c.clock, Logger: config.Logger, Retention: config.Retention,
	}
	c.checkpoints = checkpoint.New(checkpoint.Config{
		Writer:      writer,
		Commits:     c.log,
		Log:         image.Log,
		Term:        t.term,
		Recorder:    t.recorder,
		Bytes:       config.CheckpointBytes,
		ReaderGrace: config.ReaderGrace,
		Slots:       config.CheckpointSlots,
	})
	c.sweeper = &checkpoint.Sweeper{
		Writer: writer, Bucket: config.Tables.Bucket, RaiseHorizon: c.sequencer.raiseHorizon, OnSwept: c.checkpoints.NoteSweep,
	}
	return c
}
