package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/testing/rig"
)

var logWrite = rig.Is(bucket.KindPut, "/log/")

func TestTrapConditionalPutLandsAndItsReplyIsLost(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		p.SetPlan(func(r fault.Request) fault.Fault {
			if r.Kind == bucket.KindPut {
				return fault.Fault{Fate: fault.LoseReply}
			}
			return fault.Fault{}
		})
		// The log, the lease and the manifest each find their own write, and take it for no rival's.
		n.Put(rig.Data{"k": "1"})
		time.Sleep(2 * time.Minute)
		require.NoError(w.T, n.Close())
		require.Equal(w.T, rig.Data{"k": "1"}, w.Read())
		m, err := wal.New(w.Client, "cell/1/").Manifest(w.Ctx)
		require.NoError(w.T, err)
		require.EqualValues(w.T, 1, m.Epoch)
	})
}

func TestTrapCollectingASealRevivesTheZombie(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("zombie")
		zombie := p.Node()
		zombie.Put(rig.Data{"10": ""})
		stall := p.Freeze(logWrite)
		var late []<-chan error
		for i := range 5 { // several PUTs are in flight, and all but the first find an empty slot
			late = append(late, rig.Go(func() error { return zombie.TryPut(rig.Data{fmt.Sprint(777 + i): ""}) }))
			time.Sleep(20 * time.Millisecond)
		}
		for range 3 {
			successor := w.Process("successor").Node()
			successor.Put(rig.Data{"99": ""})
			successor.Checkpoint()
			require.NoError(w.T, successor.Close())
		}
		stall.Resume()
		for _, result := range late {
			err := <-result
			require.ErrorIs(w.T, err, kv.ErrFenced)
			require.ErrorIs(w.T, err, kernel.ErrUnknown)
		}
		require.Equal(w.T, rig.Data{"10": "", "99": ""}, w.Read())
		w.Check()
	})
}

func TestTrapContenderPausesAndWakesAfterASuccessorHasCollected(t *testing.T) {
	at := 1
	for reached := true; reached && !t.Failed(); at++ {
		rig.Run(t, nil, func(w *rig.World) {
			first := w.Process("first", picket.WithRetention(time.Second))
			n := first.Node()
			n.Put(rig.Data{"checkpointed": ""})
			n.Checkpoint()
			n.Put(rig.Data{"logged": ""})
			first.Crash()
			time.Sleep(time.Minute)

			contender, seen := w.Process("contender", picket.WithLeaseWait(0)), 0
			stall := contender.Freeze(func(fault.Request) bool { seen++; return seen == at })
			woken := rig.Go(func() error {
				n, err := contender.TryNode()
				if err == nil {
					err = n.TryPut(rig.Data{"contender": ""})
				}
				return err
			})
			select {
			case <-stall.Reached:
			case err := <-woken:
				require.NoError(w.T, err)
				reached = false
				stall.Resume()
				return
			}
			successor := w.Process("successor").Node()
			for range 3 {
				successor.Put(rig.Data{"successor": ""})
				time.Sleep(2 * time.Second)
				successor.Checkpoint()
			}
			stall.Resume()
			err := <-woken
			require.Error(w.T, err, "paused at request %d", at)
			require.NotErrorIs(w.T, err, picket.ErrDamaged, "paused at request %d", at)

			successor.Put(rig.Data{"after": ""})
			require.Equal(w.T, rig.Data{"checkpointed": "", "logged": "", "successor": "", "after": ""}, w.Read())
			w.Check()
		})
	}
	require.Greater(t, at, 15)
}

