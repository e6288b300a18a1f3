package mvcc

import (
	"bytes"
	"errors"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// Versions answers the questions that validate a transaction. Its lookups of single keys share one iterator.
type Versions struct {
	reader pebble.Reader
	points *pebble.Iterator
}

// ReadVersions lends fn the versions in r.
func ReadVersions(r pebble.Reader, fn func(*Versions) error) error {
	return Iterate(r, PointReads(), func(it *pebble.Iterator) error { return fn(&Versions{reader: r, points: it}) })
}

// Latest describes the newest version of key.
func (v *Versions) Latest(key []byte) (kv.Head, error) {
	item, err := seek(v.points, key, hlc.Max, headOnly)
	return item.Head, err
}

// LatestItem is Latest with the value.
func (v *Versions) LatestItem(key []byte) (kv.Item, error) {
	return seek(v.points, key, hlc.Max, withValue)
}

// ChangedSince returns a key in s that has a version above a revision, or nil.
func (v *Versions) ChangedSince(s span.Span, since hlc.Timestamp) ([]byte, error) {
	if !s.IsPoint() {
		key, _, err := findChange(v.reader, s, since, math.MaxInt)
		return key, err
	}
	head, err := v.Latest(s.Start)
	if head.Revision > since {
		return s.Start, err
	}
	return nil, err
}

// Rows reads the plain keys that a cell keeps beside the versions. What it returns is the caller's to keep.
type Rows struct{ DB *pebble.DB }

// Get returns nil if there is no such key.
func (r Rows) Get(key []byte) ([]byte, error) {
	value, closer, err := r.DB.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	value = append([]byte{}, value...)
	return value, closer.Close()
}

// Values returns those of the keys in s, in order.
func (r Rows) Values(s span.Span) (values [][]byte, err error) {
	err = r.iterate(s, func(it *pebble.Iterator) {
		for ok := it.First(); ok; ok = it.Next() {
			values = append(values, bytes.Clone(it.Value()))
		}
	})
	return values, err
}

// Any reports whether there is a key in s.
func (r Rows) Any(s span.Span) (found bool, err error) {
	err = r.iterate(s, func(it *pebble.Iterator) { found = it.First() })
	return found, err
}

// LastKey returns the last key in s, or nil.
func (r Rows) LastKey(s span.Span) (key []byte, err error) {
	err = r.iterate(s, func(it *pebble.Iterator) {
		if it.Last() {
			key = bytes.Clone(it.Key())
		}
	})
	return key, err
}

func (r Rows) iterate(s span.Span, fn func(*pebble.Iterator)) error {
	return Iterate(r.DB, &pebble.IterOptions{LowerBound: s.Start, UpperBound: s.End}, func(it *pebble.Iterator) error {
		fn(it)
		return nil
	})
}
