package clone_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/garbage"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/clone"
	"github.com/picketdb/picket/internal/tools/inspect"
)

func runAt(p *rig.Process, kind catalog.Kind, dest *rig.World, at hlc.Timestamp) error {
	_, err := clone.Run(dest.Ctx, p.Config, clone.Job{Kind: kind, To: dest.Store(), At: at, Progress: func(int64) {}})
	return err
}

func run(p *rig.Process, kind catalog.Kind, dest *rig.World) error {
	return runAt(p, kind, dest, kv.Now)
}

// fill leaves tables, a log, a commit that is decided and not applied, a stage that never will be, and a writer that has died.
func fill(w *rig.World) (rig.Data, kernel.ID) {
	p := w.Process("first")
	n := p.Node()
	n.Put(rig.Data{"a": "in a table", "z": "in a table"})
	time.Sleep(time.Second)
	n.Checkpoint()
	home, staged := n.Request("a", rig.Data{"b": "decided"}), n.Request("a", rig.Data{"y": "decided"})
	staged.ID = home.ID
	prepared, err := n.Cell("y").Stage(w.Ctx, staged)
	require.NoError(w.T, err)
	_, err = n.Cell("b").Commit(w.Ctx, home, kernel.Proposal{Prepared: int64(prepared), Participants: []string{"\x01m\x00"}})
	require.NoError(w.T, err)
	_, err = n.Cell("z").Stage(w.Ctx, n.Request("a", rig.Data{"z": "never decided"}))
	require.NoError(w.T, err)
	p.Crash()
	time.Sleep(time.Minute)
	return rig.Data{"a": "in a table", "z": "in a table", "b": "decided", "y": "decided"}, home.ID
}

// atEveryRequest gives scenario a process that is killed at its first request, then at its second, and so on.
func atEveryRequest(t *testing.T, atLeast int64, fates map[string]fault.Fate, scenario func(w, dest *rig.World, victim *rig.Process)) {
	for name, fate := range fates {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			at := int64(1)
			for reached := true; reached && !t.Failed(); at++ {
				t.Run(fmt.Sprint(at), func(t *testing.T) {
					rig.Run(t, []string{"m"}, func(w *rig.World) {
						var seen atomic.Int64
						dest, victim := w.Another(), w.Process("victim")
						victim.SetPlan(func(fault.Request) fault.Fault {
							switch n := seen.Add(1); {
							case n == at:
								return fault.Fault{Fate: fate}
							case n > at:
								return fault.Fault{Fate: fault.NeverSend}
							}
							return fault.Fault{}
						})
						scenario(w, dest, victim)
						reached = seen.Load() >= at
					})
				})
			}
			require.Greater(t, at, atLeast, "the scenario made too few requests")
			t.Log(at-2, "requests")
		})
	}
}

// theDatabase requires that exactly one of the worlds opens.
func theDatabase(worlds ...*rig.World) *rig.World {
	var open []*rig.World
	for _, w := range worlds {
		db, err := w.Process("reader", picket.ReadOnly()).TryDB()
		if err == nil {
			open, err = append(open, w), db.Close()
		}
		if !errors.Is(err, catalog.ErrMoved) && !errors.Is(err, catalog.ErrUnfinished) && !errors.Is(err, catalog.ErrNoDatabase) {
			require.NoError(w.T, err)
		}
	}
	require.Len(worlds[0].T, open, 1)
	return open[0]
}

func empty(w *rig.World) {
	require.NoError(w.T, w.Client.DeleteIf(w.Ctx, "", func(bucket.Entry) bool { return true }))
}

func write(w *rig.World, want, data rig.Data) {
	n := w.Process("writer").Node()
	n.Put(data)
	maps.Copy(want, data)
	require.NoError(w.T, n.Close())
}