func TestTrapSlotIsCollectedAndALateContenderSealsItsPlace(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		// The slot lands only after the contender has seen it empty, and the read-back hangs.
		sent := false
		readBack := p.HoldAfter(func(r fault.Request) (bool, fault.Fault) {
			if !sent && logWrite(r) {
				sent = true
				return false, fault.Fault{Fate: fault.LandLate}
			}
			return sent, fault.Fault{}
		})
		result := rig.Go(func() error { return n.TryPut(rig.Data{"k": "landed"}) })
		contender := w.Process("contender")
		sealing := contender.Freeze(logWrite)
		opened := rig.Go(func() error { _, err := contender.TryNode(); return err })
		<-sealing.Reached
		require.NoError(w.T, p.Land(w.Ctx))

		successor := w.Process("successor").Node()
		successor.Checkpoint()
		sealing.Resume()
		require.ErrorIs(w.T, <-opened, kv.ErrFenced)
		readBack.Resume()

		err := <-result
		require.ErrorIs(w.T, err, kv.ErrFenced)
		unknown, ok := errors.AsType[*kernel.UnknownError](err)
		require.True(w.T, ok, "a seal in its slot does not show that the write is not in the log: %v", err)
		decision, err := successor.Outcome(w.Ctx, unknown.ID)
		require.NoError(w.T, err)
		require.Equal(w.T, kernel.Committed, decision.Outcome)
		require.Equal(w.T, rig.Data{"k": "landed"}, w.Read())
	})
}

func TestTrapSlotsAreCollectedUnderAReaderAndALateSealHidesTheGap(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		stalled := p.Freeze(logWrite)
		written := rig.Go(func() error { return n.TryPut(rig.Data{"in the gap": ""}) })
		contender := w.Process("contender")
		sealing := contender.Freeze(logWrite)
		opened := rig.Go(func() error { _, err := contender.TryNode(); return err })
		<-sealing.Reached
		stalled.Resume()
		require.NoError(w.T, <-written)

		r := w.Process("reader", picket.ReadOnly())
		db := r.DB()
		listing := r.Hold(rig.Is(bucket.KindList, "/log/"))
		read := rig.Go(func() rig.Data { data, _ := rig.Read(w.Ctx, db); return data })
		<-listing.Reached

		p.Crash()
		successor := w.Process("successor").Node()
		successor.Checkpoint()
		sealing.Resume()
		require.Error(w.T, <-opened)
		listing.Resume()
		require.Equal(w.T, rig.Data{"in the gap": ""}, <-read)
	})
}

func TestTrapAReplyBuiltOnTheOpenBatchOutlivesAFence(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("zombie")
		n := p.Node()
		c, ctx := n.Cell("k"), w.Ctx
		stale := n.Request("", rig.Data{"other": ""})
		stale.Reads = span.NewSet(span.Point([]byte("k")))
		staged := n.Request("", rig.Data{"staged": ""})
		_, err := c.Stage(ctx, staged)
		require.NoError(w.T, err)

		stall := p.Freeze(logWrite)
		pending := n.Request("", rig.Data{"k": "never durable"})
		commit := func(r kv.Request) error { _, err := c.Commit(ctx, r, kernel.Proposal{}); return err }
		replies := map[string]<-chan error{"the commit": rig.Go(func() error { return commit(pending) })}
		<-stall.Reached
		for name, ask := range map[string]func() error{
			"a value":          func() error { _, err := c.Get(ctx, []byte("k"), n.Clock().Now()); return err },
			"a vote":           func() error { _, err := c.Stage(ctx, n.Request("", rig.Data{"v": ""})); return err },
			"an outcome":       func() error { _, err := c.Resolve(ctx, pending.ID); return err },
			"a repeat":         func() error { return commit(pending) },
			"a failed compare": func() error { return commit(stale) },
			"an applied":       func() error { return c.Apply(ctx, staged.ID, kernel.Decision{Outcome: kernel.Aborted}) },
		} {
			replies[name] = rig.Go(ask)
		}
		time.Sleep(time.Second)
		for name, reply := range replies {
			require.True(w.T, rig.Pending(reply), "%s left early", name)
		}
		w.Process("successor").Node()
		stall.Resume()
		for name, reply := range replies {
			err := <-reply
			require.ErrorIs(w.T, err, kv.ErrStopped, name)
			require.NotErrorIs(w.T, err, kv.ErrConflict, name)
		}
		require.Empty(w.T, w.Read())
	})
}

