package kv

import (
	"bytes"
	"cmp"
	"context"

	"github.com/picketdb/picket/internal/base/hlc"
)

// pageGrowth is how many times larger each page is than the last. Pages start small for the scan that wants one key.
const pageGrowth = 4

// Paging says how a Pager asks for its pages.
type Paging struct {
	// First is the Limit of the first page, unless the query has its own. No later one is above Largest.
	First, Largest int
	// GetPoints reads a span of one key with Get, which a writer can often answer from memory.
	// The item may then share its Key with the span, and has its Value even for KeysOnly.
	GetPoints bool
}

// A Pager reads the live keys of a query from a snapshot. It asks for a page only when the last is used up.
type Pager struct {
	snapshot Snapshot
	paging   Paging
	// query is for the next page, unless exhausted is set.
	query     Query
	exhausted bool
	items     []Item
}

// NewPager makes no request. The query's span may be empty.
func NewPager(snapshot Snapshot, q Query, paging Paging) Pager {
	q.Limit = cmp.Or(q.Limit, paging.First)
	// The shortcut is for a whole query. The rest of a longer one is scanned like the pages before it.
	paging.GetPoints = paging.GetPoints && q.Span.IsPoint()
	return Pager{snapshot: snapshot, paging: paging, query: q}
}

// Next returns the next item. At the end it returns one that is not Live.
func (p *Pager) Next(ctx context.Context) (Item, error) {
	// A page may be empty and not the last, since it passes only so many deleted keys.
	for len(p.items) == 0 {
		if p.exhausted || p.query.Span.Empty() {
			return Item{}, nil
		}
		if p.paging.GetPoints {
			item, err := p.snapshot.Get(ctx, p.query.Span.Start)
			p.exhausted = err == nil
			return item, err
		}
		if err := p.fetch(ctx); err != nil {
			return Item{}, err
		}
	}
	item := p.items[0]
	p.items = p.items[1:]
	return item, nil
}

func (p *Pager) fetch(ctx context.Context) error {
	page, err := p.snapshot.Scan(ctx, p.query)
	if err != nil {
		return err
	}
	p.items = page.Items
	if page.Rest == nil {
		p.exhausted = true
		return nil
	}
	p.query.Span = *page.Rest
	p.query.Limit = min(pageGrowth*p.query.Limit, p.paging.Largest)
	return nil
}

// Uncommitted stands for the revision of a transaction's own writes. It is above all others, as their real one will be.
const Uncommitted = hlc.Max

// Uncommitted returns w as its own transaction reads it. The item shares w's slices.
func (w Write) Uncommitted(prior Head) Item {
	return Item{Key: w.Key, Value: w.Value, Lease: w.Lease, Head: w.HeadAfter(prior, Uncommitted)}
}

// An Overlay reads a query from a snapshot, with a transaction's own writes on top.
type Overlay struct {
	pager   Pager
	reverse bool
	// stored is the snapshot's next item, if it is Live. own are the writes that are still to come.
	stored Item
	own    []Write
}

// Overlay makes no request, and notes no read. It has the writes that are in the buffer at the call, and no later ones.
func (b *Buffer) Overlay(snapshot Snapshot, q Query, paging Paging) Overlay {
	return Overlay{pager: NewPager(snapshot, q, paging), reverse: q.Reverse, own: b.writesIn(q)}
}

// Next returns the next item. At the end it returns one that is not Live.
// An item of the transaction's own has the revision Uncommitted, and shares its slices with the buffer.
func (o *Overlay) Next(ctx context.Context) (Item, error) {
	for {
		if !o.stored.Live() {
			next, err := o.pager.Next(ctx)
			if err != nil {
				return Item{}, err
			}
			o.stored = next
		}
		order := o.compareNext()
		if order > 0 {
			return o.takeStored(), nil
		}
		var prior Head
		if order == 0 {
			prior = o.takeStored().Head
		}
		w := o.own[0]
		o.own = o.own[1:]
		if !w.Delete {
			return w.Uncommitted(prior), nil
		}
	}
}

func (o *Overlay) takeStored() Item {
	item := o.stored
	o.stored = Item{}
	return item
}

// compareNext is negative if the transaction's next write comes before the next stored key, and zero if it replaces it.
func (o *Overlay) compareNext() int {
	switch {
	case len(o.own) == 0:
		return 1
	case !o.stored.Live():
		return -1
	case o.reverse:
		return bytes.Compare(o.stored.Key, o.own[0].Key)
	}
	return bytes.Compare(o.own[0].Key, o.stored.Key)
}
