package pickettxn

import (
	"bytes"
	"context"
	"errors"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/txn"
)

// Store returns db as a store. A stage's batch is one value, so it is limited to picket.MaxValueSize.
func Store(db *picket.DB) txn.Store { return store{db} }

type store struct{ db *picket.DB }

func (s store) Get(ctx context.Context, keys ...string) (values [][]byte, err error) {
	err = s.db.View(ctx, func(tx *picket.Tx) error {
		values, err = get(tx, keys)
		return err
	})
	return values, err
}

// get gives nil only for a key with no value.
func get(tx *picket.Tx, keys []string) ([][]byte, error) {
	raw := make([][]byte, len(keys))
	for i, key := range keys {
		raw[i] = []byte(key)
	}
	items, err := tx.GetMany(raw...)
	values := make([][]byte, len(items))
	for i, item := range items {
		values[i] = item.Value
	}
	return values, err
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
	keys := make([]string, len(expect))
	for i, pair := range expect {
		keys[i] = pair.Key
	}
	err := s.db.Update(ctx, func(tx *picket.Tx) error {
		values, err := get(tx, keys)
		if err != nil {
			return err
		}
		for i, pair := range expect {
			if (values[i] == nil) != (pair.Value == nil) || !bytes.Equal(values[i], pair.Value) {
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
