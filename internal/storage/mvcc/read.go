package mvcc

import (
	"bytes"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// current decodes the version under the iterator. The value is the iterator's.
func current(it *pebble.Iterator) (kv.Item, error) {
	_, revision, err := cut(it.Key())
	if err != nil {
		return kv.Item{}, err
	}
	stored, err := it.ValueAndErr()
	if err != nil {
		return kv.Item{}, err
	}
	return decodeVersion(revision, stored)
}

func decodeVersion(revision hlc.Timestamp, stored []byte) (kv.Item, error) {
	d := codec.NewDecoder(stored)
	item := kv.Item{Head: kv.Head{Revision: revision, Count: d.Int(), Created: hlc.Timestamp(d.Int())}}
	item.Lease, item.Value = d.Uint(math.MaxUint64), d.Rest()
	item.Size = int64(len(item.Value))
	return item, d.Finish()
}

func seek(it *pebble.Iterator, key []byte, at hlc.Timestamp) (kv.Item, error) {
	if !it.SeekPrefixGE(versionKey(key, at)) {
		return kv.Item{}, it.Error()
	}
	return current(it)
}

// PointReads are the options for an iterator that looks up single keys.
func PointReads() *pebble.IterOptions { return &pebble.IterOptions{UseL6Filters: true} }

// Get returns key as of a revision. The item is not Live if the key had no value.
func Get(r pebble.Reader, key []byte, at hlc.Timestamp) (item kv.Item, err error) {
	err = Iterate(r, PointReads(), func(it *pebble.Iterator) (err error) {
		item, err = seek(it, key, at)
		item.Key, item.Value = key, bytes.Clone(item.Value)
		return err
	})
	return item, err
}

// nextKey moves from a version of prefix to the newest version of the next key.
func nextKey(it *pebble.Iterator, prefix []byte) bool {
	// Most keys have one version, and a step is much cheaper than a seek.
	return it.Next() && (!bytes.HasPrefix(it.Key(), prefix) || it.SeekGE(pastVersions(prefix)))
}

// changedSince returns a key in s that has a version above a revision, or nil.
func changedSince(r pebble.Reader, s span.Span, since hlc.Timestamp) (key []byte, err error) {
	err = Iterate(r, bounds(s), func(it *pebble.Iterator) error {
		var prefix []byte
		for ok := it.First(); ok; ok = nextKey(it, prefix) {
			stored, revision, err := cut(it.Key())
			if err != nil {
				return err
			}
			if revision > since {
				key = userKey(stored)
				return nil
			}
			prefix = append(prefix[:0], stored...)
		}
		return nil
	})
	return key, err
}

// Scan returns a page of a span that is not empty, as of a revision.
func Scan(r pebble.Reader, q kv.Query, at hlc.Timestamp) (page kv.Page, err error) {
	err = Iterate(r, bounds(q.Span), func(it *pebble.Iterator) error {
		first, advance := it.First, func(prefix []byte) bool {
			return it.Valid() && (!bytes.HasPrefix(it.Key(), prefix) || nextKey(it, prefix))
		}
		if q.Reverse {
			first, advance = it.Last, it.SeekLT
		}
		var prefix []byte
		for ok, seen, size := first(), 0, 0; ok; ok, seen = advance(prefix), seen+1 {
			stored, revision, err := cut(it.Key())
			if err != nil {
				return err
			}
			if seen > 0 && (seen >= q.Limit || size >= kv.PageBytes) {
				page.Rest = remainder(q, userKey(stored))
				return nil
			}
			prefix = append(prefix[:0], stored...)
			item, err := visible(it, prefix, at, !q.Reverse && revision <= at)
			if err != nil {
				return err
			}
			if item.Live() && q.CountOnly {
				page.Count++
			} else if item.Live() {
				if q.KeysOnly {
					item.Value = nil
				}
				item.Key, item.Value = userKey(prefix), bytes.Clone(item.Value)
				page.Items, size = append(page.Items, item), size+len(item.Key)+len(item.Value)
			}
		}
		return nil
	})
	return page, err
}

// visible returns prefix's version as of a revision, and seeks it unless the iterator is there already.
func visible(it *pebble.Iterator, prefix []byte, at hlc.Timestamp, there bool) (kv.Item, error) {
	if there || it.SeekGE(withRevision(prefix, at)) && bytes.HasPrefix(it.Key(), prefix) {
		return current(it)
	}
	return kv.Item{}, it.Error() // another seek would clear it
}

// remainder returns the part of the span that a scan has left when it comes to key.
func remainder(q kv.Query, key []byte) *span.Span {
	if q.Reverse {
		return &span.Span{Start: q.Span.Start, End: span.Next(key)}
	}
	return &span.Span{Start: key, End: q.Span.End}
}
