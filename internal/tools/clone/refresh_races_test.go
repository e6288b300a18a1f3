package clone_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/garbage"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/inspect"
)

// A stale is a source and a copy of an earlier moment. A refresh patches the first cell, and replaces the second's tables.
type stale struct {
	source, dest fstest.MapFS
	old, new     rig.Data
}

func newStale(t *testing.T) (s stale) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		dest := w.Another()
		n := w.Process("writer").Node()
		n.Put(rig.Noise("a", 20, 1))
		n.Put(rig.Data{"z": "old"})
		refresh(w, dest)
		s.old = w.Read()
		n.Put(rig.Data{"a": "new", "z": "new"})
		n.Checkpoint()
		require.NoError(t, n.Close())
		s.source, s.dest, s.new = w.Save(), dest.Save(), w.Read()
	})
	return s
}

// load fills the first two worlds of a scenario.
func (s stale) load(w, dest *rig.World) {
	w.Load(s.source)
	dest.Load(s.dest)
	time.Sleep(time.Minute)
}

func (s stale) run(t *testing.T, scenario func(w, dest *rig.World)) {
	rig.Run(t, nil, func(w *rig.World) {
		dest := w.Another()
		s.load(w, dest)
		scenario(w, dest)
	})
}

// atEach runs a scenario for each request that matches. That is given a function which
// starts some work, and returns once the work's process is frozen at that request, or has finished.
func (s stale) atEach(t *testing.T, match func(fault.Request) bool, scenario func(w, dest *rig.World, pause pauser)) {
	at := 1
	for reached := true; reached && !t.Failed(); at++ {
		s.run(t, func(w, dest *rig.World) {
			scenario(w, dest, func(p *rig.Process, work func() error) func() error {
				seen := 0
				stall := p.Freeze(func(r fault.Request) bool {
					if match(r) {
						seen++
					}
					return seen == at
				})
				done := rig.Go(work)
				select {
				case err := <-done:
					reached = false
					return func() error { return err }
				case <-stall.Reached:
					synctest.Wait()
				}
				return func() error {
					stall.Resume()
					return <-done
				}
			})
		})
	}
	require.Greater(t, at, 4, "the scenario made too few requests")
}

type pauser func(p *rig.Process, work func() error) (resume func() error)

// changes picks the requests that another process can tell apart, but for the probe's.
func changes(r fault.Request) bool {
	return (r.Kind == bucket.KindPut || r.Kind == bucket.KindDelete) && r.Key != bucket.ProbeKey && r.Key != bucket.ClockKey
}

func refresh(w, dest *rig.World) {
	w.T.Helper()
	require.NoError(w.T, run(w.Process("copier"), catalog.Copy, dest))
}

func collect(w *rig.World) {
	_, err := garbage.Collect(w.Ctx, w.Client)
	require.NoError(w.T, err)
}

func requireHolds(w *rig.World, want rig.Data) {
	w.T.Helper()
	w.Check()
	require.True(w.T, maps.Equal(want, w.Read()), "the store has other keys or values")
}

// requireTidy requires a copy to have only what its layout names, and its source to keep nothing for it.
func requireTidy(w, dest *rig.World) {
	w.T.Helper()
	layout, err := catalog.ReadLayout(w.Ctx, dest.Client)
	require.NoError(w.T, err)
	want := map[string]bool{"cells": true, "format": true, bucket.ProbeKey: true, bucket.ClockKey: true}
	claims, err := garbage.Claims(w.Ctx, dest.Client, layout.Cells)
	require.NoError(w.T, err)
	for i, info := range layout.Cells {
		maps.Copy(want, claims[i].Kept)
		want[info.LeaseKey()], want[info.Folder()+"manifest"] = true, true
	}
	require.Equal(w.T, slices.Sorted(maps.Keys(want)), dest.Keys(""))
	require.Empty(w.T, w.Keys(catalog.PinPrefix))
}

func TestARefreshIsKilledAtEveryRequest(t *testing.T) {
	s := newStale(t)
	var old, landed atomic.Int64
	t.Run("killed", func(t *testing.T) {
		atEveryRequest(t, 60, map[string]fault.Fate{"lands late": fault.LandLate}, func(w, dest *rig.World, victim *rig.Process) {
			s.load(w, dest)
			_ = run(victim, catalog.Copy, dest) // all but the last are killed
			victim.Crash()
			if got := dest.Read(); maps.Equal(got, s.old) {
				old.Add(1)
			} else {
				require.True(w.T, maps.Equal(got, s.new), "it is neither moment")
				landed.Add(1)
			}
			refresh(w, dest)
			requireTidy(w, dest)
			require.NoError(w.T, victim.Land(w.Ctx))
			require.True(w.T, maps.Equal(s.new, dest.Read()))
		})
	})
	require.Positive(t, old.Load())
	require.Positive(t, landed.Load())
}

