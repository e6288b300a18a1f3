package embedded_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
)

// byHand is a transaction whose coordinator is the test. Its home is the cell of "a", and it is staged at that of "z".
type byHand struct {
	w            *rig.World
	n            rig.Node
	home, staged kv.Request
	prepared     hlc.Timestamp
}

func stageByHand(w *rig.World, n rig.Node, value string) *byHand {
	h := &byHand{w: w, n: n, home: n.Request("a", rig.Data{"a": value}), staged: n.Request("a", rig.Data{"z": value})}
	h.staged.ID = h.home.ID
	var err error
	h.prepared, err = n.Cell("z").Stage(w.Ctx, h.staged)
	require.NoError(w.T, err)
	return h
}

func (h *byHand) tryCommit() (hlc.Timestamp, error) {
	// The name is that of every key, so recovery applies it in every cell.
	return h.n.Cell("a").Commit(h.w.Ctx, h.home, kernel.Proposal{Prepared: int64(h.prepared), Participants: []string{"\x01q\x00"}})
}

func (h *byHand) commit() kernel.Decision {
	revision, err := h.tryCommit()
	require.NoError(h.w.T, err)
	require.Greater(h.w.T, revision, h.prepared)
	return kernel.Decision{Outcome: kernel.Committed, Revision: int64(revision)}
}

func (h *byHand) apply(decision kernel.Decision) {
	require.NoError(h.w.T, h.n.Cell("z").Apply(h.w.Ctx, h.home.ID, decision))
}

func get(w *rig.World, n rig.Node, key string, at hlc.Timestamp) <-chan string {
	c := n.Cell(key)
	return rig.Go(func() string {
		item, err := c.Get(w.Ctx, []byte(key), at)
		if err != nil {
			return err.Error()
		}
		return string(item.Value)
	})
}

func requireNothingInDoubt(w *rig.World, n rig.Node) {
	for _, key := range []string{"a", "m", "z"} {
		unfinished, err := n.Cell(key).Unfinished(w.Ctx, hlc.Max)
		require.NoError(w.T, err)
		require.Empty(w.T, unfinished)
	}
}

func TestAReaderWaitsForAStageAtOrBelowItsSnapshotAndIgnoresALaterOne(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		n := w.Process("writer").Node()
		n.Put(rig.Data{"z": "old"})
		h := stageByHand(w, n, "new")

		earlier, same := get(w, n, "z", h.prepared-1), get(w, n, "z", h.prepared)
		require.False(w.T, rig.Pending(earlier))
		require.True(w.T, rig.Pending(same))
		require.False(w.T, rig.Pending(get(w, n, "y", n.Clock().Now())), "another key")

		decision := h.commit()
		later := get(w, n, "z", n.Clock().Now())
		require.True(w.T, rig.Pending(later))
		h.apply(decision)
		require.Equal(w.T, []string{"old", "old", "new"}, []string{<-earlier, <-same, <-later})
	})
}

func TestABlindWriteWaitsForTheLocksOnWhatAStageReads(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		n := w.Process("writer").Node()
		r := n.Request("a", nil)
		r.Reads = span.NewSet(span.Prefix([]byte("z/")))
		_, err := n.Cell("z").Stage(w.Ctx, r)
		require.NoError(w.T, err)

		n.Put(rig.Data{"z0": "outside"})
		inside := rig.Go(func() error { return n.TryPut(rig.Data{"z/new": "inside"}) })
		require.True(w.T, rig.Pending(inside))
		require.NoError(w.T, n.Cell("z").Apply(w.Ctx, r.ID, kernel.Decision{Outcome: kernel.Aborted}))
		require.NoError(w.T, <-inside)
	})
}

func TestTrapADuplicateStageArrivesAfterApply(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		n := w.Process("writer").Node()
		h := stageByHand(w, n, "first")
		repeated, err := n.Cell("z").Stage(w.Ctx, h.staged)
		require.NoError(w.T, err)
		require.Equal(w.T, h.prepared, repeated)

		decision := h.commit()
		h.apply(decision)
		n.Put(rig.Data{"z": "second"})
		_, err = n.Cell("z").Stage(w.Ctx, h.staged)
		require.NoError(w.T, err)

		want := rig.Data{"a": "first", "z": "second"}
		require.Equal(w.T, want, w.Read())
		require.Equal(w.T, "second", <-get(w, n, "z", n.Clock().Now()))
		n.Put(rig.Data{"z": "third"})
		item, err := n.Cell("z").Get(w.Ctx, []byte("z"), n.Clock().Now())
		require.NoError(w.T, err)
		require.EqualValues(w.T, 3, item.Count)

		again, err := h.tryCommit()
		require.NoError(w.T, err)
		require.EqualValues(w.T, decision.Revision, again, "a commit that is sent twice has committed once")
	})
}

