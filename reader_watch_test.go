package picket_test

import (
	"context"
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

var lastCell = picket.Prefix([]byte("z"))

// list returns the keys of the last cell, and the snapshot's revision.
func list(t *testing.T, db *picket.DB) (keys []string, revision int64) {
	t.Helper()
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) error {
		revision = tx.Revision()
		for item, err := range tx.Scan(lastCell) {
			require.NoError(t, err)
			keys = append(keys, string(item.Key))
		}
		return nil
	}))
	return keys, revision
}

func changedKeys(commits iter.Seq2[picket.Commit, error]) (keys []string, _ error) {
	for commit, err := range commits {
		if err != nil {
			return keys, err
		}
		for _, change := range commit.Changes {
			keys = append(keys, string(change.Key))
		}
	}
	return keys, nil
}

// followOn requires a watch and a later snapshot's history both to give those keys after a revision, and no others.
func followOn(t *testing.T, db *picket.DB, revision int64, want ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	got, err := changedKeys(db.Watch(ctx, lastCell, picket.AfterRevision(revision)))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Equal(t, want, got, "the watch")
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) (err error) {
		got, err = changedKeys(tx.History(lastCell, revision))
		return err
	}))
	require.Equal(t, want, got, "the history")
}

func TestTrapAReaderListsAndThenWatches(t *testing.T) {
	t.Run("a PUT is in flight", func(t *testing.T) {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			t, p := w.T, w.Process("writer")
			db, reader := p.LoadedDB(), w.Process("reader", picket.ReadOnly()).DB()
			slow := p.Hold(rig.Is(bucket.KindPut, "cell/2/log/"))
			committed := rig.Go(func() error { return rig.Put(w.Ctx, db, rig.Data{"z1": "v"}) })
			<-slow.Reached
			put(t, db, rig.Data{"a": "v"})
			listed, first := list(t, reader)
			require.Empty(t, listed)
			require.Equal(t, rig.Data{"a": "v"}, read(t, reader), "it still sees all that has been acknowledged")

			slow.Resume()
			require.NoError(t, <-committed)
			listed, second := list(t, reader)
			require.Equal(t, []string{"z1"}, listed)
			followOn(t, reader, first, "z1")
			put(t, db, rig.Data{"z2": "v"})
			followOn(t, reader, first, "z1", "z2")
			followOn(t, reader, second, "z2")
		})
	})
	t.Run("a decision is in flight", func(t *testing.T) {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			t, p := w.T, w.Process("writer")
			db, reader := p.LoadedDB(), w.Process("reader", picket.ReadOnly()).DB()
			slow := p.Hold(rig.Is(bucket.KindPut, "cell/1/log/"))
			committed := rig.Go(func() error { return rig.Put(w.Ctx, db, rig.Data{"a": "the home", "z1": "v"}) })
			<-slow.Reached
			put(t, db, rig.Data{"z2": "v"})
			listed, revision := list(t, reader)
			require.Equal(t, []string{"z2"}, listed)
			slow.Resume()
			require.NoError(t, <-committed)
			followOn(t, reader, revision, "z1")
		})
	})
	t.Run("an apply is in flight", func(t *testing.T) {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			t := w.T
			db, reader := w.Process("writer").DB(), w.Process("reader", picket.ReadOnly()).DB()
			put(t, db, rig.Data{"a": "the home", "z1": "v"})
			listed, revision := list(t, reader)
			require.Equal(t, []string{"z1"}, listed)
			followOn(t, reader, revision)
		})
	})
	t.Run("replicas have a commit", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c := sim.NewCluster(t.Context(), 1, []string{"m"})
			defer c.Close()
			c.World.T, c.Quorum = t, replica.Quorum{Replicas: 3}
			require.NoError(t, c.StartAll("n1", "n2", "n3"))
			db, err := c.Dial(t.Context(), "client")
			require.NoError(t, err)
			put(t, db, rig.Data{"b": "opens a slot"})
			time.Sleep(400 * time.Millisecond)
			put(t, db, rig.Data{"z1": "v"})
			put(t, db, rig.Data{"a": "v"})
			time.Sleep(150 * time.Millisecond)
			listed, revision := list(t, c.World.Process("reader", picket.ReadOnly()).DB())
			require.Equal(t, []string{"z1"}, listed)
			put(t, db, rig.Data{"z2": "v"})
			followOn(t, db, revision, "z2")
		})
	})
}

// A watch has given the last commit that some snapshot had, and is resumed from there.
func TestAReaderResumesAWatchFromACommitThatASnapshotEndedWith(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		t, p := w.T, w.Process("writer")
		db, reader := p.LoadedDB(), w.Process("reader", picket.ReadOnly()).DB()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		watch := reader.Watch(ctx, lastCell)
		slow := p.Hold(rig.Is(bucket.KindPut, "cell/1/log/"))
		committed := rig.Go(func() error { return rig.Put(w.Ctx, db, rig.Data{"a": "the home", "z1": "v"}) })
		<-slow.Reached
		put(t, db, rig.Data{"z2": "v"})
		list(t, reader) // for some other part of the program
		slow.Resume()
		require.NoError(t, <-committed)

		var given []string
		var last int64
		for commit, err := range watch {
			require.NoError(t, err)
			given, last = append(given, string(commit.Changes[0].Key)), commit.Revision
			if len(given) == 2 {
				break
			}
		}
		require.Equal(t, []string{"z1", "z2"}, given)
		followOn(t, reader, last)
	})
}

// The last cell has been idle for nearly the retention, and is swept between the list and the watch.
func TestAReaderFollowsOnFromARecentListOfACellThatIsThenSwept(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		t := w.T
		db, reader := w.Process("writer", picket.WithRetention(time.Hour)).DB(), w.Process("reader", picket.ReadOnly()).DB()
		putAt(t, db, "z1")
		time.Sleep(time.Minute)
		putAt(t, db, "z1")
		time.Sleep(55 * time.Minute)
		putAt(t, db, "a")
		_, revision := list(t, reader)
		time.Sleep(20 * time.Minute)
		putAt(t, db, "z2")
		followOn(t, db, revision, "z2")
		followOn(t, reader, revision, "z2")
	})
}