func TestMoveIsKilledAtEveryRequest(t *testing.T) {
	fates := map[string]fault.Fate{"never sent": fault.NeverSend, "reply lost": fault.LoseReply, "lands late": fault.LandLate}
	atEveryRequest(t, 90, fates, func(w, dest *rig.World, victim *rig.Process) {
		want, id := fill(w)
		_ = run(victim, catalog.Move, dest) // all but the last are killed
		victim.Crash()
		here := theDatabase(w, dest)
		if _, err := catalog.Load(w.Ctx, dest.Client); here == dest && err != nil {
			_, err := catalog.Load(w.Ctx, w.Client)
			require.ErrorContains(w.T, err, "keep both stores")
		}
		require.Equal(w.T, want, here.Read())
		write(here, want, rig.Data{"c": "between", "x": "between"})
		require.NoError(w.T, victim.Land(w.Ctx))
		require.Same(w.T, here, theDatabase(w, dest))

		require.NoError(w.T, run(w.Process("again"), catalog.Move, dest))
		require.Same(w.T, dest, theDatabase(w, dest))
		_, err := w.Process("late").TryDB()
		require.ErrorContains(w.T, err, "the database has moved to "+dest.Store())
		require.NotContains(w.T, strings.Join(w.Keys(""), " "), "/tables/")

		decision, err := dest.Process("asker").Node().Outcome(w.Ctx, id)
		require.NoError(w.T, err)
		require.Equal(w.T, kernel.Committed, decision.Outcome)
		_, err = garbage.Collect(w.Ctx, dest.Client)
		require.NoError(w.T, err)
		require.Equal(w.T, want, dest.Read())
		dest.Check()
	})
}

func TestBranchAndCopyAreKilledAtEveryRequest(t *testing.T) {
	for kind, pins := range map[catalog.Kind]int{catalog.Branch: 1, catalog.Copy: 0} {
		t.Run(string(kind), func(t *testing.T) {
			atEveryRequest(t, 40, map[string]fault.Fate{"lands late": fault.LandLate}, func(w, dest *rig.World, victim *rig.Process) {
				want, _ := fill(w)
				_ = run(victim, kind, dest) // all but the last are killed
				victim.Crash()
				if err := run(w.Process("again"), kind, dest); err != nil {
					require.ErrorContains(w.T, err, "there is a database already")
				}
				require.Len(w.T, w.Keys(catalog.PinPrefix), pins)
				require.NoError(w.T, victim.Land(w.Ctx))
				require.Equal(w.T, want, w.Read())
				write(dest, want, rig.Data{"c": "own", "z": "own"})
				require.Equal(w.T, want, dest.Read())
				dest.Check()
			})
		})
	}
}

func TestAWriterThatComesBeforeTheHandOverCallsTheMoveOff(t *testing.T) {
	for _, key := range []string{".checkpoint", "format"} {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			dest, copied := w.Another(), false
			want, _ := fill(w)
			mover := w.Process("mover")
			stall := mover.Hold(func(r fault.Request) bool {
				copied = copied || rig.Is(bucket.KindPut, "0000000000-")(r)
				return copied && rig.Is(bucket.KindPut, key)(r)
			})
			moved := rig.Go(func() error { return run(mover, catalog.Move, dest) })
			<-stall.Reached
			write(w, want, rig.Data{"c": "meanwhile"})
			stall.Resume()
			require.ErrorIs(t, <-moved, catalog.ErrWithdrawn)
			require.Same(t, w, theDatabase(w, dest))
			require.NoError(t, run(mover, catalog.Move, dest))
			require.Equal(t, want, dest.Read())
		})
	}
}

func TestNothingThatWasOpenServesTheOldPlace(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		dest, p := w.Another(), w.Process("zombie")
		zombie, reader := p.Node(), w.Process("reader", picket.ReadOnly()).DB()
		zombie.Put(rig.Data{"a": "v"})
		stall := p.Freeze(rig.Is(bucket.KindPut, "/log/"))
		late := rig.Go(func() error { return zombie.TryPut(rig.Data{"a": "zombie"}) })
		<-stall.Reached
		require.NoError(t, run(w.Process("mover"), catalog.Move, dest))
		stall.Resume()
		require.Error(t, <-late)
		time.Sleep(time.Minute)
		require.ErrorIs(t, zombie.TryPut(rig.Data{"a": "reopened"}), catalog.ErrMoved)
		_, err := rig.Read(w.Ctx, reader)
		require.ErrorIs(t, err, catalog.ErrMoved)
		require.Equal(t, rig.Data{"a": "v"}, dest.Read())
	})
}