func TestTrapDeletesAreNotFenced(t *testing.T) {
	for name, from := range map[string]func(fault.Request) bool{
		"before its upload":     rig.Is(bucket.KindPut, "/tables/"),
		"before its swap":       rig.Is(bucket.KindPut, "/manifest"),
		"before its collection": rig.Is(bucket.KindList, "/tables/"),
		"before the log's":      rig.Is(bucket.KindList, "/log/"),
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, nil, func(w *rig.World) {
				p, want := w.Process("zombie", picket.WithRetention(time.Second)), rig.Data{}
				zombie := p.Node()
				fill := func(n rig.Node, key string) {
					want[key] = strings.Repeat(key, 100)
					n.Put(rig.Data{key: want[key]})
				}
				fill(zombie, "a")
				zombie.Checkpoint()
				fill(zombie, "b")
				stall := p.Hold(from)
				writer := zombie.Cell("a")
				checkpointed := rig.Go(func() error { return writer.Checkpoint(w.Ctx) })
				require.True(w.T, rig.Pending(checkpointed))
				time.Sleep(2 * time.Second) // its hedges come to the same stall
				// Only the checkpoint wakes. The lease would stop it, and the collector has deletes of its own.
				p.Hold(func(fault.Request) bool { return true })

				successor := w.Process("successor").Node()
				fill(successor, "c")
				successor.Checkpoint()
				fill(successor, "d")
				before := w.Keys("cell/1/")
				p.TakeCounts()
				p.SetPlan(nil)
				stall.Resume()
				if err := <-checkpointed; err != nil {
					require.ErrorIs(w.T, err, kv.ErrFenced)
					require.Zero(w.T, p.TakeCounts().Requests[bucket.KindDelete], "it deleted after a swap that was superseded")
					require.Subset(w.T, w.Keys("cell/1/"), before)
				}
				require.Equal(w.T, want, w.Read())
				w.Check()
			})
		})
	}
}

func TestTrapSuccessorWithASlowClockCommitsBelowAServedSnapshot(t *testing.T) {
	for name, leave := range map[string]func(*rig.Process, rig.Node){
		"crash":   func(p *rig.Process, _ rig.Node) { p.Crash() },
		"release": func(_ *rig.Process, n rig.Node) { _ = n.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, nil, func(w *rig.World) {
				p := w.Process("fast", rig.ClockOff(50*time.Second))
				n := p.Node()
				time.Sleep(10 * time.Second)
				// A read leaves no trace in the log.
				served, err := n.Snapshot(w.Ctx, kv.Read{At: kv.Now})
				require.NoError(w.T, err)
				_, err = served.Get(w.Ctx, []byte("k"))
				require.NoError(w.T, err)
				leave(p, n)

				// One that gives up while it waits must not lower the ceiling either.
				ctx, cancel := context.WithTimeout(w.Ctx, 25*time.Second)
				defer cancel()
				_, err = embedded.Open(ctx, w.Process("impatient").Config)
				require.ErrorIs(w.T, err, context.DeadlineExceeded)

				slow := w.Process("slow").Node()
				revision, err := slow.Commit(w.Ctx, slow.Request("", rig.Data{"k": "v"}))
				require.NoError(w.T, err)
				require.Greater(w.T, revision, served.Revision())
				require.Less(w.T, revision.Sub(slow.Clock().Physical()), time.Second, "it jumped, and did not wait")
			})
		})
	}
}

func TestAClockFarBehindTheLastWriterIsRefused(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		require.NoError(w.T, w.Process("fast", rig.ClockOff(time.Hour)).Node().Close())
		_, err := w.Process("right").TryNode()
		require.ErrorIs(w.T, err, lease.ErrClockBehind)
		require.ErrorContains(w.T, err, `"fast"`)
	})
}

func TestExpiryIsJudgedByTheBucketsClock(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("holder")
		p.Node()
		time.Sleep(10 * time.Minute)
		_, err := w.Process("fast", rig.ClockOff(time.Hour), picket.WithLeaseWait(time.Minute)).TryNode()
		require.ErrorIs(w.T, err, kv.ErrNotCellWriter)
		require.ErrorContains(w.T, err, `cell 1 is held by node "holder"`)

		// A node that has just started gives an old lease no fresh life.
		p.Crash()
		time.Sleep(32 * time.Second)
		w.Process("new", picket.WithLeaseWait(0)).Node()
	})
}

