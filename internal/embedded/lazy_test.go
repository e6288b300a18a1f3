package embedded_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/clone"
)

var (
	eightCells = strings.Split("bcdefgh", "")
	cutInThree = []string{"m", "t"}
)

// use leaves each cell with a table and a checkpoint, and returns what it has written.
func use(w *rig.World) rig.Data {
	n, data := w.Process("user").Node(), rig.Data{}
	for _, info := range n.Cells() {
		key := string(info.Span.Start) + "0"
		data[key] = "old"
		n.Put(rig.Data{key: "old"})
	}
	n.Checkpoint()
	require.NoError(w.T, n.Close())
	return data
}

// command opens the database, commits data and closes. It returns the revision.
func command(w *rig.World, p *rig.Process, data rig.Data) int64 {
	w.T.Helper()
	db := p.DB()
	revision := commitAt(w, db, data)
	require.NoError(w.T, db.Close())
	return revision
}

func commitAt(w *rig.World, db *picket.DB, data rig.Data) int64 {
	w.T.Helper()
	tx, err := db.Begin(w.Ctx)
	require.NoError(w.T, err)
	for key, value := range data {
		require.NoError(w.T, tx.Put([]byte(key), []byte(value)))
	}
	require.NoError(w.T, tx.Commit())
	return tx.Revision()
}

func readAll(w *rig.World, db *picket.DB) rig.Data {
	w.T.Helper()
	data, err := rig.Read(w.Ctx, db)
	require.NoError(w.T, err)
	return data
}

// trace returns a function that lists the process's requests so far.
func trace(p *rig.Process) func() []string {
	var (
		mu       sync.Mutex
		requests []string
	)
	p.SetPlan(func(r fault.Request) fault.Fault {
		mu.Lock()
		defer mu.Unlock()
		requests = append(requests, fmt.Sprint(r.Kind, " ", r.Key))
		return fault.Fault{}
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(requests)
	}
}

func leaseOf(w *rig.World, id uint64) lease.Record {
	stored, err := lease.Read(w.Ctx, w.Client, catalog.Cell{ID: id}.LeaseKey())
	require.NoError(w.T, err)
	return stored.Value
}

// breakCell fails the PUTs to a cell's log. The process can release the cell, and cannot take it again.
func breakCell(p *rig.Process, folder string, failure fault.Fault) {
	released := false
	p.HoldAfter(func(r fault.Request) (bool, fault.Fault) {
		switch {
		case !strings.HasPrefix(r.Key, folder):
		case released:
			return false, rig.Denied
		case rig.Is(bucket.KindPut, "/log/")(r):
			return false, failure
		default:
			released = rig.Is(bucket.KindPut, "/lease")(r)
		}
		return false, fault.Fault{}
	})
}

func openLazily(w *rig.World, p *rig.Process) *embedded.Node {
	n, err := embedded.Open(w.Ctx, p.Config)
	require.NoError(w.T, err)
	w.T.Cleanup(func() { _ = n.Close() }) // it may have been cut off on purpose
	return n
}

func TestEachOfAHundredShortProcessesLoadsOnlyItsCell(t *testing.T) {
	for key, most := range map[string]int{"a": 18, "e": 21} {
		rig.Run(t, eightCells, func(w *rig.World) {
			want := use(w)
			for i := range 100 {
				p, key := w.Process("command"), fmt.Sprint(key, i, "new")
				requests := trace(p)
				command(w, p, rig.Data{key: "v"})
				want[key] = "v"
				require.LessOrEqual(w.T, len(requests()), most, "put %d: %s", i, strings.Join(requests(), "\n"))
			}
			require.Equal(w.T, want, w.Read())
			w.Check()
		})
	}
}

func TestOpenClaimsCellsThatItHasNotLoaded(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		use(w)
		w.Process("first").DB()
		require.Equal(w.T, lease.Released, leaseOf(w, 2).State)
		_, err := w.Process("second", picket.WithLeaseWait(0)).TryDB()
		require.ErrorIs(w.T, err, picket.ErrNotCellWriter)
		require.ErrorContains(w.T, err, `"first"`)
	})
}

