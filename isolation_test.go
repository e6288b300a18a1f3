package picket_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

func requireConflict(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, picket.ErrConflict)
	require.ErrorIs(t, err, picket.ErrRolledBack)
}

func TestNoLostUpdate(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		for _, options := range [][]picket.TxOption{nil, {picket.SnapshotIsolation()}} {
			put(t, db, rig.Data{"a": "0", "z": "0"})
			first, second := begin(t, db, options...), begin(t, db, options...)
			require.NoError(t, errors.Join(add(first, "z", 1), add(second, "a", 10), add(second, "z", 10)))
			require.NoError(t, first.Commit())
			requireConflict(t, second.Commit())
			require.Equal(t, rig.Data{"a": "0", "z": "1"}, read(t, db))
		}
	})
}

// skew has two transactions each read the key that the other writes. It returns the second's verdict.
func skew(t *testing.T, db *picket.DB, options ...picket.TxOption) error {
	put(t, db, rig.Data{"a": "on call", "z": "on call"})
	first, second := begin(t, db, options...), begin(t, db, options...)
	for tx, keys := range map[*picket.Tx][2]string{first: {"a", "z"}, second: {"z", "a"}} {
		_, err := tx.Get([]byte(keys[0]))
		require.NoError(t, errors.Join(err, tx.Delete([]byte(keys[1]))))
	}
	require.NoError(t, first.Commit())
	return second.Commit()
}

func TestNoWriteSkewUnlessSnapshotIsolationIsAskedFor(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		requireConflict(t, skew(t, db))
		require.Equal(t, rig.Data{"a": "on call"}, read(t, db))
		require.NoError(t, skew(t, db, picket.SnapshotIsolation()))
		require.Empty(t, read(t, db))
	})
}

func TestNoPhantoms(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		for _, test := range []struct {
			reverse  bool
			stopAt   string
			inserted string
			conflict bool
		}{
			{inserted: "p", conflict: true}, {inserted: "y"}, {inserted: "b", conflict: true},
			{stopAt: "m", inserted: "l", conflict: true}, {stopAt: "m", inserted: "m\x00"},
			{reverse: true, stopAt: "m", inserted: "m\x00", conflict: true}, {reverse: true, stopAt: "m", inserted: "l"},
		} {
			require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) error { return tx.DeleteRange(picket.Range{}) }))
			put(t, db, rig.Data{"c": "", "m": "", "x": ""})

			tx, r := begin(t, db), picket.Range{Start: []byte("b"), End: []byte("y")}
			items := tx.Scan(r)
			if test.reverse {
				items = tx.ScanReverse(r)
			}
			for item, err := range items {
				require.NoError(t, err)
				if string(item.Key) == test.stopAt {
					break
				}
			}
			require.NoError(t, tx.Put([]byte("a"), []byte("the count")))
			put(t, db, rig.Data{test.inserted: ""})
			if err := tx.Commit(); test.conflict {
				requireConflict(t, err)
			} else {
				require.NoError(t, err, "%+v", test)
			}
		}
	})
}

func TestAKeyThatWasAbsentIsARead(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		tx := begin(t, db)
		_, err := tx.Get([]byte("z"))
		require.ErrorIs(t, err, picket.ErrNotFound)
		require.NoError(t, tx.Put([]byte("a"), nil))
		put(t, db, rig.Data{"z": ""})
		requireConflict(t, tx.Commit())
	})
}

func requireTotal(t *testing.T, data rig.Data, want int) {
	total := 0
	for _, value := range data {
		n, err := strconv.Atoi(value)
		require.NoError(t, err)
		total += n
	}
	require.Equal(t, want, total)
}

