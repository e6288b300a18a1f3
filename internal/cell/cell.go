// Package cell is the writer of one key range. It joins parts that each own their state:
//
//   - package machine has the rules, and does no I/O
//   - package commitlog makes records durable, in order
//   - package checkpoint keeps the log short, and sweeps old versions
//   - package service says whether the writer may still act
//
// The sequencer puts requests in order under one lock, and the machine judges each against all before it, durable or not.
// Their records go to the log in batches, and reach the LSM once they are durable. No reply leaves before what it
// reflects is durable. Package follower reads a cell without being its writer.
package cell

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/checkpoint"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A Cell is one writer's instance of a cell, for one epoch. Once it stops it serves nothing more.
type Cell struct {
	info   catalog.Cell
	epoch  uint64
	opened hlc.Timestamp
	clock  *hlc.Clock
	onMint func(hlc.Timestamp)

	lease       *lease.Lease
	residue     Residue
	primary     *replica.Primary // nil with no replicas
	service     *service.Service
	lsm         *lsm
	sequencer   *sequencer
	log         *commitLog
	checkpoints *checkpoint.Checkpointer
	sweeper     *checkpoint.Sweeper
	loops       loops
}

// loops are a cell's goroutines, grouped by when a close waits for them.
type loops struct {
	stopSweeper func()
	// logging are those that write the log or change the view.
	logging sync.WaitGroup
	others  sync.WaitGroup
}

func (c *Cell) start() {
	c.lease.Report(c.info.ID, c.Complete)
	if c.primary != nil {
		c.loops.logging.Go(func() {
			if err := c.primary.Run(c.service.Life(), c.service.IO()); err != nil {
				c.service.Halt(fmt.Errorf("change the view: %w", err))
			}
		})
	}
	c.loops.logging.Go(c.log.Run)
	c.loops.stopSweeper = c.sweeper.Start()
	c.loops.others.Go(func() {
		c.checkpoints.Run(func() { c.sequencer.locked((*machine.Machine).Shrink) })
	})
	c.loops.others.Go(func() {
		select {
		case <-c.Done():
		case <-c.lease.Life().Done():
			c.service.Halt(context.Cause(c.lease.Life()))
		case <-c.lsm.Failed():
			c.service.Halt(c.lsm.Err())
		}
	})
}

// Opened returns a timestamp above all that the cell inherited, and below all that it has done since.
func (c *Cell) Opened() hlc.Timestamp { return c.opened }

// Epoch rises with each writer.
func (c *Cell) Epoch() uint64 { return c.epoch }

// Generation is that of the cell's lease.
func (c *Cell) Generation() uint64 { return c.lease.Generation() }

// Done is closed when the cell stops serving. Its owner then calls Close.
func (c *Cell) Done() <-chan struct{} { return c.service.Life().Done() }

// AfterStop runs f once the cell has stopped, unless it is told not to.
func (c *Cell) AfterStop(f func()) (stop func() bool) { return context.AfterFunc(c.service.Life(), f) }

// Err returns nil while the cell serves. Any error but an authority.LapseError is the cause of its stop.
// It uses no timestamp, so it neither asks for the residue nor moves the machine's short ceiling.
func (c *Cell) Err() error {
	if !c.service.Halted() {
		err := c.lease.Err()
		if err == nil || authority.IsLapse(err) {
			return err
		}
		c.service.Halt(err)
	}
	return c.service.Cause()
}

// Confirm promises that this writer, and every later one, has a clock at or above t.
func (c *Cell) Confirm(t hlc.Timestamp) error {
	c.clock.Observe(t)
	return c.service.Check(t)
}

// Stopped reports whether Done is closed.
func (c *Cell) Stopped() bool { return c.service.Halted() }

// Complete returns a timestamp up to which the bucket has every record that the cell will ever have.
func (c *Cell) Complete() hlc.Timestamp { return c.sequencer.complete() }