func TestACommitThatIsSentAgainAfterLaterOnesOrARestartIsNotAppliedAgain(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		n.Put(rig.Data{"k": "before"})
		request := n.Request("k", rig.Data{"k": "first"})
		first, err := n.Cell("k").Commit(w.Ctx, request, kernel.Proposal{})
		require.NoError(w.T, err)
		again := func() {
			n.Put(rig.Data{"k": "later"})
			revision, err := n.Cell("k").Commit(w.Ctx, request, kernel.Proposal{})
			require.NoError(w.T, err)
			require.Equal(w.T, first, revision)
			require.Equal(w.T, rig.Data{"k": "later"}, w.Read())
		}
		again()
		p.Crash()
		time.Sleep(time.Minute)
		n = w.Process("successor").Node()
		again()
	})
}

func TestAStageThatWaitsTooLongAsksItsHomeAndTheFirstDecisionStands(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		n := w.Process("writer").Node()
		stageByHand(w, n, "decided").commit()
		time.Sleep(10 * time.Second)
		late := stageByHand(w, n, "late")
		time.Sleep(10 * time.Second)
		requireNothingInDoubt(w, n)

		_, err := late.tryCommit()
		require.ErrorIs(w.T, err, kernel.ErrRolledBack)
		require.Equal(w.T, rig.Data{"a": "decided", "z": "decided"}, w.Read())

		// One slow transaction does not ban its coordinator.
		stageByHand(w, n, "next").commit()
	})
}

func TestAStageIsKeptWhileItsHomeIsOutOfReach(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		h := stageByHand(w, n, "v")
		h.commit()
		p.SetPlan(func(r fault.Request) fault.Fault {
			if rig.Is(bucket.KindPut, "cell/1/")(r) {
				return rig.Denied
			}
			return fault.Fault{}
		})
		require.Error(w.T, n.Cell("a").Checkpoint(w.Ctx))
		read := get(w, n, "z", n.Clock().Now())
		time.Sleep(10 * time.Minute)
		require.True(w.T, rig.Pending(read))

		p.SetPlan(nil)
		require.Equal(w.T, "v", <-read)
	})
}

func TestTrapAZombieCoordinatorIsRefusedAlsoAfterReplay(t *testing.T) {
	for name, between := range map[string]func(rig.Node){"log": func(rig.Node) {}, "checkpoint": rig.Node.Checkpoint} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, threeCells, func(w *rig.World) {
				p := w.Process("writer")
				n := p.Node()
				decided := stageByHand(w, n, "decided")
				decision := decided.commit()
				for _, key := range []string{"a", "z"} {
					require.NoError(w.T, n.Cell(key).Guard(w.Ctx, decided.home.ID.Coordinator, 2))
				}
				decided.apply(decision) // a guard never refuses a confirm
				late := n.Request("a", rig.Data{"a": "late"})
				between(n)

				verdicts := func(n rig.Node) {
					_, err := n.Cell("a").Commit(w.Ctx, late, kernel.Proposal{})
					require.ErrorIs(w.T, err, kv.ErrGuarded)
					_, err = n.Cell("z").Stage(w.Ctx, n.Request("a", rig.Data{"z": "late"}))
					require.ErrorIs(w.T, err, kv.ErrGuarded)
					decided.n = n
					require.Equal(w.T, decision, decided.commit(), "the decision is looked up before any refusal")
				}
				verdicts(n)
				p.Crash()
				verdicts(w.Process("successor").Node())
				require.Equal(w.T, rig.Data{"a": "decided", "z": "decided"}, w.Read())
			})
		})
	}
}