// Every pair of tellers conflicts sooner or later, in either order of cells.
func TestContendedTransfersAllFinishAndEverySnapshotBalances(t *testing.T) {
	accounts := []string{"a", "b", "m", "n", "y", "z"}
	for seed := range uint64(4) {
		rig.Run(t, []string{"h", "q"}, func(w *rig.World) {
			p, opening := w.Process("writer"), rig.Data{}
			p.Config.CheckpointBytes = 4 << 10
			db := p.DB()
			for _, account := range accounts {
				opening[account] = "0"
			}
			put(w.T, db, opening)
			p.SetPlan(fault.Random(seed, 30*time.Millisecond, 0.02))

			var tellers errgroup.Group
			for teller := range uint64(12) {
				random := rand.New(rand.NewPCG(seed, teller))
				tellers.Go(func() (err error) {
					for i := 0; i < 15 && err == nil; i++ {
						order := random.Perm(len(accounts))
						err = db.Update(w.Ctx, func(tx *picket.Tx) error {
							return errors.Join(add(tx, accounts[order[0]], -2), add(tx, accounts[order[1]], 1), add(tx, accounts[order[2]], 1))
						})
					}
					return err
				})
			}
			r := w.Process("reader", picket.ReadOnly())
			reader, done := r.DB(), rig.Go(tellers.Wait)
			r.SetPlan(fault.Random(seed, 30*time.Millisecond, 0))
			for rig.Pending(done) {
				requireTotal(w.T, read(w.T, db), 0)
				requireTotal(w.T, read(w.T, reader), 0)
			}
			require.NoError(w.T, <-done)
			require.Equal(w.T, read(w.T, db), read(w.T, reader))
		})
	}
}

func TestASlowTransactionIsNotStarvedByQuickOnes(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		put(t, db, rig.Data{"a": "0", "z": "0"})
		var (
			quick errgroup.Group
			done  atomic.Bool
		)
		for _, key := range []string{"a", "z"} {
			quick.Go(func() (err error) {
				for err == nil && !done.Load() {
					time.Sleep(20 * time.Millisecond)
					err = db.Update(t.Context(), func(tx *picket.Tx) error { return add(tx, key, 1) })
				}
				return err
			})
		}
		attempts := 0
		err := db.Update(t.Context(), func(tx *picket.Tx) error {
			attempts++
			if attempts > 8 {
				return fmt.Errorf("starved for %d attempts", attempts)
			}
			defer time.Sleep(300 * time.Millisecond)
			return errors.Join(add(tx, "a", 1), add(tx, "z", 1))
		})
		done.Store(true)
		require.NoError(t, errors.Join(err, quick.Wait()))
		require.Greater(t, attempts, 1)
	})
}

func TestAWriterIsNotStarvedByReadLocksThatOverlap(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		p := w.Process("writer")
		db := p.DB()
		put(w.T, db, rig.Data{"z": "0"})
		p.SetPlan(fault.Latency(20 * time.Millisecond))
		ctx, stop := context.WithTimeout(w.Ctx, 5*time.Second)
		defer stop()
		var readers sync.WaitGroup
		for i := range 3 {
			time.Sleep(15 * time.Millisecond)
			readers.Go(func() {
				for ctx.Err() == nil {
					_ = db.Update(ctx, func(tx *picket.Tx) error { // it fails only once it is stopped
						value, err := tx.Get([]byte("z"))
						return errors.Join(err, tx.Put(fmt.Append(nil, "a", i), value))
					})
				}
			})
		}
		require.NoError(w.T, rig.Put(ctx, db, rig.Data{"z": "1"}))
		require.NoError(w.T, ctx.Err())
		stop()
		readers.Wait()
	})
}

func TestAConflictIsNotMissedBecauseItWasSwept(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		db := w.Process("writer", picket.WithRetention(time.Second)).DB()
		put(w.T, db, rig.Data{"k": "0"})
		tx := begin(w.T, db)
		require.NoError(w.T, add(tx, "k", 1))
		require.NoError(w.T, db.Update(w.Ctx, func(tx *picket.Tx) error { return tx.Delete([]byte("k")) }))
		time.Sleep(time.Minute)
		require.ErrorIs(w.T, tx.Commit(), picket.ErrTooOld)
	})
}
