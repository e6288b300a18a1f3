package picket

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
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

// ScanMany reads several ranges at once, and returns the first limit keys of each, in rising order. Where a range has
// that many, the transaction depends on it only up to the last of them.
func (tx *Tx) ScanMany(limit int, ranges ...Range) ([][]Item, error) {
	if limit < 1 {
		return nil, fmt.Errorf("the limit of a scan is %d, and must be above zero", limit)
	}
	scans := make([]openScan, len(ranges))
	for i, r := range ranges {
		var err error
		scans[i], err = tx.openScan(kv.Query{Span: tx.span(r)}, kv.Paging{First: min(limit, largestPage), Largest: largestPage})
		if err != nil {
			return nil, err
		}
	}
	found := make([][]kv.Item, len(ranges))
	err := wait.Parallel(len(scans), parallelReads, func(i int) (err error) {
		found[i], err = tx.take(&scans[i].overlay, limit)
		return err
	})
	if err != nil {
		return nil, err
	}
	items := make([][]Item, len(ranges))
	for i, page := range found {
		for _, item := range page {
			if tx.validates() {
				tx.commitBefore(item)
			}
			items[i] = append(items[i], tx.toItem(item))
		}
		if len(page) == limit {
			*scans[i].seen = upTo(kv.Query{Span: *scans[i].seen}, page[limit-1].Key)
		}
	}
	return items, nil
}

// take changes nothing of the transaction, so several can run at once.
func (tx *Tx) take(overlay *kv.Overlay, limit int) (items []kv.Item, _ error) {
	for len(items) < limit {
		item, err := overlay.Next(tx.ctx)
		if err != nil || !item.Live() {
			return items, err
		}
		if !item.ExpiredAt(tx.present) {
			items = append(items, item)
		}
	}
	return items, nil
}

// An openScan has been noted as a read, and has made no request yet.
type openScan struct {
	overlay kv.Overlay
	// seen is what the commit depends on.
	seen *span.Span
}

func (tx *Tx) openScan(q kv.Query, paging kv.Paging) (openScan, error) {
	if err := tx.usable(); err != nil {
		return openScan{}, err
	}
	if err := tx.settleAdds(q); err != nil {
		return openScan{}, err
	}
	seen, err := tx.noteScan(q.Span)
	return openScan{tx.visible().Overlay(tx.snapshot, q, paging), seen}, err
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
	scan, err := tx.openScan(q, kv.Paging{First: firstPage, Largest: largestPage})
	if err != nil {
		return err
	}
	for {
		// The loop's body may have ended the transaction.
		if err := tx.usable(); err != nil {
			return err
		}
		item, err := scan.overlay.Next(tx.ctx)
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
		*scan.seen = upTo(q, item.Key)
		if !yield(tx.toItem(item)) {
			return nil
		}
		*scan.seen = q.Span
	}
}

// noteScan adds s to what the transaction has read, and returns the entry so that it can be narrowed.
func (tx *Tx) noteScan(s span.Span) (*span.Span, error) {
	if !tx.validates() || s.Empty() {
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
