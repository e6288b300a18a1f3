package cell

import (
	"bytes"
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
)

// Get returns key as of a snapshot, which comes from a writer's clock.
func (c *Cell) Get(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, error) {
	item, _, err := c.get(ctx, key, at, func(write *recentWrite) bool { return write.decided })
	return item, err
}

// get answers from a write that is not applied yet if early allows it, and then returns that write too.
func (c *Cell) get(ctx context.Context, key []byte, at hlc.Timestamp, early func(*recentWrite) bool) (item kv.Item, _ *recentWrite, _ error) {
	var known *kv.Item
	write, err := c.lastPending(ctx, span.Point(key), at, func() {
		if item, ok := c.recent.newest(key); ok && item.Revision <= at && at >= c.state.horizon.versions {
			known = item
		}
	})
	switch {
	case err != nil:
	case known != nil && (write == nil || early(write)):
		item = *known
		item.Key, item.Value = key, bytes.Clone(item.Value)
		return item, write, nil
	case write != nil:
		err = c.hurry(ctx, write.batch)
	}
	if err == nil {
		item, err = c.getStored(ctx, key, at)
	}
	return item, nil, err
}

// getStored reads Pebble, and keeps the key hot.
func (c *Cell) getStored(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, error) {
	defer c.pin()()
	key = bytes.Clone(key)
	item, err := read(ctx, c, at, at, func(db *pebble.DB) (kv.Item, error) { return mvcc.Get(db, key, hlc.Max) })
	if err != nil {
		return item, err
	} else if item.Revision > at {
		return read(ctx, c, at, at, func(db *pebble.DB) (kv.Item, error) { return mvcc.Get(db, key, at) })
	}
	if len(item.Value) <= maxHot {
		c.mu.Lock()
		c.recent.warm(item)
		c.mu.Unlock()
		item.Key, item.Value = bytes.Clone(key), bytes.Clone(item.Value)
	}
	return item, nil
}

// Scan returns a page of keys as of a snapshot, which comes from a writer's clock.
func (c *Cell) Scan(ctx context.Context, q kv.Query, at hlc.Timestamp) (page kv.Page, err error) {
	if err := c.settle(ctx, q.Span, at); err != nil {
		return page, err
	}
	return read(ctx, c, at, at, func(db *pebble.DB) (kv.Page, error) { return mvcc.Scan(db, q, at) })
}

// settle returns once Pebble has every write in s that will ever be at or below the snapshot.
func (c *Cell) settle(ctx context.Context, s span.Span, at hlc.Timestamp) error {
	write, err := c.lastPending(ctx, s, at, func() {})
	if write == nil {
		return err
	}
	return c.hurry(ctx, write.batch)
}

// lastPending waits out the stages in s, and returns the last write that Pebble needs and lacks, if there is one.
// It calls look under the lock, at the moment of which that is true.
func (c *Cell) lastPending(ctx context.Context, s span.Span, at hlc.Timestamp, look func()) (*recentWrite, error) {
	// Whatever is sequenced from here on is above the snapshot.
	c.clock.Observe(at)
	for ctx.Err() == nil {
		c.mu.Lock()
		c.traffic.note(func() span.Span { return s })
		err := c.serving(at)
		staged, pending := c.stagedIn(s, at), c.pendingIn(s, at)
		if staged == nil {
			look()
		}
		c.mu.Unlock()
		switch {
		case err != nil:
			return nil, err
		case staged == nil:
			return pending, nil
		}
		if err := c.block(ctx, staged.released); err != nil {
			return nil, err
		}
	}
	return nil, context.Cause(ctx)
}

// stagedIn returns a stage that writes in s and may yet commit at or below the snapshot.
func (c *Cell) stagedIn(s span.Span, at hlc.Timestamp) *stage {
	for _, staged := range c.state.stages {
		if staged.at <= at && staged.writes.Touches(s) {
			return staged
		}
	}
	return nil
}

// pendingIn returns the last write in s that a read at the snapshot has to wait for.
func (c *Cell) pendingIn(s span.Span, at hlc.Timestamp) (last *recentWrite) {
	c.recent.each(s, func(write *recentWrite) bool {
		if !write.batch.applied && write.since <= at && (last == nil || write.batch.first > last.batch.first) {
			last = write
		}
		return true
	})
	return last
}

// read checks the lease and the horizon after fn, since either may have moved while it ran.
func read[T any](ctx context.Context, c *Cell, oldest, newest hlc.Timestamp, fn func(*pebble.DB) (T, error)) (T, error) {
	result, err := tables.Read(ctx, c.store, fn)
	if err != nil {
		return result, c.readError(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.serving(newest); err != nil {
		return result, err
	}
	return result, c.state.horizon.admit(oldest)
}

// readError makes a failed store's error an ErrStopped, since a reopen may mend it. It cannot mend damage.
func (c *Cell) readError(err error) error {
	switch {
	case err == nil:
		return nil
	case c.store.Err() == nil || codec.IsUnreadable(err):
		return fmt.Errorf("cell %d: %w", c.info.ID, err)
	}
	c.halt(err)
	return c.stopped(context.Cause(c.life))
}
