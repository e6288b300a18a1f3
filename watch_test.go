package picket_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
)

func take(t *testing.T, watch iter.Seq2[picket.Commit, error], n int) (commits []picket.Commit) {
	t.Helper()
	for commit, err := range watch {
		require.NoError(t, err)
		commits = append(commits, commit)
		if len(commits) == n {
			break
		}
	}
	return commits
}

func changed(key, value string) picket.Change {
	return picket.Change{Key: []byte(key), Value: []byte(value)}
}

func TestAWatchGivesWholeCommitsInOrderAndResumes(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		put(t, db, rig.Data{"b": "before"})
		r := picket.Range{Start: []byte("b"), End: []byte("y")}
		watch := db.Watch(t.Context(), r)

		put(t, db, rig.Data{"x": "1"})
		put(t, db, rig.Data{"a": "outside", "z": "outside"})
		tx := begin(t, db)
		require.NoError(t, errors.Join(tx.Delete([]byte("b")), tx.Delete([]byte("c")), tx.Put([]byte("m"), nil), add(tx, "x", 1), tx.Commit()))

		commits := take(t, watch, 1)
		require.Equal(t, []picket.Change{changed("x", "1")}, commits[0].Changes)
		want := []picket.Commit{{
			Revision: tx.Revision(), Changes: []picket.Change{{Key: []byte("b"), Deleted: true}, changed("m", ""), changed("x", "2")},
		}}
		require.Equal(t, want, take(t, watch, 1))
		require.Equal(t, want, take(t, db.Watch(t.Context(), r, picket.AfterRevision(commits[0].Revision)), 1))

		later := rig.Go(func() error { time.Sleep(50 * time.Millisecond); return rig.Put(t.Context(), db, rig.Data{"n": "3"}) })
		require.Equal(t, []picket.Change{changed("n", "3")}, take(t, watch, 1)[0].Changes)
		require.NoError(t, <-later)
	})
}

func TestPagesOfAWatchNeverPartACommit(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		const commits = 12
		for i := range commits {
			put(t, db, rig.Data{"a1": noise(i, 300<<10), "a2": "", "z": fmt.Sprint(i)})
		}
		for i, commit := range take(t, db.Watch(t.Context(), picket.Range{}, picket.AfterRevision(0)), commits) {
			require.Len(t, commit.Changes, 3)
			require.Equal(t, changed("z", fmt.Sprint(i)), commit.Changes[2])
		}
	})
}

func watchError(watch iter.Seq2[picket.Commit, error]) error {
	for _, err := range watch {
		if err != nil {
			return err
		}
	}
	return nil
}

func TestAWatchEndsWithTheReason(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		require.ErrorIs(t, watchError(db.Watch(t.Context(), picket.Range{}, picket.AfterRevision(1<<52))), picket.ErrFuture)

		ctx, cancel := context.WithCancel(t.Context())
		watch := db.Watch(ctx, picket.Range{})
		time.AfterFunc(50*time.Millisecond, cancel)
		require.ErrorIs(t, watchError(watch), context.Canceled)

		watch = db.Watch(t.Context(), picket.Range{})
		closed := rig.Go(func() error { time.Sleep(50 * time.Millisecond); return db.Close() })
		require.ErrorIs(t, watchError(watch), picket.ErrClosed)
		require.NoError(t, <-closed)
	})
}

func TestAnIdleWatchOutlivesTheRetentionAndOneThatFallsBehindDoesNot(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		db := w.Process("writer", picket.WithRetention(time.Second)).DB()
		idle, unread := db.Watch(w.Ctx, picket.Prefix([]byte("z"))), db.Watch(w.Ctx, picket.Range{})
		got := rig.Go(func() []picket.Commit { return take(w.T, idle, 1) })
		for range 20 {
			put(w.T, db, rig.Data{"a": ""})
			time.Sleep(time.Second)
		}
		put(w.T, db, rig.Data{"z": "v"})
		require.Equal(w.T, []picket.Change{changed("z", "v")}, (<-got)[0].Changes)
		require.ErrorIs(w.T, watchError(unread), picket.ErrTooOld)
	})
}

func TestAReaderWatchesOneCell(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		db, reader := w.Process("writer").DB(), w.Process("reader", picket.ReadOnly()).DB()
		watch := reader.Watch(w.Ctx, picket.Prefix([]byte("z")))
		put(w.T, db, rig.Data{"a": "the home", "z": "1"})
		put(w.T, db, rig.Data{"z": "2"})
		commits := take(w.T, watch, 2)
		require.Equal(w.T, []picket.Change{changed("z", "1"), changed("z", "2")}, append(commits[0].Changes, commits[1].Changes...))
		require.ErrorContains(w.T, watchError(reader.Watch(w.Ctx, picket.Range{})), "only keys that lie in one cell")
	})
}
