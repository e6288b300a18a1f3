package picket_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/tools/clone"
)

func putAt(t *testing.T, db *picket.DB, key string) int64 {
	t.Helper()
	return commit(t, db, func(tx *picket.Tx) { require.NoError(t, tx.Put([]byte(key), []byte("v"))) })
}

func cloneOf(w *rig.World, kind catalog.Kind) *rig.World {
	to := w.Another()
	if kind == "files" {
		to.Load(w.Save())
		return to
	}
	_, err := clone.Run(w.Ctx, w.Process("copier").Config, clone.Job{Kind: kind, To: to.Store(), At: kv.Now, Progress: func(int64) {}})
	require.NoError(w.T, err)
	return to
}

func refuses(t *testing.T, db *picket.DB, revision int64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := changedKeys(db.Watch(ctx, lastCell, picket.AfterRevision(revision)))
	require.ErrorIs(t, err, picket.ErrTooOld)
	require.ErrorContains(t, err, "gone back in time")
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) error {
		if _, err := changedKeys(tx.History(lastCell, revision)); tx.Revision() > revision {
			require.ErrorIs(t, err, picket.ErrTooOld)
		}
		return nil
	}))
}

func TestTrapAWatchResumesOnACopyFromARevisionThatItLacks(t *testing.T) {
	for _, kind := range []catalog.Kind{catalog.Copy, catalog.Branch, "files"} {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			t := w.T
			w.Another()
			db := w.Process("writer").DB()
			early := putAt(t, db, "z1")
			putAt(t, db, "z2")
			moment := putAt(t, db, "a")
			require.NoError(t, db.Close())
			recovered := cloneOf(w, kind)
			time.Sleep(time.Second)
			lost := putAt(t, w.Process("writer").DB(), "z-lost")
			time.Sleep(time.Second)

			reader := recovered.Process("reader", picket.ReadOnly()).DB()
			refuses(t, reader, lost)
			_, listed := list(t, reader)
			n := recovered.Process("writer").Node()
			n.Split("x")
			require.NoError(t, n.Close())
			db = recovered.Process("writer").DB()
			own := putAt(t, db, "z3")
			putAt(t, db, "z4")
			judge := func(db *picket.DB) {
				refuses(t, db, lost)
				_, err := rig.Read(t.Context(), db, picket.AtRevision(lost))
				require.ErrorIs(t, err, picket.ErrTooOld)
				require.Len(t, read(t, db, picket.AtRevision(moment)), 3)
				followOn(t, db, early, "z2", "z3", "z4")
				followOn(t, db, moment, "z3", "z4")
				followOn(t, db, listed, "z3", "z4")
				followOn(t, db, own, "z4")
			}
			judge(db)
			judge(reader)
			require.NoError(t, db.Close())

			// The gap goes along to a copy of the copy, to another store, and to the clients of a cluster.
			c := sim.NewCluster(t.Context(), 1, nil)
			defer c.Close()
			c.World = cloneOf(cloneOf(recovered, catalog.Copy), catalog.Move)
			require.NoError(t, c.StartAll("n1", "n2"))
			dialled, err := c.Dial(t.Context(), "client")
			require.NoError(t, err)
			judge(dialled)
		})
	}
}

// copyPastACommitInFlight has a later commit of another cell, so its moment is above "z-lost", which it lacks.
func copyPastACommitInFlight(w *rig.World) (recovered *rig.World, kept, moment int64) {
	w.Another()
	t, p := w.T, w.Process("writer")
	db := p.DB()
	kept = putAt(t, db, "z1")
	slow := p.Hold(rig.Is(bucket.KindPut, "cell/2/log/"))
	committed := rig.Go(func() error { return rig.Put(w.Ctx, db, rig.Data{"z-lost": "v"}) })
	<-slow.Reached
	moment = putAt(t, db, "a")
	recovered = cloneOf(w, catalog.Copy)
	slow.Resume()
	require.NoError(t, <-committed)
	require.Contains(t, read(t, db, picket.AtRevision(moment)), "z-lost")
	return recovered, kept, moment
}

func TestTrapTheGapStartsBelowACommitThatWasInFlight(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		recovered, kept, moment := copyPastACommitInFlight(w)
		t, db := w.T, recovered.Process("writer").DB()
		refuses(t, db, moment)
		followOn(t, db, kept)
		require.Equal(t, rig.Data{"z1": "v", "a": "v"}, read(t, db, picket.AtRevision(moment)))
	})
}

func TestACopyOfAClusterWithAnIdleCellHasNoGapBelowItsMoment(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, c := w.T, sim.NewCluster(w.Ctx, 1, []string{"m"})
		defer c.Close()
		c.World.T = t
		c.World.Another()
		require.NoError(t, c.StartAll("n1"))
		db, err := c.Dial(t.Context(), "client")
		require.NoError(t, err)
		moment := putAt(t, db, "a")
		followOn(t, cloneOf(c.World, catalog.Copy).Process("writer").DB(), moment)
	})
}

// A backup is moved while its original goes on. The mover opens it to fence it, but nobody has served it.
func TestAMoveOfABackupLeavesItsGapOpen(t *testing.T) {
	for name, cutShort := range map[string]bool{"in one run": false, "cut short and run again": true} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, []string{"m"}, func(w *rig.World) {
				t, moved := w.T, w.Another()
				db := w.Process("writer").DB()
				putAt(t, db, "z1")
				backup := cloneOf(w, catalog.Copy)
				job := clone.Job{Kind: catalog.Move, To: moved.Store(), At: kv.Now, Progress: func(int64) {}}
				if cutShort {
					ctx, cancel := context.WithCancel(w.Ctx)
					defer cancel()
					first := job
					first.Progress = func(int64) { cancel() }
					_, err := clone.Run(ctx, backup.Process("mover").Config, first)
					require.ErrorContains(t, err, "run it again")
				}
				_, err := clone.Run(w.Ctx, backup.Process("mover").Config, job)
				require.NoError(t, err)

				time.Sleep(time.Minute)
				lost := putAt(t, db, "z-lost")
				time.Sleep(time.Minute)
				refuses(t, moved.Process("writer").DB(), lost)
			})
		})
	}
}

// The original has shown the copy's moment with a commit that the copy lacks.
func TestAReaderOfACopyRefusesTheOriginalsRevisionAfterItHasListed(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		recovered, _, moment := copyPastACommitInFlight(w)
		t := w.T
		reader := recovered.Process("reader", picket.ReadOnly()).DB()
		refuses(t, reader, moment)
		list(t, reader)
		refuses(t, reader, moment)
	})
}
