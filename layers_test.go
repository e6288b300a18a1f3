package picket_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/clone"
)

// commit returns the revision of what fn writes.
func commit(t *testing.T, db *picket.DB, fn func(*picket.Tx)) int64 {
	t.Helper()
	tx := begin(t, db)
	fn(tx)
	require.NoError(t, tx.Commit())
	return tx.Revision()
}

func TestItemsTellAnEmptyValueFromADeleteAndFromNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		put(t, db, rig.Data{"m": "v"})
		at := commit(t, db, func(tx *picket.Tx) {
			require.NoError(t, tx.Put([]byte("z"), nil))
			require.NoError(t, tx.Delete([]byte("m")))
		})
		tx := begin(t, db)
		require.NoError(t, tx.Put([]byte("own"), []byte("v")))
		items, err := tx.GetMany([]byte("z"), []byte("m"), []byte("a"), []byte("own"))
		require.NoError(t, err)
		require.Equal(t, []picket.Item{
			{Key: []byte("z"), Value: []byte{}, Revision: at},
			{Key: []byte("m"), Revision: at},
			{Key: []byte("a")},
			{Key: []byte("own"), Value: []byte("v")},
		}, items)
		_, err = tx.GetMany([]byte("a"), nil)
		require.ErrorIs(t, err, picket.ErrEmptyKey)

		put(t, db, rig.Data{"a": "v"})
		require.ErrorIs(t, tx.Commit(), picket.ErrConflict)
	})
}

func history(t *testing.T, tx *picket.Tx, r picket.Range, after int64) (commits []picket.Commit) {
	t.Helper()
	for c, err := range tx.History(r, after) {
		require.NoError(t, err)
		commits = append(commits, c)
	}
	return commits
}

func TestHistoryHasWholeCommitsUpToTheSnapshot(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		a, z := []byte("a"), []byte("z")
		first := commit(t, db, func(tx *picket.Tx) { require.NoError(t, tx.Put(a, z)) })
		second := commit(t, db, func(tx *picket.Tx) {
			require.NoError(t, tx.Put(z, nil))
			require.NoError(t, tx.Delete(a))
		})
		tx := begin(t, db)
		put(t, db, rig.Data{"m": "later"})
		require.Equal(t, []picket.Commit{{second, []picket.Change{{Key: a, Deleted: true}, {Key: z, Value: []byte{}}}}}, history(t, tx, picket.Range{}, first))
		require.Equal(t, []picket.Commit{{first, []picket.Change{{Key: a, Value: z}}}, {second, []picket.Change{{Key: a, Deleted: true}}}}, history(t, tx, picket.Prefix(a), first-1))
		require.Empty(t, history(t, tx, picket.Range{}, second))
		require.NoError(t, tx.Put(a, a))
		require.NoError(t, tx.Commit())
	})
}

func TestAReaderHasHistoryAcrossCellsUntilTheRetention(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		t, db := w.T, w.Process("writer", picket.WithRetention(time.Minute)).DB()
		before := commit(t, db, func(*picket.Tx) {})
		put(t, db, rig.Data{"a": "1", "z": "1"})
		put(t, db, rig.Data{"a": "2", "z": "2"})
		tx := begin(t, w.Process("reader", picket.ReadOnly()).DB())
		commits := history(t, tx, picket.Range{}, before)
		require.NoError(t, tx.Rollback())
		require.Len(t, commits, 2)
		require.Len(t, commits[1].Changes, 2)

		time.Sleep(3 * time.Minute)
		require.ErrorIs(t, db.View(w.Ctx, func(tx *picket.Tx) (err error) {
			for _, err = range tx.History(picket.Range{}, before) {
				break
			}
			return err
		}), picket.ErrTooOld)
	})
}

func TestSpacesAreApartAndCommitTogether(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		names, key := []string{"", "a", "a\x00", "ab", strings.Repeat("n", 32)}, []byte(strings.Repeat("z", picket.MaxKeySize))
		at := commit(t, db, func(tx *picket.Tx) {
			for _, name := range names {
				require.NoError(t, tx.Space(name).Put(key, []byte(name)))
			}
		})
		require.Equal(t, rig.Data{string(key): ""}, read(t, db))
		tx := begin(t, db)
		for _, name := range names {
			var items []picket.Item
			for item, err := range tx.Space(name).Scan(picket.Range{}) {
				require.NoError(t, err)
				items = append(items, item)
			}
			require.Equal(t, []picket.Item{{key, []byte(name), at}}, items)
			require.Equal(t, []picket.Commit{{at, []picket.Change{{Key: key, Value: []byte(name)}}}}, history(t, tx.Space(name), picket.Range{}, at-1))
			require.NoError(t, tx.Space(name).DeleteRange(picket.Range{}))
		}
		_, err := tx.Space(strings.Repeat("n", 33)).Get(key)
		require.ErrorIs(t, err, picket.ErrTooLarge)
		require.ErrorIs(t, tx.Commit(), picket.ErrRolledBack)
	})
}

