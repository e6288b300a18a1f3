package test

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

// The embedded stores that Picket is measured against. Each syncs every write that is counted.

type badgerStore struct{ db *badger.DB }

func openBadger(b *testing.B) badgerStore {
	db, err := badger.Open(badger.DefaultOptions(b.TempDir()).WithSyncWrites(true).WithLogger(nil))
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, db.Close()) })
	return badgerStore{db}
}

func (s badgerStore) Put(_ context.Context, key, value []byte) error {
	return s.db.Update(func(tx *badger.Txn) error { return tx.Set(key, value) })
}

func (badgerStore) Get(context.Context, []byte) error { return errors.ErrUnsupported }

func (s badgerStore) Update(ctx context.Context, change func([]byte) []byte, keys ...[]byte) (err error) {
	for err = badger.ErrConflict; errors.Is(err, badger.ErrConflict) && ctx.Err() == nil; {
		err = s.db.Update(func(tx *badger.Txn) (err error) {
			for i := 0; i < len(keys) && err == nil; i++ {
				var item *badger.Item
				if item, err = tx.Get(keys[i]); err == nil {
					err = item.Value(func(old []byte) error { return tx.Set(keys[i], change(old)) })
				}
			}
			return err
		})
	}
	return err
}

// boltStore commits by Batch, which is how concurrent writers share a sync.
type boltStore struct{ db *bbolt.DB }

var boltBucket = []byte("b")

func openBolt(b *testing.B, writers int) boltStore {
	db, err := bbolt.Open(filepath.Join(b.TempDir(), "bolt"), 0o600, nil)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, db.Close()) })
	db.MaxBatchSize = writers // or each batch would wait out its delay
	require.NoError(b, db.Update(func(tx *bbolt.Tx) error { _, err := tx.CreateBucket(boltBucket); return err }))
	return boltStore{db}
}

func (s boltStore) Put(_ context.Context, key, value []byte) error {
	return s.db.Batch(func(tx *bbolt.Tx) error { return tx.Bucket(boltBucket).Put(key, value) })
}

func (boltStore) Get(context.Context, []byte) error { return errors.ErrUnsupported }

func (s boltStore) Update(_ context.Context, change func([]byte) []byte, keys ...[]byte) error {
	return s.db.Batch(func(tx *bbolt.Tx) (err error) {
		for i, bucket := 0, tx.Bucket(boltBucket); i < len(keys) && err == nil; i++ {
			err = bucket.Put(keys[i], change(bucket.Get(keys[i])))
		}
		return err
	})
}

type pebbleStore struct{ db *pebble.DB }

// openPebble gives it as much cache as Picket has, and the same filters.
func openPebble(b *testing.B) pebbleStore {
	options := &pebble.Options{CacheSize: 64 << 20}
	for i := range options.Levels {
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	db, err := pebble.Open(b.TempDir(), options)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, db.Close()) })
	return pebbleStore{db}
}

func (s pebbleStore) Put(_ context.Context, key, value []byte) error {
	return s.db.Set(key, value, pebble.Sync)
}

// Get copies the value, as Picket does.
func (s pebbleStore) Get(_ context.Context, key []byte) error {
	value, closer, err := s.db.Get(key)
	if err != nil {
		return err
	}
	if len(bytes.Clone(value)) == 0 {
		err = errors.New("the value is empty")
	}
	return errors.Join(err, closer.Close())
}

func (pebbleStore) Update(context.Context, func([]byte) []byte, ...[]byte) error {
	return errors.ErrUnsupported
}