func TestAMoverThatWakesAfterAnotherHasFinishedHarmsNothing(t *testing.T) {
	for at, reached := 1, true; reached; at++ {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			dest, other, puts := w.Another(), w.Another(), 0
			want, _ := fill(w)
			slow, goal := w.Process("slow"), []*rig.World{dest, other}[at%2]
			stall := slow.Freeze(func(r fault.Request) bool {
				if r.Kind == bucket.KindPut {
					puts++
				}
				return puts == (at+1)/2
			})
			woken := rig.Go(func() error { return run(slow, catalog.Move, goal) })
			reached = rig.Pending(woken)
			if reached {
				if err := run(w.Process("quick"), catalog.Move, dest); !errors.Is(err, catalog.ErrMoved) {
					require.NoError(t, err)
				}
			}
			here := theDatabase(w, dest, other)
			write(here, want, rig.Data{"c": "new", "z": "new"})
			stall.Resume()
			t.Log(<-woken) // it may lose, or find its work done
			require.Same(t, here, theDatabase(w, dest, other))
			require.Equal(t, want, here.Read())
			here.Check()
		})
	}
}

// churn overwrites everything, and waits until all that is old has been compacted away and collected.
func churn(n rig.Node, seed byte) {
	n.Put(rig.Noise("a", 1000, seed))
	n.Put(rig.Noise("z", 1000, seed))
	time.Sleep(time.Minute)
}

func TestABranchIsWholeAfterItsSourceHasSplitCompactedAndCollected(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		branch, twig, whole := w.Another(), w.Another(), w.Another()
		n := w.Process("writer", picket.WithRetention(10*time.Second)).Node()
		churn(n, 1)
		want, lent, p := w.Read(), w.Keys("cell/1/tables/"), w.Process("brancher")
		require.NoError(t, run(p, catalog.Branch, branch))
		require.Less(t, p.TakeCounts().BytesWritten, 64<<10)
		churn(n, 2)
		n.Split("m")
		churn(n, 3)
		require.True(t, maps.Equal(want, branch.Read()))

		write(branch, want, rig.Data{"own": "v"})
		require.NotContains(t, w.Read(), "own")
		require.NoError(t, run(branch.Process("brancher"), catalog.Branch, twig))
		require.ErrorContains(t, clone.Release(w.Ctx, p.Config, branch.Store()), "is still there")
		require.ErrorContains(t, run(branch.Process("mover"), catalog.Move, whole), twig.Store())

		// The twig has a pin of its own on the first store's tables.
		pins, err := catalog.ReadPins(w.Ctx, w.Client)
		require.NoError(t, err)
		require.Len(t, pins, 2)
		require.NoError(t, w.Client.Delete(w.Ctx, pins[slices.IndexFunc(pins, func(p catalog.Pin) bool { return p.Store == branch.Store() })].Key()))
		time.Sleep(time.Minute)
		twig.Check()
		require.NoError(t, run(twig.Process("mover"), catalog.Move, whole))
		time.Sleep(time.Minute)
		require.NotEmpty(t, lent)
		require.Empty(t, w.Keys("cell/1/tables/"))
		require.True(t, maps.Equal(want, whole.Read()))
		whole.Check()
	})
}

