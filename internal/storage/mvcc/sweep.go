package mvcc

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// sweepBytes bounds one batch of deletes. A larger one would make a small memtable grow.
const sweepBytes = 16 << 10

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

// Sweep removes the versions that no snapshot at or above horizon can see, in batches that it gives to apply. It goes in
// revision order, so a delete's own version goes no sooner than all that it hides, and it may be stopped after any batch.
func Sweep(r pebble.Reader, keys span.Span, horizon hlc.Timestamp, apply func(*pebble.Batch) error) error {
	waste, err := Waste(r)
	// Each batch starts where the last has ended. From the start of the index, it would pass all the deletes so far.
	for rest := indexThrough(horizon); rest.LowerBound != nil && err == nil; {
		var batch pebble.Batch
		err = Iterate(r, rest, func(it *pebble.Iterator) error {
			freed, next, err := sweepSome(&batch, keys, it)
			waste += freed
			rest = &pebble.IterOptions{LowerBound: next, UpperBound: rest.UpperBound}
			return err
		})
		if err != nil || batch.Empty() {
			return err
		}
		var total codec.Encoder
		total.Int(waste)
		err = batch.Set([]byte(wasteKey), total, nil)
		if err == nil {
			err = apply(&batch)
		}
	}
	return err
}

// sweepSome fills one batch, and returns the entry of the index that comes next, if any does.
func sweepSome(batch *pebble.Batch, keys span.Span, it *pebble.Iterator) (freed int64, next []byte, err error) {
	for ok := it.First(); ok; ok = it.Next() {
		if batch.Len() >= sweepBytes {
			return freed, bytes.Clone(it.Key()), nil
		}
		n, err := sweepEntry(batch, keys, it.Key(), it.Value())
		if err != nil {
			return 0, nil, err
		}
		freed += n
	}
	return freed, nil, nil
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
