package cell

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

const (
	// minMemory is the least time for which a decision can be asked about, whatever the retention.
	minMemory = 10 * time.Minute

	// Swept versions are compacted away once they are a quarter of the tables, and this much.
	minWaste = 64 << 10
)

func (c *Cell) upkeepInterval() time.Duration {
	return min(max(c.Retention/4, 250*time.Millisecond), 5*time.Minute)
}

func (c *Cell) runSweeper(ctx context.Context) {
	for wait.Sleep(ctx, c.upkeepInterval()) == nil {
		c.sweepOrHalt(ctx)
	}
}

func (c *Cell) lastSweep(ctx context.Context) {
	if c.life.Err() == nil && c.untidy() {
		ctx, cancel := context.WithTimeout(ctx, tidyTime)
		defer cancel()
		c.sweepOrHalt(ctx)
	}
}

func (c *Cell) sweepOrHalt(ctx context.Context) {
	if err := c.sweep(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, replica.ErrLapsed) {
		c.halt(fmt.Errorf("remove old versions: %w", err))
	}
}

// sweep logs a new horizon and then removes what lies below it. With nothing there it writes nothing.
func (c *Cell) sweep(ctx context.Context) error {
	if stale, err := c.holdsBelow(c.horizonFor(c.Retention)); err != nil || !stale {
		return err
	}
	// Another process may have made the retention longer since this one started.
	settings, err := catalog.ReadSettings(ctx, c.Tables.Bucket)
	if err != nil {
		c.Logger.Warn("old versions are left for the next sweep", "error", err)
		return nil
	}
	h := c.horizonFor(time.Duration(settings.Retention))
	if stale, err := c.holdsBelow(h); err != nil || !stale {
		return err
	}
	b, err := c.order(ctx, func(hlc.Timestamp) *record {
		h = horizon{max(h.versions, c.state.horizon.versions), max(h.decisions, c.state.horizon.decisions)}
		return &record{kind: horizonRecord, horizon: h}
	})
	if err == nil {
		err = b.await(ctx)
	}
	for more := true; more && err == nil; {
		err = c.store.Use(func(db *pebble.DB) (err error) {
			if more, err = mvcc.Sweep(db, c.info.Span, h.versions); err != nil {
				return err
			}
			return context.Cause(ctx)
		})
	}
	if err == nil {
		err = c.reclaim(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.swept = true
	return err
}

func (c *Cell) horizonFor(retention time.Duration) horizon {
	now := c.clock.Physical()
	return horizon{versions: max(0, now.Add(-retention)), decisions: max(0, now.Add(-max(retention, minMemory)))}
}

func (c *Cell) holdsBelow(h horizon) (found bool, err error) {
	err = c.store.Use(func(db *pebble.DB) (err error) {
		if found, err = mvcc.Unswept(db, h.versions); found || err != nil {
			return err
		}
		return mvcc.Iterate(db, decisionsBelow(h.decisions), func(it *pebble.Iterator) error {
			found = it.First()
			return nil
		})
	})
	return found, err
}

func (c *Cell) reclaim(ctx context.Context) error {
	return c.store.Use(func(db *pebble.DB) error {
		waste, err := mvcc.Waste(db)
		if err != nil || waste < max(minWaste, c.store.Size()/4) {
			return err
		}
		return mvcc.Compact(ctx, db)
	})
}
