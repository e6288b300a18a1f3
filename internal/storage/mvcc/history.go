package mvcc

import (
	"bytes"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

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
func ReadHistory(r pebble.Reader, s span.Span, after, through hlc.Timestamp) (kv.History, error) {
	h, seen, size, last := kv.History{Through: through}, 0, 0, after
	err := Iterate(r, PointReads(), func(versions *pebble.Iterator) error {
		return walkIndex(r, after, through, func(revision hlc.Timestamp, key []byte) (bool, error) {
			if revision > last && (seen >= historyEntries || size >= kv.PageBytes) {
				h.Through = revision - 1
				return false, nil
			}
			seen++
			last = revision
			if !s.Contains(key) {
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
