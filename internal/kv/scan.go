package kv

import (
	"context"

	"github.com/picketdb/picket/internal/base/span"
)

// A Query asks for one page of a scan.
type Query struct {
	Span     span.Span
	Reverse  bool
	KeysOnly bool
	// CountOnly asks for the page's Count in place of its Items.
	CountOnly bool
	// Limit is the most live keys in a page.
	Limit int
}

// A Page is the live keys in part of a span.
type Page struct {
	Items []Item
	Count int64
	// Rest is what is left to scan, or nil.
	Rest *span.Span
}

// PageBytes ends a page early, so that large values do not pile up.
const PageBytes = 1 << 20

// LargestPage is the highest Limit that Picket's own scans grow to.
const LargestPage = 8192

// BulkPaging is for a scan that is likely to go to its end.
func BulkPaging() Paging { return Paging{First: 256, Largest: LargestPage, GetPoints: true} }

// Scan visits the live keys of a query, whose span may be empty, until visit fails or returns false.
func Scan(ctx context.Context, snapshot Snapshot, q Query, visit func(Item) (more bool, err error)) error {
	pager := NewPager(snapshot, q, BulkPaging())
	for {
		item, err := pager.Next(ctx)
		if err != nil || !item.Live() {
			return err
		}
		more, err := visit(item)
		if err != nil || !more {
			return err
		}
	}
}

// Count returns how many live keys there are in a span, which may be empty.
func Count(ctx context.Context, snapshot Snapshot, keys span.Span) (int64, error) {
	var count int64
	for rest := &keys; rest != nil && !rest.Empty(); {
		page, err := snapshot.Scan(ctx, Query{Span: *rest, CountOnly: true, Limit: LargestPage})
		if err != nil {
			return 0, err
		}
		count += page.Count
		rest = page.Rest
	}
	return count, nil
}
