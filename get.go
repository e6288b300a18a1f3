package picket

import (
	"bytes"
	"cmp"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

// Get returns the value of key, or [ErrNotFound].
func (tx *Tx) Get(key []byte) ([]byte, error) {
	item, stored, err := tx.prepareRead(key)
	if stored != nil {
		item, err = tx.snapshot.Get(tx.ctx, stored)
	}
	if stored != nil && err == nil {
		item, err = tx.finishRead(stored, item)
	}
	if err == nil && !item.Live() {
		err = ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return present(item.Value), nil
}

// parallelReads is how many reads GetMany or ScanMany has in flight.
const parallelReads = 64

// GetMany reads several keys at once, and returns an item for each, in the same order. A key that has no
// value gets a nil Value, with the Revision of its delete if that is within the retention, and otherwise 0.
func (tx *Tx) GetMany(keys ...[]byte) ([]Item, error) {
	var err error
	found, stored := make([]kv.Item, len(keys)), make([][]byte, len(keys))
	var unknown []int
	for i, key := range keys {
		found[i], stored[i], err = tx.prepareRead(key)
		if err != nil {
			return nil, err
		}
		if stored[i] != nil {
			unknown = append(unknown, i)
		}
	}
	err = wait.Parallel(len(unknown), parallelReads, func(n int) (err error) {
		i := unknown[n]
		found[i], err = tx.snapshot.Get(tx.ctx, stored[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	items := make([]Item, len(keys))
	for i, item := range found {
		if stored[i] != nil {
			if item, err = tx.finishRead(stored[i], item); err != nil {
				return nil, err
			}
		}
		items[i] = Item{Key: bytes.Clone(keys[i]), Value: valueOf(item), Revision: int64(item.Revision)}
	}
	return items, nil
}

// prepareRead returns the transaction's own write, or else the stored key to fetch and give to finishRead.
func (tx *Tx) prepareRead(key []byte) (own kv.Item, stored []byte, err error) {
	if err := cmp.Or(tx.usable(), kv.CheckKey(key)); err != nil {
		return own, nil, err
	}
	stored = tx.space.Stored(key)
	if write, ok := tx.visible().Written(stored); ok && write.Add == nil {
		return ownItem(write), nil, nil
	}
	if err := tx.noteKey(stored); err != nil {
		return own, nil, err
	}
	return own, stored, nil
}

func (tx *Tx) noteKey(stored []byte) error {
	if !tx.validates() {
		return nil
	}
	return tx.buffer.NoteKey(stored)
}

// ownItem returns a write of the transaction's, with the revision 0 and a value that the caller may keep.
func ownItem(w kv.Write) kv.Item {
	item := w.Uncommitted(kv.Head{})
	item.Value, item.Revision = bytes.Clone(item.Value), 0
	return item
}

// finishRead returns what the transaction sees of an item of its snapshot. An Add of its own to that key becomes a put.
func (tx *Tx) finishRead(stored []byte, item kv.Item) (kv.Item, error) {
	if item.ExpiredAt(tx.present) {
		item = kv.Item{}
	}
	write, written := tx.visible().Written(stored)
	if written || tx.validates() {
		tx.commitBefore(item)
	}
	if !written {
		return item, nil
	}
	var err error
	if write.Add != nil {
		write, err = write.AddedTo(item, tx.present)
	}
	if err == nil {
		err = tx.visible().Write(write)
	}
	return ownItem(write), tx.fail(err)
}

// commitBefore has the commit come before the deadline of an item that it rests on, if that has one.
func (tx *Tx) commitBefore(item kv.Item) {
	if item.Expires != 0 {
		tx.deadline = min(cmp.Or(tx.deadline, hlc.Max), item.Expires)
	}
}

// settleAdds turns each Add in a query's span into a put, so that a scan can show it.
func (tx *Tx) settleAdds(q kv.Query) error {
	for _, w := range tx.visible().AddsIn(q) {
		if err := tx.noteKey(w.Key); err != nil {
			return err
		}
		item, err := tx.snapshot.Get(tx.ctx, w.Key)
		if err == nil {
			_, err = tx.finishRead(w.Key, item)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