// Size returns the bytes in the cell's tables, and in the log after them.
func (c *Cell) Size() int64 {
	size := c.lsm.Size()
	backlog, _ := c.log.Backlog()
	return size + int64(backlog.Bytes)
}

// Replication is how a cell's commits become durable at present.
type Replication struct {
	// View is nil while the bucket acknowledges them.
	View *wal.View
	// Lag is the age of the oldest batch that the bucket lacks.
	Lag time.Duration
}

// Replication makes no request.
func (c *Cell) Replication() Replication {
	return Replication{View: c.primary.View(), Lag: c.log.Lag()}
}

// Stalled returns how long its oldest commit that is not yet durable has waited.
func (c *Cell) Stalled() time.Duration { return c.log.Stalled() }

// TakeTraffic returns the cell's since it was last called.
func (c *Cell) TakeTraffic() Traffic { return c.sequencer.takeTraffic() }

// Middle returns a key that about halves the cell's data, or nil if it has less than size or cannot be halved.
func (c *Cell) Middle(ctx context.Context, size int64) ([]byte, error) {
	if c.lsm.Size() < size {
		return nil, nil
	}
	return tables.Read(ctx, c.lsm.LSM, func(db *pebble.DB) ([]byte, error) {
		key, own, err := mvcc.Middle(db, c.info.Span)
		if own < size {
			return nil, err
		}
		return key, err
	})
}

// Checkpoint puts the cell's state in tables in the bucket, and collects the log
// and tables that this frees. A failure stops the cell.
func (c *Cell) Checkpoint(ctx context.Context) error { return c.checkpoints.Checkpoint(ctx) }

// Split ends the cell, and leaves its keys to two cells with the IDs from first. The manifest decides it.
//
// The cell serves until only the last moments' writes are left to upload. If it fails
// after that the cell stays stopped, and its next writer finds it split or as it was.
func (c *Cell) Split(ctx context.Context, border []byte, first uint64) error {
	return c.checkpoints.Split(ctx, border, first, c.drain)
}

// drain waits for the log of a cell that has stopped to finish its batches, and returns its failure.
func (c *Cell) drain() error {
	c.loops.logging.Wait()
	return c.log.Err()
}

// Close ends service, sees the batches in flight to their end, and releases the
// lease. If the cell had stopped by itself, or has split, it returns why. When ctx ends it gives
// up on the bucket, which loses nothing that was acknowledged.
func (c *Cell) Close(ctx context.Context) error { return c.close(ctx, true) }

// HandOver is Close for a cell that another writer is waiting for. It does its
// tidying while it still serves, so that the cell is out of service only briefly.
func (c *Cell) HandOver(ctx context.Context) error {
	if !c.service.Halted() && c.checkpoints.Worthwhile() {
		_ = c.Checkpoint(ctx) // a failure stops the cell, and close returns it
	}
	return c.close(ctx, false)
}

func (c *Cell) close(ctx context.Context, tidy bool) error {
	abort := func(cause error) {
		c.service.AbortIO(cause)
		c.lsm.Abort(cause)
	}
	stop := context.AfterFunc(ctx, func() { abort(context.Cause(ctx)) })
	defer stop()
	c.loops.stopSweeper()
	if tidy && !c.service.Halted() && c.checkpoints.DueAtClose() {
		c.sweeper.SweepBriefly(ctx)
	}
	c.Complete() // the release reports this moment, which is the last at which the cell can promise anything
	c.service.Halt(service.ErrClosing)

	// The log's failure comes first: a fence says more than the lost lease that may have been noticed before it.
	err := c.drain()
	if err == nil && !c.service.Closing() {
		err = c.service.Cause()
	}
	if err == nil {
		err = c.checkpoints.Finish(ctx, tidy)
	}
	c.lease.SetClean(err == nil)
	c.primary.Close()
	abort(service.ErrClosing)
	c.loops.others.Wait()
	return errors.Join(err, c.lease.Release(ctx), c.lsm.Close())
}
