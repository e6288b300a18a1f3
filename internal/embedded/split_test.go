package embedded_test

import (
	"maps"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/garbage"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/testing/rig"
)

func TestCrashAtEveryRequestOfASplit(t *testing.T) {
	atEveryRequest(t, 35, func(tr *trial) {
		n := tr.victim.Node()
		tr.commit(n, rig.Data{"i": "in a table", "p": "in a table"})
		n.Checkpoint()
		tr.commit(n, rig.Data{"a": "in the log", "j": "in the log", "o": "in the log"})
		time.Sleep(time.Second)
		tr.arm()
		require.NoError(tr.T, onlyIfAlive(tr, n.Node.Split(tr.Ctx, []byte("l"))))
		tr.commit(n, rig.Data{"i": "after", "m": "after"})
		_, err := garbage.Collect(tr.Ctx, n.Bucket)
		require.NoError(tr.T, onlyIfAlive(tr, err))
	})
}

func TestAChildOfTheHomeKeepsItsDecision(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		n := w.Process("writer").Node()
		home, staged := n.Request("f", rig.Data{"a": "v", "f": "v"}), n.Request("f", rig.Data{"n": "v", "z": "v"})
		staged.ID = home.ID
		prepared, err := n.Cell("z").Stage(w.Ctx, staged)
		require.NoError(t, err)
		revision, err := n.Cell("f").Commit(w.Ctx, home, kernel.Proposal{Prepared: int64(prepared), Participants: []string{"\x01m\x00"}})
		require.NoError(t, err)

		n.Split("c")
		n.Split("q")
		decision, err := n.Outcome(w.Ctx, home.ID)
		require.NoError(t, err)
		require.Equal(t, kernel.Decision{Outcome: kernel.Committed, Revision: int64(revision)}, decision)
		want := rig.Data{"a": "v", "f": "v", "n": "v", "z": "v"}
		require.Equal(t, want, w.Read())
		time.Sleep(10 * time.Second)
		require.Empty(t, append(n.Cell("n").Stages(), n.Cell("z").Stages()...))
		require.Equal(t, want, w.Read())
	})
}

func TestChildrenKeepTheGuards(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		n := w.Process("writer").Node()
		require.NoError(t, n.Cell("a").Guard(w.Ctx, "by-hand", 2))
		n.Split("m")
		for _, key := range []string{"a", "z"} {
			_, err := n.Cell(key).Stage(w.Ctx, n.Request("a", rig.Data{key: "zombie"}))
			require.ErrorIs(t, err, kv.ErrGuarded)
		}
	})
}

func TestAZombieOfTheParentCommitsNothingAfterASplit(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("zombie")
		zombie := p.Node()
		stall := p.Freeze(rig.Is(bucket.KindPut, "/log/"))
		late := rig.Go(func() error { return zombie.TryPut(rig.Data{"z": "zombie"}) })
		<-stall.Reached

		n := w.Process("successor").Node()
		n.Split("m")
		n.Put(rig.Data{"z": "successor"})
		n.Checkpoint()
		_, err := garbage.Collect(w.Ctx, w.Client)
		require.NoError(t, err)
		stall.Resume()
		require.ErrorIs(t, <-late, kv.ErrFenced)
		require.Equal(t, rig.Data{"z": "successor"}, w.Read())

		// It finds the children once they are free.
		require.NoError(t, n.Close())
		time.Sleep(2 * time.Minute)
		zombie.Put(rig.Data{"a": "back", "z": "back"})
		require.Len(t, zombie.Cells(), 2)
	})
}

// With one thread, nothing that Open has started runs before the cells change. A busy machine does that now and then.
func TestACellThatIsSplitAsSoonAsItOpensIsReleased(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	rig.Run(t, nil, func(w *rig.World) {
		halves := span.Span{}.Cut([]byte("m"))
		children := catalog.Cells{{ID: 2, Span: halves[0]}, {ID: 3, Span: halves[1]}}
		require.NoError(t, w.Process("creator").Node().Close())
		require.NoError(t, catalog.CreateCells(w.Ctx, w.Client, catalog.Start{Cell: children[0]}, catalog.Start{Cell: children[1]}))

		n := w.Process("writer").Node()
		parent := n.Cells()[0]
		n.Adopt(children)
		n.Put(rig.Data{"a": "v", "z": "v"})
		require.NoError(t, n.Close())
		held, err := lease.Read(w.Ctx, w.Client, parent.LeaseKey())
		require.NoError(t, err)
		require.Equal(t, lease.Released, held.Value.State)
	})
}

func TestADeposedWriterCannotSplit(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("zombie")
		zombie := p.Node()
		stall := p.Freeze(rig.Is(bucket.KindPut, "/manifest"))
		late := rig.Go(func() error { return zombie.Node.Split(w.Ctx, []byte("m")) })
		<-stall.Reached
		n := w.Process("successor").Node()
		n.Put(rig.Data{"z": "successor"})
		stall.Resume()
		require.Error(t, <-late)
		require.NoError(t, n.Close())
		require.Len(t, w.Process("last").Node().Cells(), 1)
		require.Equal(t, rig.Data{"z": "successor"}, w.Read())
	})
}