func TestABranchStartsOverIfItsPinComesTooLate(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		branch := w.Another()
		n, p := w.Process("writer", picket.WithRetention(10*time.Second)).Node(), w.Process("brancher")
		churn(n, 1)
		stall := p.Hold(rig.Is(bucket.KindPut, catalog.PinPrefix))
		made := rig.Go(func() error { return run(p, catalog.Branch, branch) })
		<-stall.Reached
		churn(n, 2)
		stall.Resume()
		require.NoError(t, <-made)
		require.True(t, maps.Equal(w.Read(), branch.Read()))
		require.Len(t, w.Keys(catalog.PinPrefix), 1)

		empty(branch)
		require.NoError(t, clone.Release(w.Ctx, p.Config, branch.Store()))
		require.Empty(t, w.Keys(catalog.PinPrefix))
	})
}

func TestTrapACollectorMissesAPinThatIsWrittenWhileItRuns(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		branch := w.Another()
		n, collector := w.Process("writer", picket.WithRetention(10*time.Second)).Node(), w.Process("collector")
		churn(n, 1)
		want := w.Read()
		stall := collector.Hold(rig.Is(bucket.KindGet, "/manifest"))
		done := rig.Go(func() error {
			_, err := garbage.Collect(w.Ctx, bucket.NewClient(collector))
			return err
		})
		<-stall.Reached

		// By the time the collector reads a manifest, only the pin names the tables that it has listed.
		require.NoError(t, run(w.Process("brancher"), catalog.Branch, branch))
		churn(n, 2)
		require.NoError(t, n.Close())
		write(w, rig.Data{}, rig.Data{"in a later epoch": "v"})
		stall.Resume()
		require.NoError(t, <-done)
		branch.Check()
		require.True(t, maps.Equal(want, branch.Read()))
	})
}

func TestABranchOfThePastHasItsHistoryAndNothingLater(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		branch := w.Another()
		n := w.Process("writer", picket.WithRetention(time.Hour)).Node()
		n.Put(rig.Data{"a": "1", "z": "1"})
		first := n.Clock().Now()
		n.Put(rig.Data{"a": "2", "z": "2"})
		second := n.Clock().Now()
		n.Put(rig.Data{"a": "3", "b": "3"})
		n.Checkpoint()
		n.Put(rig.Data{"y": "4", "z": "4"})
		require.NoError(t, runAt(w.Process("brancher"), catalog.Branch, branch, second))

		db := branch.Process("writer").DB()
		require.NoError(t, rig.Put(w.Ctx, db, rig.Data{"a": "own"}))
		past, err := rig.Read(w.Ctx, db, picket.AtRevision(int64(first)))
		require.NoError(t, err)
		require.Equal(t, rig.Data{"a": "1", "z": "1"}, past)
		time.Sleep(2 * time.Hour)
		require.Equal(t, rig.Data{"a": "own", "z": "2"}, branch.Read())
		require.ErrorIs(t, runAt(w.Process("brancher"), catalog.Branch, w.Another(), first), picket.ErrTooOld)
		require.Len(t, w.Keys(catalog.PinPrefix), 1)
	})
}

func TestACopyThatDoesNotReadBackIsNotHandedOver(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		dest := w.Another()
		want, _ := fill(w)
		p := w.Process("mover")
		p.SetPlan(func(r fault.Request) fault.Fault {
			if r.Kind == bucket.KindGet && len(dest.Keys(r.Key)) > 0 && strings.HasSuffix(r.Key, ".sst") {
				require.NoError(t, dest.Client.Put(w.Ctx, r.Key, []byte("mangled")))
			}
			return fault.Fault{}
		})
		require.ErrorContains(t, run(p, catalog.Move, dest), "the copy was read back")
		require.Same(t, w, theDatabase(w, dest))
		require.Equal(t, want, w.Read())
	})
}

func TestADatabaseThatIsBeingCreatedInTheDestinationDoesNotSpoilAMove(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		dest := w.Another()
		want, _ := fill(w)
		creator, mover := dest.Process("creator"), w.Process("mover")
		creating := creator.Freeze(rig.Is(bucket.KindPut, "cells"))
		created := rig.Go(func() error { _, err := creator.TryDB(); return err })
		<-creating.Reached
		moving := mover.Hold(rig.Is(bucket.KindPut, ".checkpoint"))
		moved := rig.Go(func() error { return run(mover, catalog.Move, dest) })
		<-moving.Reached
		creating.Resume()
		require.Error(t, <-created)
		moving.Resume()
		require.NoError(t, <-moved)
		require.Equal(t, want, dest.Read())
	})
}

