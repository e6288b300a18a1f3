// Package kvtest has counters in a txn.Store, for the tests of each store.
package kvtest

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/kv"
	"github.com/picketdb/picket/txn/txntest"
)

func parse(value []byte) (int, error) {
	if value == nil {
		return 0, nil
	}
	return strconv.Atoi(string(value))
}

// Add adds n to the counter at key.
func Add(ctx context.Context, tx *kv.Tx, key string, n int) error {
	value, err := tx.Get(ctx, key)
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	old, err := parse(value)
	return errors.Join(err, tx.Put(key, strconv.AppendInt(nil, int64(old+n), 10)))
}

// Read returns the counter at key.
func Read(ctx context.Context, store txn.Store, key string) (int, error) {
	values, err := store.Get(ctx, key)
	if err != nil {
		return 0, err
	}
	return parse(values[0])
}

// Subject puts a participant on store under the conformance suite.
func Subject(store txn.Store, restart func() txn.Store) txntest.Subject[*kv.Tx] {
	return txntest.Subject[*kv.Tx]{
		Resource: kv.New("subject", store),
		Add:      Add,
		Read:     func(ctx context.Context, key string) (int, error) { return Read(ctx, store, key) },
		Restart: func(*testing.T) txn.Resource[*kv.Tx] {
			store = restart()
			return kv.New("subject", store)
		},
	}
}