func TestAWriterThatLivesOnLoadsEveryCell(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		db := w.Process("writer").DB()
		time.Sleep(6 * time.Second)
		for id := range uint64(3) {
			require.Equal(w.T, lease.Active, leaseOf(w, id+1).State)
		}
		require.NoError(w.T, db.Close())
		require.True(w.T, leaseOf(w, 1).Whole)
	})
}

func TestARequestWaitsForALoadThatIsSlow(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		use(w)
		p := w.Process("writer")
		db := p.DB()
		stall := p.Hold(rig.Is(bucket.KindGet, ".checkpoint"))
		result := rig.Go(func() error { return rig.Put(w.Ctx, db, rig.Data{"z": "v"}) })
		time.Sleep(15 * time.Second)
		stall.Resume()
		require.NoError(w.T, <-result)
	})
}

func TestADamagedCellIsNamedWhenItIsUsed(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		use(w)
		require.NoError(w.T, w.Client.Put(w.Ctx, "cell/3/manifest", []byte("?")))
		db := w.Process("writer").DB()
		err := rig.Put(w.Ctx, db, rig.Data{"z": "v"})
		require.ErrorIs(w.T, err, picket.ErrDamaged)
		require.ErrorContains(w.T, err, "cell/3/manifest")
		require.NoError(w.T, rig.Put(w.Ctx, db, rig.Data{"n": "v"}))
	})
}

func TestAStageIsSettledByAHomeThatIsNotLoaded(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		n := w.Process("writer").Node()
		r := n.Request("n", rig.Data{"z": "staged"})
		prepared, err := n.Cell("z").Stage(w.Ctx, r)
		require.NoError(w.T, err)
		r.Writes = nil
		_, err = n.Cell("n").Commit(w.Ctx, r, kernel.Proposal{Prepared: int64(prepared)})
		require.NoError(w.T, err)
		require.NoError(w.T, n.Close())

		db, began := w.Process("command").DB(), time.Now()
		require.NoError(w.T, db.View(w.Ctx, func(tx *picket.Tx) error {
			value, err := tx.Get([]byte("z"))
			require.Equal(w.T, "staged", string(value))
			return err
		}))
		require.Less(w.T, time.Since(began), time.Second)
	})
}

// The last writer had a clock ahead, and used a cell that its successor loads only after it has chosen a snapshot.
func TestTrapASnapshotIsChosenBeforeACellWithALaterCommitIsLoaded(t *testing.T) {
	for name, leave := range map[string]func(*rig.Process, *picket.DB){
		"crash":   func(p *rig.Process, _ *picket.DB) { p.Crash() },
		"release": func(_ *rig.Process, db *picket.DB) { _ = db.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, cutInThree, func(w *rig.World) {
				p := w.Process("fast", rig.ClockOff(50*time.Second))
				db := p.DB()
				commitAt(w, db, rig.Data{"z": "v"})
				leave(p, db)
				slow := w.Process("slow").DB()
				require.True(w.T, leaseOf(w, 1).Whole)
				require.Equal(w.T, rig.Data{"z": "v"}, readAll(w, slow))
			})
		})
	}
}

// The first cell stops, and its lease is released while the writer goes on in another cell.
func TestTrapAWriterLosesTheFirstCellAndCommitsInAnother(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		p := w.Process("fast", rig.ClockOff(20*time.Second))
		db := p.LoadedDB()
		tx, err := db.Begin(w.Ctx)
		require.NoError(w.T, err)
		require.NoError(w.T, tx.Put([]byte("z"), []byte("v")))
		breakCell(p, "cell/1/", rig.Denied)
		require.Error(w.T, rig.Put(w.Ctx, db, rig.Data{"a": "lost"}))
		time.Sleep(time.Second)
		require.NoError(w.T, tx.Commit())
		p.Crash()
		require.Equal(w.T, rig.Data{"z": "v"}, readAll(w, w.Process("slow").DB()))
	})
}

