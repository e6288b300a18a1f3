package cell

import (
	"bytes"
	"context"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// Get returns key as of a snapshot, which comes from a writer's clock.
func (c *Cell) Get(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, error) {
	item, _, err := c.get(ctx, key, at, machine.PointRead)
	return item, err
}

// get also returns the timestamp of the record that has the item, if that may not be durable yet, or else 0.
func (c *Cell) get(ctx context.Context, key []byte, at hlc.Timestamp, kind machine.ReadKind) (kv.Item, hlc.Timestamp, error) {
	plan, err := c.sequencer.planRead(ctx, span.Point(key), at, kind)
	if err != nil {
		return kv.Item{}, 0, err
	}
	if plan.Item != nil {
		item := *plan.Item
		item.Key = key
		item.Value = bytes.Clone(item.Value)
		return item, plan.After, nil
	}
	if err := c.log.Hurry(ctx, plan.unapplied); err != nil {
		return kv.Item{}, 0, err
	}
	item, err := c.getStored(ctx, key, at)
	return item, 0, err
}

// getStored reads the LSM. It tries the newest version first, since memory can keep only that one.
func (c *Cell) getStored(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, error) {
	bookmark := c.sequencer.bookmark()
	defer c.sequencer.release(bookmark)
	key = bytes.Clone(key)
	item, err := read(ctx, c, at, at, func(db *pebble.DB) (kv.Item, error) { return mvcc.Get(db, key, hlc.Max) })
	if err != nil {
		return item, err
	}
	if item.Revision > at {
		return read(ctx, c, at, at, func(db *pebble.DB) (kv.Item, error) { return mvcc.Get(db, key, at) })
	}
	if len(item.Value) <= machine.MaxHot {
		c.sequencer.locked(func(m *machine.Machine) { m.Warm(item) })
		item.Key = bytes.Clone(key)
		item.Value = bytes.Clone(item.Value)
	}
	return item, nil
}

// Scan returns a page of keys as of a snapshot, which comes from a writer's clock.
func (c *Cell) Scan(ctx context.Context, q kv.Query, at hlc.Timestamp) (kv.Page, error) {
	if err := c.settle(ctx, q.Span, at); err != nil {
		return kv.Page{}, err
	}
	return read(ctx, c, at, at, func(db *pebble.DB) (kv.Page, error) {
		bookmark := c.sequencer.bookmark()
		defer c.sequencer.release(bookmark)
		page, found, err := mvcc.ScanAround(db, q, at, c.sequencer.findVacancy)
		if err == nil && len(found) > 0 {
			c.sequencer.noteVacancies(found)
		}
		return page, err
	})
}

// History returns a page of the writes in keys above after. Like any read at through, which comes
// from a writer's clock, it closes the keys up to there: nothing more will commit at or below it.
func (c *Cell) History(ctx context.Context, keys span.Span, after, through hlc.Timestamp) (kv.History, error) {
	if err := c.settle(ctx, keys, through); err != nil {
		return kv.History{}, err
	}
	return read(ctx, c, after, through, func(db *pebble.DB) (kv.History, error) {
		return c.lsm.gaps.History(after, func() (kv.History, error) { return mvcc.ReadHistory(db, keys, after, through) })
	})
}

// Quiet is History for all keys that neither waits nor reads. It returns true only if the page would be empty.
func (c *Cell) Quiet(after, through hlc.Timestamp) (quiet bool) {
	c.clock.Observe(through)
	c.sequencer.locked(func(m *machine.Machine) { quiet = c.service.Check(through) == nil && m.Quiet(after, through) })
	return quiet
}

// Await returns once keys may have a write above after. It is a hint, and only History is the truth.
func (c *Cell) Await(ctx context.Context, keys span.Span, after hlc.Timestamp) error {
	// The watcher comes first, or a write that was applied just after the read would wake no one.
	w := c.sequencer.watch(keys)
	defer c.sequencer.unwatch(w)
	found, err := readLSM(ctx, c.lsm, func(db *pebble.DB) (bool, error) { return mvcc.MayHaveHistory(db, keys, after) })
	if found || err != nil {
		return err
	}
	return c.service.Await(ctx, w.written)
}

// settle returns once the LSM has every write in keys that will ever be at or below the snapshot.
func (c *Cell) settle(ctx context.Context, keys span.Span, at hlc.Timestamp) error {
	plan, err := c.sequencer.planRead(ctx, keys, at, machine.RangeRead)
	if err != nil {
		return err
	}
	return c.log.Hurry(ctx, plan.unapplied)
}

// read runs fn, which reads the LSM at revisions from oldest to newest, and then sees that the cell may still show those.
func read[T any](ctx context.Context, c *Cell, oldest, newest hlc.Timestamp, fn func(*pebble.DB) (T, error)) (T, error) {
	result, err := readLSM(ctx, c.lsm, fn)
	if err != nil {
		return result, err
	}
	return result, c.sequencer.confirmRead(oldest, newest)
}