func TestASplitCopiesNoDataAndItsParentIsCollectedOnceNoChildNeedsIt(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer", picket.WithRetention(10*time.Second))
		n, want := p.Node(), rig.Data{}
		for _, prefix := range []string{"a", "z"} {
			n.Put(rig.Noise(prefix, 2000, 1))
			maps.Copy(want, rig.Noise(prefix, 2000, 1))
		}
		n.Checkpoint()
		time.Sleep(time.Second)
		n.Checkpoint() // of what has been compacted since
		reader := w.Process("reader", picket.ReadOnly()).DB()
		_, err := rig.Read(w.Ctx, reader)
		require.NoError(t, err)

		// An idle child may compact what it inherits before its next checkpoint, or after. This one publishes none.
		idle := p.Hold(rig.Is(bucket.KindPut, "cell/3/tables/"))
		p.TakeCounts()
		n.Split("m")
		require.Less(t, p.TakeCounts().BytesWritten, 64<<10)

		overwrite := func(prefix string) {
			n.Put(rig.Noise(prefix, 2000, 2))
			maps.Copy(want, rig.Noise(prefix, 2000, 2))
			time.Sleep(time.Minute)
			w.Check()
			data, err := rig.Read(w.Ctx, reader)
			require.NoError(t, err)
			require.True(t, maps.Equal(want, data))
		}
		overwrite("a")
		require.NotEmpty(t, w.Keys("cell/1/tables/"), "the other child needs them")
		idle.Resume()
		overwrite("z")
		require.Equal(t, "cell/1/lease cell/1/manifest", strings.Join(w.Keys("cell/1/"), " "))
	})
}

func TestChildrenOnTheSameNodeReadFromTheirParentsCache(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		n.Put(rig.Noise("k", 4000, 1))
		n.Checkpoint()
		p.TakeCounts()
		n.Split("k002000")
		for _, key := range []string{"k000500", "k003500"} {
			item, err := n.Cell(key).Get(w.Ctx, []byte(key), n.Clock().Now())
			require.NoError(t, err)
			require.True(t, item.Live())
		}
		require.Less(t, p.TakeCounts().BytesRead, 64<<10)
	})
}

func TestCollectionTakesOnlyWhatNothingNeeds(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		dead := w.Process("dead")
		n := dead.Node()
		n.Put(rig.Data{"a": "v"})
		dead.SetPlan(func(r fault.Request) fault.Fault {
			if strings.HasSuffix(r.Key, "/manifest") {
				dead.Crash()
				return fault.Fault{Fate: fault.NeverSend}
			}
			return fault.Fault{}
		})
		require.Error(t, n.TryCheckpoint())
		require.NoError(t, w.Process("successor").Node().Close())
		old := []string{"drill/old/format", "nodes/old@a%3A1@5s"}
		for _, key := range append(old, "cell/1/tables/notes.txt", "cell/x/log/notes.txt") {
			require.NoError(t, w.Client.Put(w.Ctx, key, []byte("x")))
		}
		orphans := append(w.Keys("cell/1/tables/0"), w.Keys(lease.TenurePrefix)...)
		require.Len(t, orphans, 3)
		time.Sleep(2 * time.Hour)

		before := w.Keys("")
		freed, err := garbage.Collect(w.Ctx, w.Client)
		require.NoError(t, err)
		require.ElementsMatch(t, before, append(append(w.Keys(""), orphans...), old[1]))
		require.Equal(t, 4, freed.Objects)

		w.Memory.Skew += 24 * time.Hour
		_, err = garbage.Collect(w.Ctx, w.Client)
		require.NoError(t, err)
		require.Empty(t, w.Keys("drill/"))
		require.Equal(t, rig.Data{"a": "v"}, w.Read())
	})
}

func TestTheStoreLevelsOffUnderSteadyOverwrites(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		n := w.Process("writer", picket.WithRetention(time.Minute)).Node()
		// Decisions are kept for ten minutes.
		peak := func(length time.Duration) (size int64, objects int) {
			for began := time.Now(); time.Since(began) < length; time.Sleep(5 * time.Second) {
				data := rig.Noise("a", 10, byte(time.Now().Unix()))
				maps.Copy(data, rig.Noise("z", 10, byte(time.Now().Unix())))
				n.Put(data)
				size, objects = max(size, w.Size()), max(objects, len(w.Keys("")))
			}
			return size, objects
		}
		size, objects := peak(15 * time.Minute)
		laterSize, laterObjects := peak(30 * time.Minute)
		require.Less(t, laterSize, size*3/2)
		require.Less(t, laterObjects, objects*3/2)
	})
}

func TestTrapAChildCommitsBelowASnapshotThatItsParentServed(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		fast := w.Process("fast", rig.ClockOff(40*time.Second))
		parent := fast.Node()
		time.Sleep(20 * time.Second)
		// A read leaves no record, so the children cannot learn of it from the log.
		snapshot, err := parent.Snapshot(w.Ctx, kv.Read{At: kv.Now})
		require.NoError(t, err)
		_, err = snapshot.Get(w.Ctx, []byte("k"))
		require.NoError(t, err)

		// The writer stops once the layout has the children, before it takes either. No lease is left to be waited out.
		laidOut := false
		stall := fast.Freeze(func(r fault.Request) bool {
			after := laidOut
			laidOut = laidOut || rig.Is(bucket.KindPut, "cells")(r)
			return after
		})
		rig.Go(func() error { return parent.Node.Split(w.Ctx, []byte("m")) })
		<-stall.Reached

		slow := w.Process("slow", rig.ClockOff(-10*time.Second)).Node()
		require.Len(t, slow.Cells(), 2)
		revision, err := slow.Commit(w.Ctx, slow.Request("", rig.Data{"k": "v"}))
		require.NoError(t, err)
		require.Greater(t, revision, snapshot.Revision())
	})
}

func TestTrapANodeLeaseIsCollectedWhileACellNamesIt(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		dead := w.Process("dead")
		dead.Node().Put(rig.Data{"a": "v"})
		dead.Crash()
		time.Sleep(3 * time.Hour)
		_, err := garbage.Collect(w.Ctx, w.Client)
		require.NoError(t, err)
		require.Len(t, w.Keys(lease.TenurePrefix), 1, "it has the only record of the cell's ceiling")
	})
}