func TestACopyThatHasLostOverwritesNoTableOfTheWinner(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		dest := w.Another()
		n, winner, loser := w.Process("writer").Node(), w.Process("winner"), w.Process("loser")
		n.Put(rig.Data{"a": "v"})
		puts := 0
		winning := winner.Hold(func(r fault.Request) bool {
			if rig.Is(bucket.KindPut, "cells")(r) {
				puts++
			}
			return puts == 2
		})
		won := rig.Go(func() error { return run(winner, catalog.Copy, dest) })
		<-winning.Reached
		// The source's first child and the destination's first cell have one ID, and name their tables alike.
		n.Split("m")
		n.Put(rig.Data{"a": "source"})
		n.Checkpoint()
		losing := loser.Freeze(rig.Is(bucket.KindPut, catalog.PinPrefix))
		lost := rig.Go(func() error { return run(loser, catalog.Copy, dest) })
		<-losing.Reached
		winning.Resume()
		require.NoError(t, <-won)
		own := dest.Process("writer").Node()
		own.Put(rig.Data{"a": "own"})
		own.Checkpoint()
		losing.Resume()
		require.Error(t, <-lost)
		dest.Check()
		require.Equal(t, rig.Data{"a": "own"}, dest.Read())
	})
}

func TestASlowReleaseSparesANewBranchInTheSamePlace(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		branch := w.Another()
		fill(w)
		require.NoError(t, run(w.Process("first"), catalog.Branch, branch))
		empty(branch)
		slow := w.Process("slow")
		stall := slow.Freeze(rig.Is(bucket.KindGet, "cells"))
		released := rig.Go(func() error { return clone.Release(w.Ctx, slow.Config, branch.Store()) })
		<-stall.Reached
		require.NoError(t, run(w.Process("second"), catalog.Branch, branch))
		second := w.Keys(catalog.PinPrefix)[1:]
		stall.Resume()
		require.NoError(t, <-released)
		require.Equal(t, second, w.Keys(catalog.PinPrefix))
	})
}

func TestMovingAHandMadeCopyOfABranchLeavesItsPin(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		branch, twin := w.Another(), w.Another()
		fill(w)
		require.NoError(t, run(w.Process("brancher"), catalog.Branch, branch))
		twin.Load(branch.Save())
		require.NoError(t, run(twin.Process("mover"), catalog.Move, w.Another()))
		require.Len(t, w.Keys(catalog.PinPrefix), 1)
	})
}

func TestCheckNoticesABranchThatWasRenamedAndReleased(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		branch, renamed := w.Another(), w.Another()
		fill(w)
		require.NoError(t, run(w.Process("brancher"), catalog.Branch, branch))
		renamed.Load(branch.Save())
		empty(branch)
		renamed.Check()
		require.NoError(t, clone.Release(w.Ctx, w.Process("releaser").Config, branch.Store()))
		report, err := inspect.Check(w.Ctx, renamed.Process("checker").Config, func(int64) {})
		require.NoError(t, err)
		require.ErrorContains(t, errors.Join(report.Damage...), "has released this branch")
	})
}

func TestASourceThatIsBackFromABackupIsNotFreedByAnEarlierMove(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		dest := w.Another()
		want, _ := fill(w)
		backup, mover := w.Save(), w.Process("mover")
		mover.SetPlan(func(r fault.Request) fault.Fault {
			if r.Kind == bucket.KindDelete {
				return fault.Fault{Fate: fault.NeverSend}
			}
			return fault.Fault{}
		})
		require.ErrorContains(t, run(mover, catalog.Move, dest), "not finished")
		empty(w)
		w.Load(backup)
		require.ErrorContains(t, run(w.Process("again"), catalog.Move, dest), "there is a database already")
		require.Equal(t, want, w.Read())
	})
}
