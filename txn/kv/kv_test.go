package kv_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/kvtest"
	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/kv"
	"github.com/picketdb/picket/txn/pickettxn"
	"github.com/picketdb/picket/txn/txntest"
)

func openStore(t *testing.T, url string) (*picket.DB, txn.Store) {
	db, err := picket.Open(t.Context(), url, picket.WithCacheDir(t.TempDir()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db, pickettxn.Store(db)
}

func TestConformanceOnPicket(t *testing.T) {
	dir := t.TempDir()
	db, store := openStore(t, dir)
	txntest.Run(t, kvtest.Subject(store, func() txn.Store {
		require.NoError(t, db.Close())
		db, store = openStore(t, dir)
		return store
	}))
}

// twoStores returns a domain over two databases, with its log in the first.
func twoStores(t *testing.T) (d *txn.Domain, stores [2]txn.Store, participants [2]*kv.Participant) {
	for i := range stores {
		_, stores[i] = openStore(t, "mem://")
		participants[i] = kv.New(strconv.Itoa(i), stores[i])
	}
	d, err := txn.Open(t.Context(), txn.ReplicatedLog(stores[0], "shop", "one"), []txn.Participant{participants[0], participants[1]})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d, stores, participants
}

func TestContendedUpdatesLoseNothingAndLeaveNoLock(t *testing.T) {
	d, stores, participants := twoStores(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 5 {
				assert.NoError(t, d.Update(t.Context(), func(tx *txn.Tx) error {
					add := func(ctx context.Context, tx *kv.Tx) error { return kvtest.Add(ctx, tx, "n", 1) }
					return errors.Join(txn.Stage(tx, participants[0], add), txn.Stage(tx, participants[1], add))
				}))
			}
		})
	}
	group.Wait()
	first, err := kvtest.Read(t.Context(), stores[0], "n")
	require.NoError(t, err)
	require.Equal(t, 20, first)
	second, err := stores[1].List(t.Context(), "\x00", "\xff", 10)
	require.NoError(t, err)
	require.Equal(t, []txn.Pair{{Key: "_txn/identity", Value: second[0].Value}, {Key: "n", Value: []byte("20")}}, second)
}

func TestAKeyThatWasReadIsCheckedAndLocked(t *testing.T) {
	_, store := openStore(t, "mem://")
	p := kv.New("p", store)
	var read, write kv.Batch
	read.ExpectMissing("k")
	write.Put("k", nil)
	require.NoError(t, p.Stage(t.Context(), txn.ID{Minted: 1}, read.Apply))
	require.ErrorIs(t, p.Stage(t.Context(), txn.ID{Minted: 2}, write.Apply), txn.ErrConflict)
	require.NoError(t, p.Confirm(t.Context(), txn.ID{Minted: 1}))

	require.ErrorIs(t, p.Stage(t.Context(), txn.ID{Minted: 3}, func(ctx context.Context, tx *kv.Tx) error {
		other := txn.ID{Minted: 4}
		return errors.Join(read.Apply(ctx, tx), p.Stage(ctx, other, write.Apply), p.Confirm(ctx, other))
	}), txn.ErrConflict)
	require.ErrorIs(t, p.Stage(t.Context(), txn.ID{Minted: 5}, read.Apply), kv.ErrUnexpected, "an empty value is a value")
}

func TestARefusedKeyFailsTheStageEvenIfTheErrorIsDropped(t *testing.T) {
	d, _, participants := twoStores(t)
	for key, want := range map[string]string{"": "must not be empty", "_txn/lock/k": "is refused", string(make([]byte, picket.MaxKeySize)): "limit"} {
		err := d.Update(t.Context(), func(tx *txn.Tx) error {
			return txn.Stage(tx, participants[1], func(_ context.Context, tx *kv.Tx) error { _ = tx.Delete(key); return nil })
		})
		require.ErrorIs(t, err, txn.ErrRolledBack)
		require.ErrorContains(t, err, want)
	}
}

func TestABatchHasOneEncoding(t *testing.T) {
	var a, b, decoded kv.Batch
	a.Put("x", nil)
	a.Delete("y")
	a.Expect("x", []byte("1"))
	b.Expect("x", []byte("1"))
	b.Put("y", []byte("overwritten"))
	b.Delete("y")
	b.Put("x", []byte{})
	first, err := a.MarshalBinary()
	require.NoError(t, err)
	second, err := b.MarshalBinary()
	require.NoError(t, err)
	require.Equal(t, first, second)

	require.NoError(t, decoded.UnmarshalBinary(first))
	require.Equal(t, a, decoded)
	for cut := range first {
		require.Error(t, decoded.UnmarshalBinary(first[:cut]))
	}
}
