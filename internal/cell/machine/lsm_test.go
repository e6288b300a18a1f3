package machine

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A mapLSM stands in for Pebble. It knows only what the machine's effects have written to it.
type mapLSM map[string][]byte

func (s mapLSM) apply(t *testing.T, batch *pebble.Batch) {
	for r := batch.Reader(); ; {
		kind, key, value, ok, err := r.Next()
		require.NoError(t, err)
		if !ok {
			return
		}
		switch kind {
		case pebble.InternalKeyKindSet:
			s[string(key)] = bytes.Clone(value)
		case pebble.InternalKeyKindDelete:
			delete(s, string(key))
		default:
			require.Equal(t, pebble.InternalKeyKindRangeDelete, kind)
			maps.DeleteFunc(s, func(k string, _ []byte) bool { return k >= string(key) && k < string(value) })
		}
	}
}

func (s mapLSM) keys(in span.Span) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(key string) bool { return !in.Contains([]byte(key)) })
}

func (s mapLSM) Get(key []byte) ([]byte, error) { return s[string(key)], nil }

func (s mapLSM) Values(in span.Span) (values [][]byte, _ error) {
	for _, key := range s.keys(in) {
		values = append(values, s[key])
	}
	return values, nil
}

func (s mapLSM) LastKey(in span.Span) (last []byte, _ error) {
	for _, key := range s.keys(in) {
		last = []byte(key)
	}
	return last, nil
}

// versions returns those of the keys in a span, by key and then newest first, as package mvcc lays them out.
func (s mapLSM) versions(in span.Span) (items []kv.Item) {
	for _, stored := range s.keys(wholeSpace('v')) {
		key, inverted, _ := bytes.Cut([]byte(stored[1:]), []byte{0, 1})
		d := codec.NewDecoder(s[stored])
		item := kv.Item{Key: key}
		item.Revision = hlc.Timestamp(^binary.BigEndian.Uint64(inverted))
		item.Count = d.Int()
		item.Created = hlc.Timestamp(d.Int())
		item.Lease = d.Uint(0)
		item.Value = d.Rest()
		item.Size = int64(len(item.Value))
		if in.Contains(key) {
			items = append(items, item)
		}
	}
	return items
}

func (s mapLSM) Latest(key []byte) (kv.Head, error) {
	item, err := s.LatestItem(key)
	return item.Head, err
}

func (s mapLSM) LatestItem(key []byte) (kv.Item, error) {
	if items := s.versions(span.Point(key)); len(items) > 0 {
		return items[0], nil
	}
	return kv.Item{}, nil
}

func (s mapLSM) ChangedSince(in span.Span, since hlc.Timestamp) ([]byte, error) {
	for _, item := range s.versions(in) {
		if item.Revision > since {
			return item.Key, nil
		}
	}
	return nil, nil
}