func TestAWriterServesNothingOutsideItsWindow(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("zombie")
		n := p.Node()
		n.Put(rig.Data{"hot": "old", "cold": "old"})
		c := n.Cell("hot")
		_, err := c.Get(w.Ctx, []byte("hot"), n.Clock().Now()) // from here on, memory answers for it
		require.NoError(w.T, err)

		p.Freeze(func(fault.Request) bool { return true })
		w.Process("successor").Node().Put(rig.Data{"hot": "new", "cold": "new"})
		for _, key := range []string{"hot", "cold"} {
			_, err = c.Get(w.Ctx, []byte(key), n.Clock().Now())
			require.ErrorIs(w.T, err, lease.ErrLost, key)
		}
	})
}

func TestTheWindowIsCheckedAfterARead(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		n := w.Process("first").Node()
		for i := range 2000 {
			n.Put(rig.Data{fmt.Sprint(i): fmt.Sprintf("%x", noise(i, 500))})
		}
		require.NoError(w.T, n.Close())

		p := w.Process("zombie")
		n = p.Node()
		c, at := n.Cell("k"), n.Clock().Now()
		stall := p.Freeze(rig.Is(bucket.KindGet, ".sst"))
		read := rig.Go(func() error { _, err := c.Get(w.Ctx, []byte("500"), at); return err })
		require.True(w.T, rig.Pending(read), "the read must go to the bucket")
		time.Sleep(time.Minute)
		stall.Resume()
		require.ErrorIs(w.T, <-read, kv.ErrStopped)
	})
}

func TestAWriterComesBackWhenTheBucketDoes(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		n.Put(everywhere("", "1"))
		p.Crash()
		require.ErrorIs(w.T, n.TryPut(everywhere("", "2")), fault.ErrInjected)
		time.Sleep(10 * time.Minute)
		p.SetPlan(nil)
		time.Sleep(time.Minute)
		require.Equal(w.T, everywhere("", "1"), w.Read())
		n.Put(everywhere("", "3"))
		require.Equal(w.T, everywhere("", "3"), w.Read())
	})
}

func TestAWriterComesBackAfterANamesakeHasGuardedAgainstIt(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		p := w.Process("host")
		n := p.Node()
		stall := p.Freeze(rig.Is(bucket.KindPut, "cell/1/log/"))
		lost := rig.Go(func() error { return n.TryPut(everywhere("", "staged")) })
		namesake := w.Process("host").Node()
		namesake.Put(everywhere("", "namesake"))
		require.EqualValues(w.T, 2, namesake.Cell("a").Guarded("host"))
		require.NoError(w.T, namesake.Close())
		stall.Resume()
		require.Error(w.T, <-lost)
		time.Sleep(time.Minute)
		n.Put(everywhere("", "back"))
		require.Equal(w.T, everywhere("", "back"), w.Read())
	})
}

func TestOfWritersThatStartTogetherOneGetsEveryCell(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		var results []<-chan error
		for i := range uint64(8) {
			p := w.Process(fmt.Sprint("n", i), picket.WithLeaseWait(0))
			p.SetPlan(fault.Random(i, 20*time.Millisecond, 0))
			results = append(results, rig.Go(func() error { _, err := p.TryNode(); return err }))
		}
		winners := 0
		for _, result := range results {
			if err := <-result; err == nil {
				winners++
			} else {
				require.ErrorIs(w.T, err, kv.ErrNotCellWriter)
			}
		}
		require.Equal(w.T, 1, winners)
	})
}

func TestACleanStopFreesTheCellsAtOnce(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		require.NoError(w.T, w.Process("first").Node().Close())
		second := w.Process("second", picket.WithLeaseWait(0))
		began := hlc.NewRuntime(0)
		second.Node().Put(everywhere("", "v"))
		require.Less(w.T, began.Monotonic(), 100*time.Millisecond, "in virtual time")
	})
}
