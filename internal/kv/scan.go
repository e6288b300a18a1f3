package kv

import (
	"github.com/picketdb/picket/internal/base/span"
)

// A Query asks for one page of a scan.
type Query struct {
	Span     span.Span
	Reverse  bool
	KeysOnly bool
	// CountOnly asks for the page's Count in place of its Items.
	CountOnly bool
	// Limit is the most keys to look at, live or not.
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
