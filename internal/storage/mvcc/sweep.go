package mvcc

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// sweepBytes bounds the batch of one Sweep.
const sweepBytes = 1 << 20

func indexThrough(horizon hlc.Timestamp) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: []byte{indexSpace}, UpperBound: indexKey(horizon+1, nil)}
}

// Unswept reports whether a Sweep to horizon would find anything.
func Unswept(r pebble.Reader, horizon hlc.Timestamp) (found bool, err error) {
	err = Iterate(r, indexThrough(horizon), func(it *pebble.Iterator) error {
		found = it.First()
		return nil
	})
	return found, err
}

// Sweep removes some of the versions that no snapshot at or above horizon can see,
// and reports whether there are more. It goes in revision order, so a delete's own
// version goes no sooner than all that it hides.
func Sweep(db *pebble.DB, keys span.Span, horizon hlc.Timestamp) (more bool, err error) {
	waste, err := Waste(db)
	if err != nil {
		return false, err
	}
	var batch pebble.Batch
	err = Iterate(db, indexThrough(horizon), func(it *pebble.Iterator) error {
		for more = it.First(); more && batch.Len() < sweepBytes; more = it.Next() {
			freed, err := sweepEntry(&batch, keys, it.Key(), it.Value())
			if err != nil {
				return err
			}
			waste += freed
		}
		return nil
	})
	if err != nil || batch.Empty() {
		return false, err
	}
	var total codec.Encoder
	total.Int(waste)
	if err := batch.Set([]byte(wasteKey), total, nil); err != nil {
		return false, err
	}
	return more, db.Apply(&batch, pebble.NoSync)
}

func sweepEntry(batch *pebble.Batch, keys span.Span, stored, entry []byte) (freed int64, err error) {
	revision, key, err := cutIndexKey(stored)
	if err != nil {
		return 0, err
	}
	d := codec.NewDecoder(entry)
	deleted, prior, priorSize := d.Int() == 0, hlc.Timestamp(d.Int()), d.Int()
	if err := d.Finish(); err != nil {
		return 0, err
	}
	before := batch.Len()
	err = batch.Delete(stored, nil)
	if !keys.Contains(key) {
		return int64(batch.Len() - before), err // the index is inherited whole
	}
	if prior != 0 {
		err = errors.Join(err, deleteVersion(batch, key, prior, priorSize))
	}
	if deleted {
		err = errors.Join(err, deleteVersion(batch, key, revision, 0))
	}
	return priorSize + int64(batch.Len()-before), err
}

// Waste returns about how many bytes Compact would free.
func Waste(r pebble.Reader) (int64, error) {
	stored, closer, err := r.Get([]byte(wasteKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	d := codec.NewDecoder(stored)
	return d.Int(), errors.Join(d.Finish(), closer.Close())
}

// Compact gives back the space of swept versions. Pebble would not by itself in a cell that is idle.
func Compact(ctx context.Context, db *pebble.DB) error {
	if err := db.Compact(ctx, []byte{0}, []byte{0xff}, true); err != nil {
		return err
	}
	return db.Delete([]byte(wasteKey), pebble.NoSync)
}
