package mvcc

import (
	"bytes"
	"cmp"
	"errors"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

// A detail says how much of a version to read.
type detail bool

const headOnly, withValue detail = false, true

// current decodes the version under the iterator, and may move on to its value. The caller may keep that.
func current(it *pebble.Iterator, d detail) (kv.Item, error) {
	_, revision, p, err := cut(it.Key())
	if err != nil {
		return kv.Item{}, err
	}
	stored, err := it.ValueAndErr()
	if err != nil {
		return kv.Item{}, err
	}
	item, err := decodeVersion(revision, p, stored)
	if err != nil || d == headOnly {
		item.Value = nil
		return item, err
	}
	if p == headPart {
		item.Value, err = followingValue(it, item.Head)
	}
	item.Value = bytes.Clone(item.Value)
	return item, err
}

// decodeVersion returns an item that shares its value with stored.
func decodeVersion(revision hlc.Timestamp, p part, stored []byte) (kv.Item, error) {
	d := codec.NewDecoder(stored)
	item := kv.Item{Head: kv.Head{Revision: revision, Count: d.Int(), Created: hlc.Timestamp(d.Int())}}
	item.Lease = d.Uint(math.MaxUint64)
	switch p {
	case whole:
		item.Value = d.Rest()
		item.Size = int64(len(item.Value))
	case headPart:
		item.Size = d.Int()
		if d.More() {
			item.Expires = hlc.Timestamp(d.Int())
		}
	case valuePart:
		return kv.Item{}, errLonePart
	}
	return item, d.Finish()
}

var errLonePart = errors.New("a table holds only half of a version")

// followingValue moves from a head to its value.
func followingValue(it *pebble.Iterator, head kv.Head) ([]byte, error) {
	if !it.Next() {
		return nil, cmp.Or(it.Error(), errLonePart)
	}
	_, revision, p, err := cut(it.Key())
	if err != nil || p != valuePart || revision != head.Revision {
		return nil, cmp.Or(err, errLonePart)
	}
	return it.ValueAndErr()
}

func seek(it *pebble.Iterator, key []byte, at hlc.Timestamp, d detail) (kv.Item, error) {
	if !it.SeekPrefixGE(versionKey(key, at)) {
		return kv.Item{}, it.Error()
	}
	return current(it, d)
}

// PointReads are the options for an iterator that looks up single keys.
func PointReads() *pebble.IterOptions { return &pebble.IterOptions{UseL6Filters: true} }

// Get returns key as of a revision. The item is not Live if the key had no value.
func Get(r pebble.Reader, key []byte, at hlc.Timestamp) (item kv.Item, err error) {
	err = Iterate(r, PointReads(), func(it *pebble.Iterator) (err error) {
		item, err = seek(it, key, at, withValue)
		item.Key = key
		return err
	})
	return item, err
}