// The writer sleeps through its lease with nothing loaded, and another comes and goes.
func TestTrapAWriterWithNoCellLoadedLosesItsClaim(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		p := w.Process("sleeper", picket.WithLease(time.Second))
		db := p.DB()
		stall := p.Hold(func(fault.Request) bool { return true })
		command(w, w.Process("fast", rig.ClockOff(20*time.Second)), rig.Data{"z": "v"})
		stall.Resume()
		require.Equal(w.T, rig.Data{"z": "v"}, readAll(w, db))
	})
}

// The writer comes back while its successor has loaded nothing.
func TestTrapAWriterThatComesBackTakesACellWhichItsSuccessorHasNotLoaded(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		p := w.Process("sleeper", picket.WithLease(time.Second))
		p.DB()
		stall := p.Hold(func(fault.Request) bool { return true })
		db := w.Process("successor").DB()
		// It is slow to learn that the first cell is taken.
		p.Hold(rig.Is(bucket.KindGet, "cell/1/lease"))
		stall.Resume()
		time.Sleep(3 * time.Second)
		require.NoError(w.T, rig.Put(w.Ctx, db, rig.Data{"z": "v"}))
	})
}

// A writer reads the layout and pauses. Another splits the first cell, and dies before it has released that one's lease.
func TestTrapAWriterClaimsAFirstCellThatHasBeenSplit(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		use(w)
		late := w.Process("late", picket.WithLeaseWait(0))
		stall := late.Hold(rig.Is(bucket.KindPut, bucket.ProbeKey))
		opened := rig.Go(func() error { _, err := late.TryDB(); return err })
		<-stall.Reached

		p := w.Process("splitter")
		n, retired := openLazily(w, p), false
		p.HoldAfter(func(r fault.Request) (bool, fault.Fault) {
			retired = retired || rig.Is(bucket.KindPut, ".checkpoint")(r)
			if retired && rig.Is(bucket.KindPut, "cell/1/lease")(r) {
				return false, rig.Denied
			}
			return false, fault.Fault{}
		})
		require.NoError(w.T, n.Split(w.Ctx, []byte("f")))
		p.Crash()
		w.Process("successor").DB()
		stall.Resume()
		require.ErrorIs(w.T, <-opened, picket.ErrNotCellWriter)
	})
}

// The release of one cell fails, so its lease names a tenure that may last.
func TestTrapAWriterLeavesTheMarkAndKeepsACell(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		p := w.Process("writer")
		db := p.LoadedDB()
		p.SetPlan(func(r fault.Request) (f fault.Fault) {
			if r.Key == "cell/3/lease" || strings.HasPrefix(r.Key, lease.TenurePrefix) {
				return rig.Denied
			}
			return f
		})
		require.Error(w.T, db.Close())
		_, err := w.Process("next", picket.WithLeaseWait(0)).TryDB()
		require.ErrorIs(w.T, err, picket.ErrNotCellWriter)
	})
}

func TestCrashAtEveryRequestOfAShortProcess(t *testing.T) {
	for _, fate := range []fault.Fate{fault.NeverSend, fault.LoseReply, fault.LandLate} {
		for nth, reached := 0, true; reached; nth++ {
			rig.Run(t, cutInThree, func(w *rig.World) {
				want := use(w)
				want["z"] = "first"
				command(w, w.Process("first"), rig.Data{"z": "first"})
				p, sent := w.Process("victim", rig.ClockOff(10*time.Second)), 0
				p.HoldAfter(func(fault.Request) (_ bool, f fault.Fault) {
					sent++
					if sent == nth+1 {
						f.Fate = fate
					} else if sent > nth {
						f = rig.Denied
					}
					return false, f
				})
				db, err := p.TryDB()
				if err == nil {
					err = rig.Put(w.Ctx, db, rig.Data{"y": "victim"})
					_ = db.Close() // it may have been cut off
				}
				p.Crash()
				reached = sent > nth

				next := w.Process("next").DB()
				got := readAll(w, next)
				_ = p.Land(w.Ctx) // a condition may refuse it
				if err == nil || got["y"] != "" {
					want["y"] = "victim"
				}
				require.Equal(w.T, want, got)
				require.NoError(w.T, next.Close())
				require.Equal(w.T, want, w.Read())
				w.Check()
			})
		}
	}
}

