package picket

import (
	"bytes"
	"iter"
	"slices"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A Range is the keys from Start up to, but not including, End. An empty End is no
// bound, so the zero Range is every key.
type Range struct{ Start, End []byte }

// Prefix returns the range of the keys that start with prefix.
func Prefix(prefix []byte) Range { return Range(span.Prefix(prefix)) }

func (r Range) clone() span.Span {
	return span.Span{Start: bytes.Clone(r.Start), End: bytes.Clone(r.End)}
}

func (tx *Tx) span(r Range) span.Span { return tx.space.Span(r.clone()) }

// An Item is a key with its value.
type Item struct {
	Key, Value []byte
	// Revision is that of the commit that wrote the value, or 0 for the transaction's own write.
	Revision int64
}

// Scan yields the keys in r in rising order. An error is yielded once, and ends the scan.
//
// The loop may write, and the scan does not see those writes. If the loop stops early,
// the transaction depends only on the keys up to the last that it was given.
func (tx *Tx) Scan(r Range) iter.Seq2[Item, error] { return tx.scan(kv.Query{Span: tx.span(r)}) }

// ScanReverse is [Tx.Scan] in falling order.
func (tx *Tx) ScanReverse(r Range) iter.Seq2[Item, error] {
	return tx.scan(kv.Query{Span: tx.span(r), Reverse: true})
}

// Pages start small, for the scan that wants one key, and grow.
const firstPage, maxPage = 16, 2048

func (tx *Tx) scan(q kv.Query) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if err := tx.merge(q, func(item Item) bool { return yield(item, nil) }); err != nil {
			yield(Item{}, err)
		}
	}
}

// merge lays the transaction's writes over the snapshot's keys.
func (tx *Tx) merge(q kv.Query, yield func(Item) bool) error {
	if err := tx.usable(); err != nil || q.Span.Empty() {
		return err
	}
	seen, err := tx.noteScan(q.Span)
	if err != nil {
		return err
	}
	own, stored := tx.writesIn(q), pager{tx: tx, query: q, more: true}
	for {
		next, err := stored.peek()
		if err != nil || next == nil && len(own) == 0 {
			return err
		}
		var item Item
		if order := compareHeads(own, next, q.Reverse); order > 0 {
			item = Item{Key: next.Key, Value: present(next.Value), Revision: int64(next.Revision)}
			stored.pop()
		} else {
			write := own[0]
			if own = own[1:]; order == 0 {
				stored.pop()
			}
			if write.Delete {
				continue
			}
			item = Item{Key: bytes.Clone(write.Key), Value: bytes.Clone(write.Value)}
		}
		if *seen = q.Span; q.Reverse {
			seen.Start = bytes.Clone(item.Key)
		} else {
			seen.End = span.Next(item.Key)
		}
		if item.Key = tx.space.User(item.Key); !yield(item) {
			return nil
		}
		*seen = q.Span
	}
}

// noteScan adds s to what the transaction has read, and returns the entry so that it can be narrowed.
func (tx *Tx) noteScan(s span.Span) (*span.Span, error) {
	if !tx.validates() {
		return &s, nil
	}
	if err := tx.grow(kv.EntrySize(len(s.Start) + len(s.End))); err != nil {
		return nil, err
	}
	tx.scanned = append(tx.scanned, &s)
	return &s, nil
}

// compareHeads is negative if the transaction's write comes first, and positive if the stored key does.
func compareHeads(own []kv.Write, stored *kv.Item, reverse bool) int {
	switch {
	case len(own) == 0:
		return 1
	case stored == nil:
		return -1
	case reverse:
		return bytes.Compare(stored.Key, own[0].Key)
	}
	return bytes.Compare(own[0].Key, stored.Key)
}

// writesIn returns the transaction's writes in the query's span and order.
func (tx *Tx) writesIn(q kv.Query) []kv.Write {
	var writes []kv.Write
	tx.writes.Ascend(string(q.Span.Start), func(_ string, write kv.Write) bool {
		if !q.Span.EndsAfter(write.Key) {
			return false
		}
		writes = append(writes, write)
		return true
	})
	if q.Reverse {
		slices.Reverse(writes)
	}
	return writes
}

// A pager reads the snapshot's keys a page at a time.
type pager struct {
	tx    *Tx
	query kv.Query
	items []kv.Item
	more  bool
}

// peek returns the next key, or nil at the end.
func (p *pager) peek() (*kv.Item, error) {
	if err := p.tx.usable(); err != nil {
		return nil, err
	}
	for len(p.items) == 0 {
		if !p.more {
			return nil, nil
		}
		p.query.Limit = min(max(firstPage, 4*p.query.Limit), maxPage)
		page, err := p.tx.snapshot.Scan(p.tx.ctx, p.query)
		if err != nil {
			return nil, err
		}
		if p.items, p.more = page.Items, page.Rest != nil; p.more {
			p.query.Span = *page.Rest
		}
	}
	return &p.items[0], nil
}

func (p *pager) pop() { p.items = p.items[1:] }
