package test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/kvtest"
	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/etcdtxn"
	"github.com/picketdb/picket/txn/kv"
	"github.com/picketdb/picket/txn/pgtxn"
	"github.com/picketdb/picket/txn/pickettxn"
	"github.com/picketdb/picket/txn/txntest"
)

var errFault = errors.New("a fault")

func openDomain(tb testing.TB, log txn.Log, participants ...txn.Participant) *txn.Domain {
	d, err := txn.Open(tb.Context(), log, participants)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, d.Close()) })
	return d
}

func openPicket(t *testing.T, store string) *picket.DB {
	db, err := picket.Open(t.Context(), store, picket.WithCacheDir(t.TempDir()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func recordLog(tb testing.TB) txn.Log { return txn.RecordLog(filepath.Join(tb.TempDir(), "log")) }

// A register is a participant that holds one number, and notes what it is told.
type register[H any] struct {
	txn.Resource[H]
	// set returns work that sets the number, and fails if it is negative.
	set  func(n int) func(context.Context, H) error
	read func() int

	mu   sync.Mutex
	told []string
}

func (r *register[H]) note(what string, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.told = append(r.told, what)
	return err
}

func (r *register[H]) Confirm(ctx context.Context, id txn.ID) error {
	return r.note("confirm", r.Resource.Confirm(ctx, id))
}

func (r *register[H]) Abort(ctx context.Context, id txn.ID) error {
	return r.note("abort", r.Resource.Abort(ctx, id))
}

// trace runs the one script, which is the same code on every tier.
func trace[H any](t *testing.T, log txn.Log, a, b *register[H]) (lines []string) {
	d := openDomain(t, log, a, b)
	for _, values := range [][2]int{{1, 10}, {2, -1}, {3, 30}} {
		tx, err := d.Begin(t.Context())
		require.NoError(t, err)
		require.NoError(t, errors.Join(txn.Stage(tx, a, a.set(values[0])), txn.Stage(tx, b, b.set(values[1]))))
		verdict := "committed"
		if err := tx.Commit(); err != nil {
			verdict, _, _ = strings.Cut(err.Error(), `: participant "b"`)
		}
		lines = append(lines, fmt.Sprintf("%s; a %v %d; b %v %d", verdict, a.told, a.read(), b.told, b.read()))
		outcome, err := d.Resolve(t.Context(), tx.ID())
		require.NoError(t, err)
		lines = append(lines, "the log says "+string(outcome))
		a.told, b.told = nil, nil
	}
	doubts, err := d.InDoubt(t.Context())
	require.NoError(t, err)
	require.Empty(t, doubts)
	return lines
}

func inProcessRegister(name string) *register[*txn.Effects] {
	var value int
	return &register[*txn.Effects]{Resource: txn.InProcess(name), read: func() int { return value },
		set: func(n int) func(context.Context, *txn.Effects) error {
			return func(_ context.Context, e *txn.Effects) error {
				if e.OnConfirm(func(context.Context) error { value = n; return nil }); n < 0 {
					return errFault
				}
				return nil
			}
		}}
}

func postgresRegister(t *testing.T, name string) *register[pgx.Tx] {
	p := startPostgres(t)
	p.exec("CREATE TABLE register (n int CHECK (n >= 0)); INSERT INTO register VALUES (0)")
	return &register[pgx.Tx]{Resource: pgtxn.New(name, p.pool), read: func() int { return p.number("SELECT n FROM register") },
		set: func(n int) func(context.Context, pgx.Tx) error { return execute("UPDATE register SET n = $1", n) }}
}

func storeRegister(t *testing.T, name string, store txn.Store) *register[*kv.Tx] {
	return &register[*kv.Tx]{
		Resource: kv.New(name, store),
		read: func() int {
			n, err := kvtest.Read(t.Context(), store, t.Name())
			require.NoError(t, err)
			return n
		},
		set: func(n int) func(context.Context, *kv.Tx) error {
			var batch kv.Batch
			batch.Put(t.Name(), []byte(strconv.Itoa(n)))
			if n < 0 {
				batch.ExpectMissing(t.Name())
			}
			return batch.Apply
		},
	}
}

func TestEveryTierGivesTheSameTrace(t *testing.T) {
	want := []string{
		"committed; a [confirm] 1; b [confirm] 10", "the log says committed",
		"transaction rolled back; a [abort] 1; b [abort] 10", "the log says rolled back",
		"committed; a [confirm] 3; b [confirm] 30", "the log says committed",
	}
	t.Run("memory", func(t *testing.T) {
		require.Equal(t, want, trace(t, txn.MemoryLog("shop", txn.DropTail), inProcessRegister("a"), inProcessRegister("b")))
	})
	t.Run("record", func(t *testing.T) {
		require.Equal(t, want, trace(t, recordLog(t), postgresRegister(t, "a"), postgresRegister(t, "b")))
	})
	t.Run("replicated", func(t *testing.T) {
		startMinIO(t)
		onMinIO, onEtcd := pickettxn.Store(openPicket(t, s3Store)), etcdtxn.Store(startEtcdCluster(t, 3).client())
		for name, store := range map[string]txn.Store{"Picket": onMinIO, "etcd": onEtcd} {
			t.Run(name, func(t *testing.T) {
				log := txn.ReplicatedLog(store, "shop", "one")
				require.Equal(t, want, trace(t, log, storeRegister(t, "a", onMinIO), storeRegister(t, "b", onEtcd)))
			})
		}
	})
}

// A heldStore runs a function before its next swap.
type heldStore struct {
	txn.Store
	before func()
}

func (s *heldStore) Swap(ctx context.Context, expect, write []txn.Pair) (bool, error) {
	if before := s.before; before != nil {
		s.before = nil
		before()
	}
	return s.Store.Swap(ctx, expect, write)
}

func TestEtcdAsLogAndParticipant(t *testing.T) {
	c := startEtcdCluster(t, 3)
	store := etcdtxn.Store(c.client())
	restart := func() txn.Store {
		for _, m := range c {
			kill(m.process)
		}
		for _, m := range c {
			m.start()
		}
		c.awaitHealth()
		return etcdtxn.Store(c.client())
	}
	t.Run("a stage that could not be confirmed is refused", func(t *testing.T) {
		p := kv.New("p", store)
		d := openDomain(t, txn.ReplicatedLog(store, "sizes", "one"), p)
		for keys, want := range map[int]error{63: nil, 64: txn.ErrRolledBack} {
			var batch kv.Batch
			for i := range keys {
				batch.Put(fmt.Sprint("k", i), nil)
			}
			require.ErrorIs(t, d.Update(t.Context(), func(tx *txn.Tx) error { return txn.Stage(tx, p, batch.Apply) }), want)
		}
	})
	t.Run("a value that is read and written counts three times", func(t *testing.T) {
		p := kv.New("p", store)
		d := openDomain(t, txn.ReplicatedLog(store, "bytes", "one"), p)
		for kib, want := range map[int]error{500: nil, 520: txn.ErrRolledBack} {
			var batch kv.Batch
			key, value := fmt.Sprint("large", kib), make([]byte, kib<<10)
			apply := func(tx *txn.Tx) error { return txn.Stage(tx, p, batch.Apply) }
			batch.Put(key, value)
			require.NoError(t, d.Update(t.Context(), apply))
			batch.Expect(key, value)
			require.ErrorIs(t, d.Update(t.Context(), apply), want)
		}
	})
	t.Run("a zombie is refused, and again after etcd replays its log", func(t *testing.T) {
		held, p := &heldStore{Store: store}, storeRegister(t, "p", store)
		tx, err := openDomain(t, txn.ReplicatedLog(held, "shop", "one"), p).Begin(t.Context())
		require.NoError(t, err)
		held.before = func() { require.NoError(t, openDomain(t, txn.ReplicatedLog(store, "shop", "one"), p).Close()) }
		require.NoError(t, txn.Stage(tx, p, p.set(1)))
		require.ErrorIs(t, tx.Commit(), txn.ErrFenced)

		store = restart()
		p = storeRegister(t, "p", store)
		outcome, err := openDomain(t, txn.ReplicatedLog(store, "shop", "two"), p).Resolve(t.Context(), tx.ID())
		require.NoError(t, err)
		require.Equal(t, txn.RolledBack, outcome)
		require.Zero(t, p.read())
	})
	t.Run("conformance", func(t *testing.T) { txntest.Run(t, kvtest.Subject(store, restart)) })
}