func copyOf(w, dest *rig.World) *picket.DB {
	job := clone.Job{Kind: catalog.Copy, To: dest.Store(), At: kv.Now, Progress: func(int64) {}}
	_, err := clone.Run(w.Ctx, w.Process("copier").Config, job)
	require.NoError(w.T, err)
	return dest.Process("writer").DB()
}

func TestNoReaderWaitsForACellThatIsNotLoaded(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		dest := w.Another()
		want := use(w)
		want["z"] = "v"
		commitAt(w, w.Process("writer").DB(), rig.Data{"z": "v"})
		began := time.Now()
		require.Equal(w.T, want, w.Read())
		require.Equal(w.T, want, readAll(w, copyOf(w, dest)))
		require.Less(w.T, time.Since(began), 100*time.Millisecond)
	})
}

// The leases of the other cells were released long before the commit.
func TestTrapACopysGapStartsWhereAnUnusedCellWasLastLoaded(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		dest, files := w.Another(), w.Another()
		use(w)
		time.Sleep(time.Minute)
		revision := command(w, w.Process("command"), rig.Data{"z": "v"})
		files.Load(w.Save())
		for _, db := range []*picket.DB{copyOf(w, dest), files.Process("writer").DB()} {
			var later []int64
			own := commitAt(w, db, rig.Data{"n": "v"})
			require.NoError(w.T, db.View(w.Ctx, func(tx *picket.Tx) error {
				for commit, err := range tx.History(picket.Range{}, revision) {
					require.NoError(w.T, err)
					later = append(later, commit.Revision)
				}
				return nil
			}))
			require.Equal(w.T, []int64{own}, later)
		}
	})
}

// The cell's last writer has given up on a PUT, which may yet land.
func TestTrapACellThatDidNotCloseCleanlyPassesForComplete(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		p := w.Process("writer")
		db := p.LoadedDB()
		commitAt(w, db, rig.Data{"z": "old"})
		breakCell(p, "cell/3/", fault.Fault{Fate: fault.LandLate, Err: rig.Denied.Err})
		time.Sleep(time.Second)
		before := p.Config.Clock.Wall()
		ctx, cancel := context.WithTimeout(w.Ctx, time.Second)
		defer cancel()
		require.ErrorIs(w.T, rig.Put(ctx, db, rig.Data{"z": "v"}), picket.ErrUnknown)
		require.NoError(w.T, db.Close())

		first := leaseOf(w, 1)
		require.True(w.T, first.Whole)
		require.Equal(w.T, first.Ceiling, leaseOf(w, 2).FinalUnder(first))
		require.Less(w.T, leaseOf(w, 3).FinalUnder(first), hlc.At(before.Add(time.Millisecond)))
	})
}

// The files are copied while the database is in use, and the first cell's come first.
func TestTrapACopyHasTheMarkFromAnEarlierTime(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		dest := w.Another()
		want := use(w)
		want["z"] = "v"
		early := w.Save()
		command(w, w.Process("fast", rig.ClockOff(20*time.Second)), rig.Data{"z": "v"})
		files := w.Save()
		files["cell/1/lease"] = early["cell/1/lease"]
		dest.Load(files)
		require.Equal(w.T, want, readAll(w, dest.Process("slow").DB()))
	})
}

func TestAnUnsharedOpenWritesNothingToAStoreWithNoMark(t *testing.T) {
	rig.Run(t, cutInThree, func(w *rig.World) {
		w.Process("eager").Node()
		p := w.Process("command")
		p.Config.Unshared = true
		_, err := p.TryDB()
		require.ErrorIs(w.T, err, embedded.ErrMayBeShared)
		require.Equal(w.T, map[bucket.Kind]int{bucket.KindGet: 3}, p.TakeCounts().Requests)
	})
}
