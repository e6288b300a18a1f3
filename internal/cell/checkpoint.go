package cell

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/wal"
)

const (
	// checkpointSlots bounds the requests of a replay, as CheckpointBytes bounds its size.
	// A cell that has replicas writes few slots, and must be quick to take over.
	checkpointSlots, replicatedSlots = 2048, 128
	// With less log than this, a cell that is quiet or closing makes no checkpoint.
	quietSlots, quietBytes = 32, 1 << 20

	// maxLayers of level 0 hold back a checkpoint, and so in the end the writes.
	maxLayers = 16
	// tidyTime is what a closing cell spends on sweeping, and again on compaction.
	// A database that only short commands write gets no other chance at either.
	tidyTime = 2 * time.Second
)

// overgrown reports whether the log calls for a checkpoint. The caller holds mu.
func (c *Cell) overgrown() bool {
	return c.backlog.bytes >= c.CheckpointBytes || c.backlog.slots >= checkpointSlots ||
		c.backlog.slots >= replicatedSlots && c.primary.View() != nil
}

func (c *Cell) tableExpiry(now hlc.Timestamp) hlc.Timestamp {
	return now.Add(-min(c.ReaderGrace, c.Retention))
}

// untidy reports whether a checkpoint is worth its requests.
func (c *Cell) untidy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.overgrown() || c.swept || c.backlog.slots >= quietSlots || c.backlog.bytes >= quietBytes ||
		c.store.Overdue(c.tableExpiry(c.clock.Physical()))
}

func (c *Cell) runCheckpointer() {
	ticker := time.NewTicker(c.upkeepInterval())
	defer ticker.Stop()
	for due := false; ; {
		c.mu.Lock()
		due = due || c.overgrown()
		c.recent.hot.shrink()
		c.mu.Unlock()
		if due {
			if err := c.Checkpoint(c.io); err != nil {
				return
			}
		}
		select {
		case <-c.life.Done():
			return
		case <-c.checkpointDue:
			due = false
		case <-ticker.C:
			due = c.untidy()
		}
	}
}

// Checkpoint puts the cell's state in tables in the bucket, and collects the log
// and tables that this frees. A failure stops the cell.
func (c *Cell) Checkpoint(ctx context.Context) error {
	if err := c.checkpointing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer c.checkpointing.Release(1)
	if c.life.Err() != nil {
		return c.stopped(context.Cause(c.life))
	}
	err := c.checkpoint(ctx, 0)
	if err != nil {
		// The manifest's version may be unknown now, so this epoch must not swap it again.
		c.checkpointErr = err
		c.halt(err)
	}
	return err
}

func (c *Cell) checkpoint(ctx context.Context, compactFor time.Duration) error {
	// The flush may take in later batches too. Replay starts from the position that it holds.
	c.mu.Lock()
	replay, covered := c.next, c.backlog
	c.swept = false
	c.mu.Unlock()
	if err := c.flushTables(ctx, compactFor); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	now := c.clock.Physical()
	staged, err := c.store.Stage(ctx, now, c.tableExpiry(now))
	// The tables may hold batches that only replicas have so far.
	if err == nil {
		err = c.flushLog(ctx)
	}
	if err == nil {
		err = c.term.Publish(ctx, staged.Key, replay, c.reached())
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	c.mu.Lock()
	c.backlog.add(-covered.slots, -covered.bytes)
	c.room.Wake()
	c.mu.Unlock()
	if err := errors.Join(c.store.Collect(ctx, staged, catalog.Pinned), c.log.Collect(ctx, replay)); err != nil {
		c.Logger.Warn("old objects are left for the next checkpoint to collect", "error", err)
	}
	return nil
}

func (c *Cell) flushTables(ctx context.Context, compactFor time.Duration) error {
	if err := c.store.Flush(ctx); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, compactFor)
	defer cancel()
	if err := c.store.Settle(brief, 0); err != nil && brief.Err() == nil {
		return err
	}
	return c.store.Settle(ctx, maxLayers)
}

// lastCheckpoint leaves a cell that has stopped cleanly quick to open, with the end of its log on record.
func (c *Cell) lastCheckpoint(ctx context.Context, tidy bool) error {
	if err := c.checkpointing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer c.checkpointing.Release(1)
	switch {
	case c.checkpointErr != nil:
		return c.checkpointErr
	case tidy && c.untidy():
		if err := c.checkpoint(ctx, tidyTime); err != nil {
			return err
		}
	}
	return c.term.Finish(ctx, c.reached())
}

func (c *Cell) reached() wal.Position {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.uploads.reached
}
