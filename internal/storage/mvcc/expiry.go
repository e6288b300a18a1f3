package mvcc

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

func expiriesFrom(deadline hlc.Timestamp) []byte {
	return binary.BigEndian.AppendUint64([]byte{expirySpace}, uint64(deadline))
}

// expiryKey has the revision, so a row that is found out of date stays so, and can be deleted with no lock.
func expiryKey(key []byte, head kv.Head) []byte {
	return append(binary.BigEndian.AppendUint64(expiriesFrom(head.Expires), uint64(head.Revision)), key...)
}

// An ExpiryQuery asks for the keys whose deadlines have come.
type ExpiryQuery struct {
	// Keys are the cell's, and Skip are some of them to leave for later.
	Keys span.Span
	Skip span.Set
	// From is at or below every deadline. Below it lie the deletes of earlier rows, which are slow to pass.
	From, Now hlc.Timestamp
	// Limit bounds the rows that are dealt with.
	Limit int
}

// Expired is the answer to an ExpiryQuery.
type Expired struct {
	Keys [][]byte
	// First is the lowest deadline that there was, and Next the lowest that the query has not come to. Either is hlc.Max for none.
	First, Next hlc.Timestamp
	// Stale deletes the rows that stand for no newest version. A split or a rewind leaves those.
	Stale *pebble.Batch
}

// FindExpired goes through the deadlines in order.
func FindExpired(r pebble.Reader, q ExpiryQuery) (Expired, error) {
	found := Expired{First: hlc.Max, Next: hlc.Max, Stale: new(pebble.Batch)}
	rows := &pebble.IterOptions{LowerBound: expiriesFrom(q.From), UpperBound: []byte{expirySpace + 1}}
	err := Iterate(r, rows, func(it *pebble.Iterator) error {
		return ReadVersions(r, func(versions *Versions) error { return found.fill(it, versions, q) })
	})
	return found, err
}

func (e *Expired) fill(it *pebble.Iterator, versions *Versions, q ExpiryQuery) error {
	for ok := it.First(); ok; ok = it.Next() {
		item, err := cutExpiryKey(it.Key())
		if err != nil {
			return err
		}
		e.First = min(e.First, item.Expires)
		if item.Expires > q.Now || len(e.Keys)+int(e.Stale.Count()) == q.Limit {
			e.Next = item.Expires
			return nil
		}
		if _, skipped := q.Skip.Holding(item.Key); skipped {
			continue
		}
		newest, err := versions.Latest(item.Key)
		if newest.Revision == item.Revision && q.Keys.Contains(item.Key) {
			e.Keys = append(e.Keys, item.Key)
		} else {
			err = errors.Join(err, e.Stale.Delete(it.Key(), nil))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func cutExpiryKey(stored []byte) (kv.Item, error) {
	if len(stored) <= 1+2*revisionSize {
		return kv.Item{}, errMalformedKey
	}
	head := kv.Head{
		Expires:  hlc.Timestamp(binary.BigEndian.Uint64(stored[1:])),
		Revision: hlc.Timestamp(binary.BigEndian.Uint64(stored[1+revisionSize:])),
	}
	return kv.Item{Key: bytes.Clone(stored[1+2*revisionSize:]), Head: head}, nil
}

// restoreExpiry gives back its row to the version that a key has as of a revision, if that has a deadline.
func restoreExpiry(batch *pebble.Batch, points *pebble.Iterator, key []byte, at hlc.Timestamp) error {
	item, err := seek(points, key, at, headOnly)
	if err != nil || item.Expires == 0 {
		return err
	}
	return batch.Set(expiryKey(key, item.Head), nil, nil)
}
