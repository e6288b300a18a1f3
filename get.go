package picket

import (
	"bytes"
	"cmp"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/kv"
)

// Get returns the value of key, or [ErrNotFound].
func (tx *Tx) Get(key []byte) ([]byte, error) {
	item, stored, err := tx.prepareRead(key)
	if stored != nil {
		err = tx.fetch(&item, stored)
	}
	if err == nil && item.Value == nil {
		err = ErrNotFound
	}
	return item.Value, err
}

// parallelReads is how many of its keys GetMany has in flight.
const parallelReads = 64

// GetMany reads several keys at once, and returns an item for each, in the same order. A key that has no
// value gets a nil Value, with the Revision of its delete if that is within the retention, and otherwise 0.
func (tx *Tx) GetMany(keys ...[]byte) ([]Item, error) {
	items := make([]Item, len(keys))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, key := range keys {
		item, stored, err := tx.prepareRead(key)
		if err != nil {
			return nil, cmp.Or(reads.Wait(), err)
		}
		items[i], items[i].Key = item, bytes.Clone(key)
		if stored != nil {
			reads.Go(func() error { return tx.fetch(&items[i], stored) })
		}
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return items, nil
}

// prepareRead returns the transaction's own write, or else the stored key to fetch.
func (tx *Tx) prepareRead(key []byte) (own Item, stored []byte, err error) {
	if err := cmp.Or(tx.usable(), kv.CheckKey(key)); err != nil {
		return own, nil, err
	}
	stored = tx.space.Stored(key)
	if write, ok := tx.buffer.Written(stored); ok {
		return Item{Value: bytes.Clone(write.Value)}, nil, nil
	}
	if tx.validates() {
		if err := tx.buffer.NoteKey(stored); err != nil {
			return own, nil, err
		}
	}
	return own, stored, nil
}

// fetch changes nothing in the transaction, so several may run at once.
func (tx *Tx) fetch(into *Item, stored []byte) error {
	item, err := tx.snapshot.Get(tx.ctx, stored)
	if err == nil {
		into.Value, into.Revision = valueOf(item), int64(item.Revision)
	}
	return err
}

// valueOf is nil only for a key that has no value.
func valueOf(item kv.Item) []byte {
	if !item.Live() {
		return nil
	}
	return present(item.Value)
}

func present(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
