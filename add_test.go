package picket_test

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

func update(t *testing.T, db *picket.DB, fn func(*picket.Tx) error) {
	t.Helper()
	require.NoError(t, db.Update(t.Context(), fn))
}

func TestAddsAndAppendsNeverConflict(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		var (
			group errgroup.Group
			runs  atomic.Int64
		)
		for i := range 20 {
			options := [][]picket.TxOption{nil, {picket.SnapshotIsolation()}}[i%2]
			group.Go(func() error {
				return db.Update(t.Context(), func(tx *picket.Tx) error {
					runs.Add(1)
					return errors.Join(tx.Add([]byte("a"), 2), tx.Add([]byte("z"), -1), tx.Append([]byte("m/"), nil))
				}, options...)
			})
		}
		require.NoError(t, group.Wait())
		data := read(t, db)
		require.Equal(t, []any{int64(20), "40", "-20", 22}, []any{runs.Load(), data["a"], data["z"], len(data)})
	})
}

func TestAnAddBuildsOnOneThatIsNotDurableYet(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		db := p.LoadedDB()
		p.SetPlan(fault.Latency(time.Second))
		var group errgroup.Group
		// Each has a new key too, so that the cell asks its LSM, which lacks the writes in flight.
		for _, key := range []string{"a", "b", "c"} {
			group.Go(func() error {
				return db.Update(w.Ctx, func(tx *picket.Tx) error { return errors.Join(tx.Add([]byte(key), 1), tx.Add([]byte("n"), 1)) })
			})
			time.Sleep(time.Millisecond)
		}
		require.NoError(w.T, group.Wait())
		require.Equal(w.T, rig.Data{"a": "1", "b": "1", "c": "1", "n": "3"}, read(w.T, db))
	})
}

func TestATransactionSeesItsOwnAdds(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		put(t, db, rig.Data{"got": "10", "scanned": "20", "many": "30", "deleted": "40", "replaced": "50"})
		want := rig.Data{"got": "13", "scanned": "21", "many": "31", "deleted": "1", "replaced": "text", "put": "8", "new": "1"}
		update(t, db, func(tx *picket.Tx) error {
			require.NoError(t, errors.Join(tx.Delete([]byte("deleted")), tx.Put([]byte("put"), []byte("7")), tx.Add([]byte("got"), 2)))
			for key := range want {
				require.NoError(t, tx.Add([]byte(key), 1))
			}
			require.NoError(t, tx.Put([]byte("replaced"), []byte("text")))
			got, err := tx.Get([]byte("got"))
			require.NoError(t, err)
			many, err := tx.GetMany([]byte("many"), []byte("many"))
			require.NoError(t, err)
			require.Equal(t, []string{"13", "31", "31"}, []string{string(got), string(many[0].Value), string(many[1].Value)})
			all, err := rig.Contents(tx)
			require.Equal(t, want, all)
			return err
		})
		require.Equal(t, want, read(t, db))
	})
}

func TestAnAddThatIsReadConflictsLikeAnyRead(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		tx := begin(t, db)
		require.NoError(t, tx.Add([]byte("n"), 1))
		_, err := tx.Get([]byte("n"))
		require.NoError(t, err)
		update(t, db, func(tx *picket.Tx) error { return tx.Add([]byte("n"), 1) })
		require.ErrorIs(t, tx.Commit(), picket.ErrConflict)
	})
}

func TestAnAddWithNoSumIsRefusedAndNothingIsWritten(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		before := rig.Data{"a": "1", "text": "7 up", "empty": "", "top": fmt.Sprint(int64(math.MaxInt64)), "zero": fmt.Sprint(int64(math.MinInt64))}
		put(t, db, before)
		for _, c := range []struct {
			key     string
			amounts []int64
			want    error
			text    string
		}{
			{"text", []int64{1}, picket.ErrNotNumber, `add to "text": its value "7 up" is not a whole number of 64 bits`},
			{"empty", []int64{1}, picket.ErrNotNumber, `its value "" is not`},
			{"top", []int64{1}, picket.ErrOverflow, `add 1 to 9223372036854775807 in "top": the sum overflows 64 bits`},
			{"zero", []int64{-1}, picket.ErrOverflow, "overflows"},
			{"new", []int64{math.MaxInt64, 1}, picket.ErrOverflow, "overflows"},
		} {
			err := db.Update(t.Context(), func(tx *picket.Tx) error {
				for _, n := range c.amounts {
					_ = tx.Add([]byte(c.key), n) // the commit fails all the same
				}
				return errors.Join(tx.Add([]byte("a"), 1), tx.Add([]byte("b"), 1))
			})
			require.ErrorIs(t, err, c.want)
			require.ErrorIs(t, err, picket.ErrRolledBack)
			require.ErrorContains(t, err, c.text)
		}
		require.Equal(t, before, read(t, db))
	})
}

func TestAppendedKeysAreInTheOrderOfCommitsAndCalls(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		var want []string
		for i := range 3 {
			tx := begin(t, db)
			require.NoError(t, tx.Put([]byte("a"), make([]byte, 1000*(i%2)))) // so the appends are at home, or staged
			for j := range 20 {
				require.NoError(t, tx.Append([]byte("log/"), fmt.Append(nil, i, j)))
			}
			require.NoError(t, errors.Join(tx.Space("other").Append([]byte("log/"), []byte("apart")), tx.Commit()))
			for j := range 20 {
				want = append(want, fmt.Sprintf("log/%016d- %d %d", tx.Revision(), i, j))
			}
		}
		var got []string
		tx := begin(t, db)
		for item, err := range tx.Scan(picket.Prefix([]byte("log/"))) {
			require.NoError(t, err)
			require.Regexp(t, `^log/\d{16}-[0-9a-f]{12}$`, string(item.Key))
			got = append(got, fmt.Sprintf("%s %s", item.Key[:len(item.Key)-12], item.Value))
		}
		require.Equal(t, want, got)
		apart, err := rig.Contents(tx.Space("other"))
		require.NoError(t, err)
		require.Len(t, apart, 3)
		require.ErrorIs(t, tx.Append(make([]byte, picket.MaxKeySize-28), nil), picket.ErrTooLarge)
		require.NoError(t, tx.Rollback())
	})
}

func TestAnAppendConflictsWithAScanThatHasReachedTheEnd(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		tx := begin(t, db)
		_, err := rig.Contents(tx)
		require.NoError(t, errors.Join(err, tx.Put([]byte("count"), []byte("0"))))
		update(t, db, func(tx *picket.Tx) error { return tx.Append([]byte("log/"), nil) })
		require.ErrorIs(t, tx.Commit(), picket.ErrConflict)
	})
}

func TestAddsToOneKeyShareTheirPUTsThoughMoreIsWrittenInAnotherCell(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		p := w.Process("writer")
		db := p.DB()
		put(w.T, db, rig.Data{"count": "0", "order": ""})
		p.SetPlan(fault.Latency(20 * time.Millisecond))
		p.TakeCounts()
		var group errgroup.Group
		for i := range 100 {
			group.Go(func() error {
				return db.Update(w.Ctx, func(tx *picket.Tx) error {
					return errors.Join(tx.Add([]byte("count"), 1), tx.Put(fmt.Append(nil, "order/", i), make([]byte, 200)))
				})
			})
		}
		require.NoError(w.T, group.Wait())
		require.Less(w.T, p.TakeCounts().Requests[bucket.KindPut], 20)
		require.Equal(w.T, "100", w.Read()["count"])
	})
}