func TestTrapAWriterOpensACopyDuringARefresh(t *testing.T) {
	s := newStale(t)
	s.atEach(t, changes, func(w, dest *rig.World, pause pauser) {
		copier := w.Process("copier")
		resume := pause(copier, func() error { return run(copier, catalog.Copy, dest) })
		want := dest.Read()
		n := dest.Process("rescuer").Node()
		n.Put(rig.Data{"a": "own", "z": "own"})
		n.Checkpoint()
		collect(dest)
		if err := resume(); maps.Equal(want, s.old) {
			require.ErrorIs(t, err, catalog.ErrOpened)
		} else {
			require.NoError(t, err)
		}
		maps.Copy(want, rig.Data{"a": "own", "z": "own"})
		requireHolds(dest, want)
		require.Empty(t, w.Keys(catalog.PinPrefix))
	})
}

func TestTrapAWriterPausesWhileItOpensACopy(t *testing.T) {
	s := newStale(t)
	// Once it has a tenure, a writer is past the catalog.
	early := func(r fault.Request) bool {
		return !strings.Contains(r.Key, "/") || r.Kind == bucket.KindPut && strings.HasSuffix(r.Key, "/lease")
	}
	s.atEach(t, early, func(w, dest *rig.World, pause pauser) {
		rescuer := dest.Process("rescuer")
		resume := pause(rescuer, func() error {
			db, err := rescuer.TryDB()
			if err != nil {
				return err
			}
			return errors.Join(rig.Put(w.Ctx, db, rig.Data{"own": "v"}), db.Close())
		})
		want := maps.Clone(s.new)
		if err := run(w.Process("copier"), catalog.Copy, dest); err != nil {
			require.ErrorIs(t, err, catalog.ErrOpened)
			want = maps.Clone(s.old)
		}
		require.NoError(t, resume())
		want["own"] = "v"
		requireHolds(dest, want)
	})
}

func TestTrapASlowRefreshWakesAfterALaterOne(t *testing.T) {
	s := newStale(t)
	s.atEach(t, changes, func(w, dest *rig.World, pause pauser) {
		slow, want := w.Process("slow"), maps.Clone(s.new)
		resume := pause(slow, func() error { return run(slow, catalog.Copy, dest) })
		write(w, want, rig.Data{"a": "newer", "z": "newer"})
		refresh(w, dest)
		require.NoError(t, resume())
		requireHolds(dest, want)
		requireTidy(w, dest)
	})
}

func TestTrapACollectorRunsWhileARefreshStages(t *testing.T) {
	s := newStale(t)
	s.run(t, func(w, dest *rig.World) {
		copier := w.Process("copier")
		stall := copier.Hold(rig.Is(bucket.KindPut, "cells"))
		done := rig.Go(func() error { return run(copier, catalog.Copy, dest) })
		<-stall.Reached
		collect(dest)
		requireHolds(dest, s.old)
		stall.Resume()
		require.NoError(t, <-done)
		requireHolds(dest, s.new)
	})
}

func TestTrapARefreshRunsWhileACollectorDoes(t *testing.T) {
	s := newStale(t)
	s.run(t, func(w, dest *rig.World) {
		collector := dest.Process("collector")
		stall := collector.Hold(rig.Is(bucket.KindGet, "/manifest"))
		done := rig.Go(func() error {
			_, err := garbage.Collect(w.Ctx, bucket.NewClient(collector))
			return err
		})
		<-stall.Reached
		refresh(w, dest)
		stall.Resume()
		require.NoError(t, <-done)
		requireHolds(dest, s.new)
	})
}

// A killed refresh leaves a table of the source's. The next, of an earlier moment, has no use for it, and its delete is slow.
func TestTrapARefreshTakesUpATableThatIsBeingDeleted(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		dest := w.Another()
		n := w.Process("writer").Node()
		n.Put(rig.Data{"a": "first"})
		refresh(w, dest)
		slow := w.Process("slow")
		reserving := slow.Freeze(rig.Is(bucket.KindPut, "format"))
		done := rig.Go(func() error { return run(slow, catalog.Copy, dest) })
		<-reserving.Reached
		n.Put(rig.Noise("b", 20, 1))
		n.Checkpoint()
		killAt(w, dest, rig.Is(bucket.KindPut, "/manifest"))

		deleting := slow.Hold(rig.Is(bucket.KindDelete, ".sst"))
		reserving.Resume()
		<-deleting.Reached
		refresh(w, dest)
		deleting.Resume()
		require.NoError(t, <-done)
		requireHolds(dest, w.Read())
	})
}

// killAt runs a copy whose process dies at the first request that matches.
func killAt(w, dest *rig.World, match func(fault.Request) bool) {
	var dead atomic.Bool
	victim := w.Process("victim")
	victim.SetPlan(func(r fault.Request) fault.Fault {
		if dead.Load() || match(r) {
			dead.Store(true)
			return rig.Denied
		}
		return fault.Fault{}
	})
	require.Error(w.T, run(victim, catalog.Copy, dest))
}

