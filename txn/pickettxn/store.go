// Package pickettxn lets a Picket database hold a decision log, or be a participant:
//
//	log := txn.ReplicatedLog(pickettxn.Store(db), "orders", hostname)
//	stock := kv.New("stock", pickettxn.Store(db))
package pickettxn

import (
	"bytes"
	"context"
	"errors"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/txn"
)

// Store returns db, opened or dialled, as a store. A stage's batch is one value, so it is limited to picket.MaxValueSize.
func Store(db *picket.DB) txn.Store { return store{db} }

type store struct{ db *picket.DB }

// get returns nil only for a key with no value.
func get(tx *picket.Tx, key string) ([]byte, error) {
	value, err := tx.Get([]byte(key))
	if errors.Is(err, picket.ErrNotFound) {
		return nil, nil
	}
	return append([]byte{}, value...), err
}

func (s store) Get(ctx context.Context, keys ...string) ([][]byte, error) {
	values := make([][]byte, len(keys))
	return values, s.db.View(ctx, func(tx *picket.Tx) (err error) {
		for i, key := range keys {
			if values[i], err = get(tx, key); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s store) List(ctx context.Context, start, end string, limit int) (pairs []txn.Pair, err error) {
	err = s.db.View(ctx, func(tx *picket.Tx) error {
		for item, err := range tx.Scan(picket.Range{Start: []byte(start), End: []byte(end)}) {
			if err != nil || len(pairs) == limit {
				return err
			}
			pairs = append(pairs, txn.Pair{Key: string(item.Key), Value: append([]byte{}, item.Value...)})
		}
		return nil
	})
	return pairs, err
}

var errUnexpected = errors.New("a key is not as expected")

func (s store) Swap(ctx context.Context, expect, write []txn.Pair) (bool, error) {
	err := s.db.Update(ctx, func(tx *picket.Tx) error {
		for _, pair := range expect {
			if value, err := get(tx, pair.Key); err != nil {
				return err
			} else if (value == nil) != (pair.Value == nil) || !bytes.Equal(value, pair.Value) {
				return errUnexpected
			}
		}
		for _, pair := range write {
			if err := put(tx, pair); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, errUnexpected) {
		return false, nil
	}
	return err == nil, err
}

func put(tx *picket.Tx, pair txn.Pair) error {
	if pair.Value == nil {
		return tx.Delete([]byte(pair.Key))
	}
	return tx.Put([]byte(pair.Key), pair.Value)
}
