package cell

import (
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
)

// History returns a page of the writes in s above after. Like any read at through, which
// comes from a writer's clock, it closes s up to there: nothing more will commit at or below it.
func (c *Cell) History(ctx context.Context, s span.Span, after, through hlc.Timestamp) (h kv.History, err error) {
	if err := c.settle(ctx, s, through); err != nil {
		return h, err
	}
	// Gaps are added only before a cell serves, so they need no lock.
	return read(ctx, c, after, through, func(db *pebble.DB) (kv.History, error) { return c.state.gaps.readHistory(db, s, after, through) })
}

// A watcher waits for a write in its span.
type watcher struct {
	span    span.Span
	written wait.Signal
}

// Await returns once s may have a write above after. It is a hint, and only History is the truth.
func (c *Cell) Await(ctx context.Context, s span.Span, after hlc.Timestamp) error {
	w := &watcher{s, wait.NewSignal()}
	c.mu.Lock()
	c.watchers[w] = struct{}{}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, w)
	}()

	found, err := tables.Read(ctx, c.store, func(db *pebble.DB) (bool, error) { return mvcc.MayHaveHistory(db, s, after) })
	if found || err != nil {
		return c.readError(err)
	}
	return c.block(ctx, w.written)
}

// wakeWatchers is called with mu held, once b is applied.
func (c *Cell) wakeWatchers(b *batch) {
	if len(c.watchers) == 0 || len(b.keys) == 0 {
		return
	}
	slices.Sort(b.keys)
	for w := range c.watchers {
		if i, _ := slices.BinarySearch(b.keys, string(w.span.Start)); i < len(b.keys) && w.span.EndsAfter([]byte(b.keys[i])) {
			w.written.Raise()
		}
	}
}
