package mvcc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// A History is the writes in a span, by revision and then by key. A delete is an Item that is not Live.
type History struct {
	Writes []Item
	// Through is the revision up to which it is complete.
	Through hlc.Timestamp
	// CrossesGap is set if it may pass a time of which a cell has lost commits.
	CrossesGap bool
}

// historyEntries ends a page early, so that a narrow span does not make one request read the whole index.
const historyEntries = 20_000

func cutIndexKey(stored []byte) (hlc.Timestamp, []byte, error) {
	if len(stored) < 1+revisionSize {
		return 0, nil, errMalformedKey
	}
	return hlc.Timestamp(binary.BigEndian.Uint64(stored[1:])), stored[1+revisionSize:], nil
}

// walkIndex visits the writes above after, up to through, until visit returns false.
func walkIndex(r pebble.Reader, after, through hlc.Timestamp, visit func(hlc.Timestamp, []byte) (bool, error)) error {
	if after >= through {
		return nil
	}
	bounds := &pebble.IterOptions{LowerBound: indexKey(after+1, nil), UpperBound: indexKey(through+1, nil)}
	return Iterate(r, bounds, func(it *pebble.Iterator) error {
		for ok := it.First(); ok; ok = it.Next() {
			revision, key, err := cutIndexKey(it.Key())
			if err == nil {
				ok, err = visit(revision, key)
			}
			if err != nil || !ok {
				return err
			}
		}
		return nil
	})
}

// ReadHistory returns a page of the writes in s above after, up to through. It never parts one revision's writes.
func ReadHistory(r pebble.Reader, s span.Span, after, through hlc.Timestamp) (History, error) {
	h, seen, size, last := History{Through: through}, 0, 0, after
	err := Iterate(r, PointReads(), func(versions *pebble.Iterator) error {
		return walkIndex(r, after, through, func(revision hlc.Timestamp, key []byte) (bool, error) {
			if revision > last && (seen >= historyEntries || size >= pageBytes) {
				h.Through = revision - 1
				return false, nil
			}
			if seen, last = seen+1, revision; !s.Contains(key) {
				return true, nil
			}
			item, err := seek(versions, key, revision)
			item.Key, item.Value = bytes.Clone(key), bytes.Clone(item.Value)
			h.Writes, size = append(h.Writes, item), size+len(item.Key)+len(item.Value)
			return true, err
		})
	})
	return h, err
}

// MayHaveHistory returns false only if nothing in s was written above after.
func MayHaveHistory(r pebble.Reader, s span.Span, after hlc.Timestamp) (found bool, err error) {
	seen := 0
	err = walkIndex(r, after, hlc.Max, func(_ hlc.Timestamp, key []byte) (bool, error) {
		seen++
		found = s.Contains(key) || seen >= historyEntries
		return !found, nil
	})
	return found, err
}

// MergeHistories makes one page of the pages of cells, which are given in key order.
func MergeHistories(pages []History) History {
	merged := History{Through: hlc.Max}
	for _, page := range pages {
		merged.Writes, merged.Through = append(merged.Writes, page.Writes...), min(merged.Through, page.Through)
		merged.CrossesGap = merged.CrossesGap || page.CrossesGap
	}
	slices.SortStableFunc(merged.Writes, func(a, b Item) int { return cmp.Compare(a.Revision, b.Revision) })
	size := 0
	for i, write := range merged.Writes {
		if size >= pageBytes && write.Revision > merged.Writes[i-1].Revision {
			merged.Through = min(merged.Through, write.Revision-1)
		}
		if write.Revision > merged.Through {
			merged.Writes = merged.Writes[:i]
			break
		}
		size += len(write.Key) + len(write.Value)
	}
	return merged
}