func TestAMoveKeepsTheIDAndEveryOtherCopyHasAnAncestor(t *testing.T) {
	for _, kind := range []catalog.Kind{catalog.Branch, catalog.Copy, catalog.Move, "files"} {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			t, to, source := w.T, w.Another(), w.Process("writer")
			db, key := source.DB(), []byte("z")
			id, inherited := db.ID(), commit(t, db, func(tx *picket.Tx) {
				require.NoError(t, tx.Space("s").Put(key, nil))
				require.NoError(t, tx.Put(key, nil))
			})
			require.Empty(t, db.Ancestors(key))
			require.NoError(t, db.Close())
			if kind == "files" {
				to.Load(w.Save())
			} else {
				_, err := clone.Run(w.Ctx, source.Config, clone.Job{Kind: kind, To: to.Store(), At: kv.Now, Progress: func(int64) {}})
				require.NoError(t, err)
			}
			db = to.Process("writer").DB()
			own := commit(t, db, func(tx *picket.Tx) {
				value, err := tx.Space("s").Get(key)
				require.NoError(t, err)
				require.NoError(t, tx.Put(key, value))
			})
			require.Equal(t, db.ID(), to.Process("reader", picket.ReadOnly()).DB().ID())
			require.Equal(t, kind == catalog.Move, db.ID() == id, kind)
			if ancestors := db.Ancestors(key); kind == catalog.Move {
				require.Empty(t, ancestors)
			} else {
				require.Len(t, ancestors, 1)
				require.Equal(t, id, ancestors[0].ID)
				require.True(t, inherited <= ancestors[0].Revision && ancestors[0].Revision < own, kind)
			}
		})
	}
}

func TestScanManyDependsOnlyOnWhatItGives(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		put(t, db, rig.Data{"a": "1", "b": "2", "m": "3", "r": "4", "z": "5"})
		scan := func() *picket.Tx {
			tx := begin(t, db)
			require.NoError(t, errors.Join(tx.Delete([]byte("b")), tx.Add([]byte("c"), 7)))
			found, err := tx.ScanMany(3, picket.Range{}, picket.Prefix([]byte("y")), picket.Range{Start: []byte("z"), End: []byte("a")}, picket.Prefix([]byte("z")))
			require.NoError(t, err)
			values := make([]string, len(found))
			for i, items := range found {
				for _, item := range items {
					values[i] += string(item.Value)
				}
			}
			require.Equal(t, []string{"173", "", "", "5"}, values)
			return tx
		}
		for _, key := range []string{"l", "y", "zz"} {
			tx := scan()
			put(t, db, rig.Data{key: "new"})
			require.ErrorIs(t, tx.Commit(), picket.ErrConflict, key)
			commit(t, db, func(tx *picket.Tx) { require.NoError(t, tx.Delete([]byte(key))) })
		}
		tx := scan()
		put(t, db, rig.Data{"n": "past the limit"})
		_, err := tx.ScanMany(0, picket.Range{})
		require.ErrorContains(t, err, "above zero")
		require.NoError(t, tx.Commit())
	})
}

func TestAFrozenTransactionSeesNoLaterWrite(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		put(t, db, rig.Data{"a": "1", "b": "2", "c": "3"})
		tx := begin(t, db)
		require.NoError(t, errors.Join(tx.Add([]byte("a"), 10), tx.Put([]byte("d"), []byte("4"))))
		frozen := tx.Frozen()
		require.NoError(t, errors.Join(tx.Add([]byte("a"), 100), tx.Delete([]byte("b")), tx.Put([]byte("e"), nil), tx.Space("s").Put([]byte("a"), nil)))
		var values []string
		for item, err := range frozen.Scan(picket.Range{}) {
			require.NoError(t, err)
			values = append(values, string(item.Value))
		}
		require.Equal(t, []string{"11", "2", "3", "4"}, values)
		_, err := frozen.Space("s").Get([]byte("a"))
		require.ErrorIs(t, err, picket.ErrNotFound)
		require.NoError(t, tx.Commit())
		require.Equal(t, rig.Data{"a": "111", "c": "3", "d": "4", "e": ""}, read(t, db))

		tx = begin(t, db)
		_, err = tx.Frozen().Get([]byte("c"))
		require.NoError(t, errors.Join(err, tx.Put([]byte("f"), nil)))
		put(t, db, rig.Data{"c": "changed"})
		require.ErrorIs(t, tx.Commit(), picket.ErrConflict)
		require.ErrorIs(t, begin(t, db).Frozen().Put([]byte("g"), nil), picket.ErrReadOnly)
	})
}
