package cell

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// warmUps is how often a cell uploads its tables before it stops for a split. Each leaves less for the next.
const warmUps = 3

var errSplitting = fmt.Errorf("%w for a split", errClosing)

// Split ends the cell, and leaves its keys to two cells with the IDs from first. It copies no
// data: each child's checkpoint names the tables that hold its keys. The manifest decides it.
//
// The cell serves until only the last moments' writes are left to upload. If it fails
// after that the cell stays stopped, and its next writer finds it split or as it was.
func (c *Cell) Split(ctx context.Context, border []byte, first uint64) error {
	if err := c.checkpointing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer c.checkpointing.Release(1)
	defer c.store.HoldCompactions()()
	for i := 0; i < warmUps && c.life.Err() == nil; i++ {
		err := c.store.Flush(ctx)
		if err == nil {
			err = c.store.Upload(ctx)
		}
		if err != nil && c.life.Err() == nil {
			return err
		}
	}
	if c.halt(errSplitting); !errors.Is(context.Cause(c.life), errSplitting) || c.checkpointErr != nil {
		return c.stopped(context.Cause(c.life))
	}
	// Nothing may swap the manifest after this, whichever way it ends.
	if c.checkpointErr = c.retire(c.io, border, first); c.checkpointErr != nil {
		return c.stopped(c.checkpointErr)
	}
	c.checkpointErr = wal.ErrSplit
	c.store.Bequeath()
	return nil
}

func (c *Cell) retire(ctx context.Context, border []byte, first uint64) error {
	if c.pipeline.Wait(); c.logErr != nil {
		return c.logErr
	}
	if err := c.store.Flush(ctx); err != nil {
		return err
	}
	split, now := &wal.Split{Border: border, Ceiling: c.clock.Now()}, c.clock.Physical()
	for i, keys := range c.info.Span.Cut(border) {
		staged, err := c.store.Stage(ctx, now, c.tableExpiry(now), mvcc.Footprint(keys)...)
		if err != nil {
			return err
		}
		split.Children[i] = wal.Child{ID: first + uint64(i), Checkpoint: staged.Key}
	}
	return c.term.Retire(ctx, c.reached(), split)
}

// confine makes a parent's state that of its child. Both children keep every decision, the
// guards, the horizon and the clock. A stage stays even if it has no key here, since
// the commit names all that the parent held, and a reader looks for it in both.
func (s *state) confine(batch *pebble.Batch, keys span.Span) error {
	err := mvcc.Confine(batch, keys)
	for _, staged := range s.stages {
		r := *staged.record
		r.reads, r.changes = r.reads.Clip(keys), span.Within(keys, r.changes, func(c mvcc.Change) []byte { return c.Key })
		err = errors.Join(err, s.stand(batch, &r))
	}
	for id := range s.undelivered {
		if !keys.Contains([]byte(id.Home)) {
			delete(s.undelivered, id)
			err = errors.Join(err, batch.Delete(standingKey(commitRecord, id), nil))
		}
	}
	return err
}

// Middle returns a key that about halves the cell's data, or nil if it has less than size or cannot be halved.
func (c *Cell) Middle(ctx context.Context, size int64) ([]byte, error) {
	if c.store.Size() < size {
		return nil, nil
	}
	return tables.Read(ctx, c.store, func(db *pebble.DB) ([]byte, error) {
		key, own, err := mvcc.Middle(db, c.info.Span)
		if own < size {
			return nil, err
		}
		return key, err
	})
}