func TestBelowTheHorizonTheAnswerIsTooOldAndNeverAborted(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		n := w.Process("writer", picket.WithRetention(time.Minute)).Node()
		committed := stageByHand(w, n, "committed")
		committed.commit()
		undecided := n.Request("a", rig.Data{"a": "undecided"})
		time.Sleep(20 * time.Minute)

		for _, id := range []kernel.ID{committed.home.ID, undecided.ID} {
			decision, err := n.Outcome(w.Ctx, id)
			require.NoError(w.T, err)
			require.Equal(w.T, kernel.Forgotten, decision.Outcome)
		}
		_, err := n.Cell("a").Commit(w.Ctx, undecided, kernel.Proposal{})
		require.ErrorIs(w.T, err, kv.ErrTooOld)

		// To the holder of a stage, too old means discard.
		n.Put(rig.Data{"z": "later"})
		_, err = n.Cell("z").Stage(w.Ctx, committed.staged)
		require.NoError(w.T, err)
		time.Sleep(10 * time.Second)
		requireNothingInDoubt(w, n)
		require.Equal(w.T, rig.Data{"a": "committed", "z": "later"}, w.Read())
	})
}

func TestAConfirmThatFailsIsNeverRolledBackOrForgotten(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		p := w.Process("writer", picket.WithRetention(time.Minute))
		n := p.Node()
		p.SetPlan(func(r fault.Request) fault.Fault {
			if rig.Is(bucket.KindPut, "cell/3/")(r) && r.Key != "cell/3/log/0000000001/000000000001" {
				return fault.Fault{Fate: fault.NeverSend}
			}
			return fault.Fault{}
		})
		n.Put(everywhere("", "v"))
		time.Sleep(time.Hour)
		require.Equal(w.T, everywhere("", "v"), w.Read())

		p.SetPlan(nil)
		time.Sleep(3 * time.Minute)
		requireNothingInDoubt(w, n)
		require.Equal(w.T, "v", <-get(w, n, "z", n.Clock().Now()))
	})
}

func TestCancelledWhileDecidingTheLogIsAsked(t *testing.T) {
	for name, stalledFor := range map[string]time.Duration{"it answers": time.Second, "it does not": 10 * time.Second} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, threeCells, func(w *rig.World) {
				p := w.Process("writer")
				n := p.Node()
				deciding := p.Hold(rig.Is(bucket.KindPut, "cell/1/log/"))
				ctx, cancel := context.WithCancel(w.Ctx)
				result := rig.Go(func() error { _, err := n.Commit(ctx, n.Request("", everywhere("", "v"))); return err })
				<-deciding.Reached
				cancel()
				time.Sleep(stalledFor)
				deciding.Resume()

				if err := <-result; stalledFor == time.Second {
					require.NoError(w.T, err)
				} else {
					unknown, ok := errors.AsType[*kernel.UnknownError](err)
					require.True(w.T, ok, err)
					decision, err := n.Outcome(w.Ctx, unknown.ID)
					require.NoError(w.T, err)
					require.Equal(w.T, kernel.Committed, decision.Outcome)
				}
				require.Equal(w.T, "v", <-get(w, n, "z", n.Clock().Now()))
			})
		})
	}
}

func TestCancelledWhileStagingAllIsRolledBack(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		staging := p.Hold(rig.Is(bucket.KindPut, "cell/3/log/"))
		ctx, cancel := context.WithTimeout(w.Ctx, time.Second)
		defer cancel()
		_, err := n.Commit(ctx, n.Request("", everywhere("", "v")))
		require.ErrorIs(w.T, err, kernel.ErrRolledBack)
		require.ErrorIs(w.T, err, context.DeadlineExceeded)

		staging.Resume()
		time.Sleep(time.Second)
		requireNothingInDoubt(w, n)
		require.Empty(w.T, w.Read())
	})
}

func TestAReadWaitsForAPendingWriteThatALaterOneHides(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		stall := p.Hold(logWrite)
		require.True(w.T, rig.Pending(rig.Go(func() error { return n.TryPut(rig.Data{"k": "below"}) })))
		at := n.Clock().Now()
		require.True(w.T, rig.Pending(rig.Go(func() error { return n.TryPut(rig.Data{"k": "above"}) })))
		read := get(w, n, "k", at)
		require.True(w.T, rig.Pending(read))
		stall.Resume()
		require.Equal(w.T, "below", <-read)
	})
}
