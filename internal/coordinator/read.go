package coordinator

import (
	"context"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A Snapshot reads the writers' cells at a timestamp from a writer's clock. It holds nothing:
// each read goes to the cell's writer, which sees to it that nothing more commits there at or below the timestamp.
type Snapshot struct {
	Router Router
	At     hlc.Timestamp
}

// Revision returns the timestamp.
func (s Snapshot) Revision() hlc.Timestamp { return s.At }

// Get returns an item that is not Live if the key has no value.
func (s Snapshot) Get(ctx context.Context, key []byte) (kv.Item, error) {
	return Call(ctx, s.Router, key, func(_ catalog.Cell, c Cell) (kv.Item, error) {
		return c.Get(ctx, key, s.At)
	})
}

// Scan returns the next page of a span that is not empty.
func (s Snapshot) Scan(ctx context.Context, q kv.Query) (kv.Page, error) {
	for {
		var asked catalog.Cell
		page, err := ScanPage(s.Router.Cells(), q, func(info catalog.Cell, q kv.Query) (kv.Page, error) {
			asked = info
			return callWhile(ctx, s.Router, info, kv.WriterGone, func(c Cell) (kv.Page, error) { return c.Scan(ctx, q, s.At) })
		})
		if !rerouted(s.Router, asked, err) {
			return page, err
		}
	}
}

// Close has nothing to free.
func (Snapshot) Close() error { return nil }

// ScanPage takes a page from the first cell that q comes to, and returns it with all that is left of q.
func ScanPage(cells catalog.Cells, q kv.Query, scan func(catalog.Cell, kv.Query) (kv.Page, error)) (kv.Page, error) {
	cells = cells.Within(q.Span)
	whole := q.Span
	info := cells[0]
	if q.Reverse {
		info = cells[len(cells)-1]
	}
	q.Span = whole.Intersect(info.Span)
	page, err := scan(info, q)
	if err != nil || page.Rest == nil && len(cells) == 1 {
		return page, err
	}
	if page.Rest == nil {
		// The cell is done. The rest starts at its end, or in reverse ends at its start, and the other bound is set below.
		page.Rest = &span.Span{Start: info.Span.End, End: info.Span.Start}
	}
	if q.Reverse {
		page.Rest.Start = whole.Start
	} else {
		page.Rest.End = whole.End
	}
	return page, nil
}
