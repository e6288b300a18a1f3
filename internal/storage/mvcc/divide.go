package mvcc

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// Footprint returns all of Pebble's keys but the versions that are outside s.
func Footprint(s span.Span) []pebble.CheckpointSpan {
	versions := bounds(s)
	return []pebble.CheckpointSpan{
		{Start: []byte{0}, End: []byte{versionSpace}},
		{Start: versions.LowerBound, End: versions.UpperBound},
		{Start: []byte{versionSpace + 1}, End: []byte{0xff}},
	}
}

// Confine adds to a batch the removal of the versions that are outside s. Their entries in the index go as they are swept.
func Confine(batch *pebble.Batch, s span.Span) (err error) {
	versions := bounds(s)
	if len(s.Start) > 0 {
		err = batch.DeleteRange([]byte{versionSpace}, versions.LowerBound, nil)
	}
	if len(s.End) > 0 {
		err = errors.Join(err, batch.DeleteRange(versions.UpperBound, []byte{versionSpace + 1}, nil))
	}
	return err
}

// Middle returns about how many bytes the tables have of s, and a key that leaves
// at least a quarter of them on each side. The key is nil if there is none.
func Middle(db *pebble.DB, s span.Span) (key []byte, size int64, err error) {
	versions := bounds(s)
	below := func(end []byte) int64 {
		n, failure := db.EstimateDiskUsage(versions.LowerBound, end)
		err = errors.Join(err, failure)
		return int64(n)
	}
	levels, err := db.SSTables()
	var ends [][]byte
	for _, table := range slices.Concat(levels...) {
		for _, stored := range [][]byte{table.Smallest.UserKey, table.Largest.UserKey} {
			if prefix, _, _, err := cut(stored); err == nil && bytes.Compare(prefix, versions.LowerBound) > 0 && bytes.Compare(prefix, versions.UpperBound) < 0 {
				ends = append(ends, prefix)
			}
		}
	}
	slices.SortFunc(ends, bytes.Compare)
	size = below(versions.UpperBound)
	i, _ := slices.BinarySearchFunc(ends, size/2, func(end []byte, half int64) int { return cmp.Compare(below(end), half) })
	miss := size / 4
	for _, end := range ends[max(0, i-1):min(i+1, len(ends))] {
		if left := below(end); max(left-size/2, size/2-left) <= miss {
			key, miss = userKey(end), max(left-size/2, size/2-left)
		}
	}
	return key, size, err
}

// Rewind removes the versions above a revision, which is not below the horizon.
func Rewind(db *pebble.DB, to hlc.Timestamp) error {
	return Iterate(db, PointReads(), func(points *pebble.Iterator) error { return rewind(db, points, to) })
}

func rewind(db *pebble.DB, points *pebble.Iterator, to hlc.Timestamp) error {
	batch := new(pebble.Batch)
	err := walkIndex(db, to, hlc.Max, func(revision hlc.Timestamp, key []byte) (bool, error) {
		err := errors.Join(deleteVersion(batch, key, revision, math.MaxInt64), batch.Delete(indexKey(revision, key), nil))
		err = errors.Join(err, restoreExpiry(batch, points, key, to))
		if err == nil && batch.Len() >= sweepBytes {
			err, batch = db.Apply(batch, pebble.NoSync), new(pebble.Batch)
		}
		return true, err
	})
	if err != nil {
		return err
	}
	return db.Apply(batch, pebble.NoSync)
}