func TestAReaderOfACopyGetsOneMomentOrIsToldToOpenItAgain(t *testing.T) {
	s := newStale(t)
	readers := map[string]func(*rig.World, *rig.Process) error{
		"scan": func(w *rig.World, p *rig.Process) error {
			db, err := p.TryDB()
			if err != nil {
				return err
			}
			got, err := rig.Read(w.Ctx, db)
			if err == nil && !maps.Equal(got, s.old) && !maps.Equal(got, s.new) {
				return errors.New("it is neither moment")
			}
			return err
		},
		"status": func(w *rig.World, p *rig.Process) error {
			_, err := inspect.ReadStatus(w.Ctx, p.Config)
			return err
		},
		"check": func(w *rig.World, p *rig.Process) error {
			report, err := inspect.Check(w.Ctx, p.Config, func(int64) {})
			return errors.Join(err, errors.Join(report.Damage...))
		},
	}
	// What a reader does to the second cell is enough, since a refresh deletes all of that.
	second := func(r fault.Request) bool {
		owner, ok := catalog.Owner(r.Key)
		return r.Key == "cells" || ok && owner.ID%2 == 0
	}
	for name, read := range readers {
		s.atEach(t, second, func(w, dest *rig.World, pause pauser) {
			p := dest.Process("reader", picket.ReadOnly())
			resume := pause(p, func() error { return read(dest, p) })
			refresh(w, dest)
			if err := resume(); err != nil {
				require.NotEqual(t, "check", name, err)
				require.ErrorIs(t, err, catalog.ErrRefreshed, name)
			}
		})
	}
}

func TestASnapshotOfACopyLosesItsTablesToARefresh(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		dest := w.Another()
		n := w.Process("writer", picket.WithRetention(10*time.Second)).Node()
		churn(n, 1)
		refresh(w, dest)
		tx, err := dest.Process("reader", picket.ReadOnly()).DB().Begin(w.Ctx)
		require.NoError(t, err)
		churn(n, 2)
		refresh(w, dest)
		_, err = rig.Contents(tx)
		require.ErrorIs(t, err, catalog.ErrRefreshed)
	})
}

// The refresh has not tidied, so all of the reader's moment is still there. But the new lineage is not that moment's.
func TestTrapAReaderTakesTheLineageOfALaterMoment(t *testing.T) {
	s := newStale(t)
	s.run(t, func(w, dest *rig.World) {
		db := dest.Process("reader", picket.ReadOnly()).DB()
		killAt(w, dest, rig.Is(bucket.KindDelete, ""))
		_, err := rig.Read(w.Ctx, db)
		require.ErrorIs(t, err, catalog.ErrRefreshed)
	})
}

// The refresh has read the pins before there was one, and has yet to delete the manifests that the brancher reads.
func TestTrapABranchPinsAMomentThatARefreshHasReplaced(t *testing.T) {
	s := newStale(t)
	s.run(t, func(w, dest *rig.World) {
		branch, brancher, copier := w.Another(), dest.Process("brancher"), w.Process("copier")
		pinning := brancher.Hold(rig.Is(bucket.KindPut, catalog.PinPrefix))
		branched := rig.Go(func() error { return run(brancher, catalog.Branch, branch) })
		<-pinning.Reached
		deleting := copier.Hold(rig.Is(bucket.KindDelete, catalog.CellPrefix))
		refreshed := rig.Go(func() error { return run(copier, catalog.Copy, dest) })
		<-deleting.Reached
		pinning.Resume()
		require.NoError(t, <-branched)
		deleting.Resume()
		require.NoError(t, <-refreshed)
		requireHolds(branch, s.new)
	})
}

func TestARefreshSparesWhatABranchAndACopyOfTheCopyNeed(t *testing.T) {
	s := newStale(t)
	s.run(t, func(w, dest *rig.World) {
		branch, onward, copier := w.Another(), w.Another(), dest.Process("copier")
		require.NoError(t, run(dest.Process("brancher"), catalog.Branch, branch))
		refresh(w, dest)
		stall := copier.Freeze(rig.Is(bucket.KindPut, ".sst"))
		copied := rig.Go(func() error { return run(copier, catalog.Copy, onward) })
		<-stall.Reached
		write(w, rig.Data{}, rig.Noise("z", 20, 2))
		refresh(w, dest)
		stall.Resume()
		require.NoError(t, <-copied)
		requireHolds(branch, s.old)
		requireHolds(onward, s.new)
	})
}

func TestTrapASlowRefreshShortensAWritersRetention(t *testing.T) {
	s := newStale(t)
	s.run(t, func(w, dest *rig.World) {
		require.NoError(t, catalog.SetRetention(w.Ctx, w.Client, time.Minute))
		copier := w.Process("copier")
		stall := copier.Hold(rig.Is(bucket.KindPut, "format"))
		done := rig.Go(func() error { return run(copier, catalog.Copy, dest) })
		<-stall.Reached
		dest.Process("rescuer").DB()
		stall.Resume()
		require.ErrorIs(t, <-done, catalog.ErrOpened)
		settings, err := catalog.ReadSettings(w.Ctx, dest.Client)
		require.NoError(t, err)
		require.Equal(t, 24*time.Hour, time.Duration(settings.Retention))
	})
}
