package picket

import (
	"bytes"
	"iter"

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

// A user's loop often stops after a key or two, so the first page is small.
const firstPage, largestPage = 16, 2048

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
	if err := tx.settleAdds(q); err != nil {
		return err
	}
	seen, err := tx.noteScan(q.Span)
	if err != nil {
		return err
	}
	overlay := tx.buffer.Overlay(tx.snapshot, q, kv.Paging{First: firstPage, Largest: largestPage})
	for {
		// The loop's body may have ended the transaction.
		if err := tx.usable(); err != nil {
			return err
		}
		item, err := overlay.Next(tx.ctx)
		if err != nil || !item.Live() {
			return err
		}
		if item.ExpiredAt(tx.present) {
			continue
		}
		// Only DeleteRange asks for keys alone. It shows them to nobody, and they are gone either way.
		if tx.validates() && !q.KeysOnly {
			tx.commitBefore(item)
		}
		// The read is narrowed before the yield, since the body may commit, or never come back.
		*seen = upTo(q, item.Key)
		if !yield(tx.toItem(item)) {
			return nil
		}
		*seen = q.Span
	}
}

// noteScan adds s to what the transaction has read, and returns the entry so that it can be narrowed.
func (tx *Tx) noteScan(s span.Span) (*span.Span, error) {
	if !tx.validates() {
		return new(s), nil
	}
	return tx.buffer.NoteScan(s)
}

// upTo returns the part of a query's span that a scan has passed once it has come to key.
func upTo(q kv.Query, key []byte) span.Span {
	if q.Reverse {
		return span.Span{Start: bytes.Clone(key), End: q.Span.End}
	}
	return span.Span{Start: q.Span.Start, End: span.Next(key)}
}

// toItem returns what the caller may keep.
func (tx *Tx) toItem(item kv.Item) Item {
	if item.Revision == kv.Uncommitted {
		return Item{Key: bytes.Clone(tx.space.User(item.Key)), Value: bytes.Clone(item.Value)}
	}
	return Item{Key: tx.space.User(item.Key), Value: present(item.Value), Revision: int64(item.Revision)}
}
