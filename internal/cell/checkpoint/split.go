package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/wal"
)

// warmUps is how often a cell uploads its tables before it stops for a split. Each leaves less for the next.
const warmUps = 3

var errSplitting = fmt.Errorf("%w for a split", service.ErrClosing)

// Split ends the service, and leaves the keys to two cells with the IDs from first. It copies no data: each child's
// checkpoint names the tables that hold its keys. drain waits for the log to finish, and returns its failure.
func (c *Checkpointer) Split(ctx context.Context, border []byte, first uint64, drain func() error) error {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer c.turn.Release(1)
	release := c.config.LSM.HoldCompactions()
	defer release()
	if err := c.warmUp(ctx); err != nil {
		return err
	}
	serving := c.config.Service
	serving.Halt(errSplitting)
	if !errors.Is(serving.Cause(), errSplitting) || c.err != nil {
		return serving.Stopped()
	}
	// Nothing may swap the manifest after this, whichever way it ends.
	c.err = drain()
	if c.err == nil {
		c.err = c.retire(serving.IO(), border, first)
	}
	if c.err != nil {
		return serving.Refusal(c.err)
	}
	c.err = wal.ErrSplit
	c.config.LSM.Bequeath()
	return nil
}

// warmUp uploads tables while the cell still serves.
func (c *Checkpointer) warmUp(ctx context.Context) error {
	for i := 0; i < warmUps && !c.config.Service.Halted(); i++ {
		err := c.config.LSM.Flush(ctx)
		if err == nil {
			err = c.config.LSM.Upload(ctx)
		}
		if err != nil && !c.config.Service.Halted() {
			return err
		}
	}
	return nil
}

func (c *Checkpointer) retire(ctx context.Context, border []byte, first uint64) error {
	if err := c.config.LSM.Flush(ctx); err != nil {
		return err
	}
	// The ceiling is the clock, and not the last record: a read leaves none. A child that started
	// below a snapshot that its parent has served could commit under it: see TestChildrenStartAboveEverySnapshotThatWasServed.
	split := &wal.Split{Border: border, Ceiling: c.config.Clock.Now()}
	now := c.config.Clock.Physical()
	for i, keys := range c.config.Keys.Cut(border) {
		staged, err := c.config.LSM.Stage(ctx, now, c.tableExpiry(now), mvcc.Footprint(keys)...)
		if err != nil {
			return err
		}
		split.Children[i] = wal.Child{ID: first + uint64(i), Checkpoint: staged.Key}
	}
	return c.config.Term.Retire(ctx, c.config.Commits.Reached(), split)
}
