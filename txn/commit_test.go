package txn_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/txn"
)

func TestAFailedStageRollsAllBack(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		require.NoError(w, w.both(w.Context()).Commit())
		w.holds(1, 1, 0, 0)

		tx := w.both(w.Context())
		require.NoError(w, w.b.add(tx, 10, errFault))
		err := tx.Commit()
		is(w, err, txn.ErrRolledBack, errFault)
		require.ErrorContains(w, err, `participant "b"`)
		w.holds(1, 1, 0, 0)
		require.ErrorIs(w, tx.Commit(), txn.ErrTxDone)
		w.resolves(w.Domain, tx.ID(), txn.RolledBack, true)
	})
}

func TestStagesRunInParallel(t *testing.T) {
	onTiers(t, allTiers[:1], func(w *world) {
		meeting := make(chan struct{})
		w.a.on("stage", func(_ context.Context, call func() error) error { meeting <- struct{}{}; return call() })
		w.b.on("stage", func(_ context.Context, call func() error) error { <-meeting; return call() })
		require.NoError(w, w.both(w.Context()).Commit())
	})
}

func TestAStageFunctionPanics(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		for want, end := range map[string]func(){"panic: out of paper": func() { panic("out of paper") }, "ended its goroutine": runtime.Goexit} {
			tx := w.both(w.Context())
			require.NoError(w, txn.Stage(tx, w.b, func(context.Context, *txn.Effects) error { end(); return nil }))
			err := tx.Commit()
			is(w, err, txn.ErrRolledBack)
			require.ErrorContains(w, err, want)
			w.holds(0, 0, 0, 0)
		}
		require.NoError(w, w.both(w.Context()).Commit())
	})
}

func TestAFailedConfirmIsCommittedAndDeliveredLater(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		w.a.on("confirm", func(context.Context, func() error) error { panic("out of paper") })
		w.b.fail("confirm")
		tx := w.both(w.Context())
		err := tx.Commit()
		is(w, err, txn.ErrUndelivered, errFault)
		require.Regexp(w, `(?s)^committed, not yet delivered: participant "a".*participant "b"`, err.Error())

		w.a.heal()
		time.Sleep(time.Hour)
		w.holds(1, 0, 0, 1)
		doubts, err := w.InDoubt(w.Context())
		require.NoError(w, err)
		require.Equal(w, []txn.Doubt{{ID: tx.ID(), Began: time.UnixMicro(tx.ID().Minted), Participants: []string{"b"}, Outcome: txn.Committed}}, doubts)
		w.resolves(w.Domain, tx.ID(), txn.Committed, false)

		w.b.heal()
		time.Sleep(timeout / 10)
		w.holds(1, 1, 0, 0)
	})
}

func TestEveryConfirmIsDeliveredTwice(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		twice := func(_ context.Context, call func() error) error { return errors.Join(call(), call()) }
		w.a.on("confirm", twice)
		w.b.on("confirm", twice)
		for range 3 {
			tx := w.both(w.Context())
			require.NoError(w, tx.Commit())
			w.resolves(w.Domain, tx.ID(), txn.Committed, true)
		}
		w.holds(3, 3, 0, 0)
	})
}

func TestCancellationWhileDecidingAsksTheLog(t *testing.T) {
	for name, landed := range map[string]int64{"before the commit lands": 0, "after it has landed": 1} {
		t.Run(name, func(t *testing.T) {
			onTiers(t, replicated, func(w *world) {
				ctx, cancel := context.WithCancel(w.Context())
				var late func() error
				w.store.on("swap", func(ctx context.Context, call func() error) error {
					w.store.heal()
					late = call
					if landed == 1 {
						require.NoError(w, call())
					}
					cancel()
					<-ctx.Done()
					return ctx.Err()
				})
				tx := w.both(ctx)
				err := tx.Commit()
				require.NoError(w, late())
				if landed == 1 {
					require.NoError(w, err)
					w.resolves(w.Domain, tx.ID(), txn.Committed, true)
				} else {
					is(w, err, txn.ErrRolledBack, context.Canceled)
					w.resolves(w.Domain, tx.ID(), txn.RolledBack, true)
				}
				w.holds(landed, landed, 0, 0)
			})
		})
	}
}

func TestCancellationWhileStagingOrConfirming(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		for op, verdict := range map[string]error{"stage": txn.ErrRolledBack, "confirm": txn.ErrUndelivered} {
			release := w.b.hold(op)
			ctx, cancel := context.WithCancel(w.Context())
			result := commitSoon(w.both(ctx))
			cancel()
			is(w, <-result, verdict, context.Canceled)
			release()
		}
		w.holds(1, 1, 0, 0)
	})
}

func TestAnotherTransactionsVerdictIsNotThisOnes(t *testing.T) {
	onTiers(t, allTiers[:1], func(w *world) {
		other := errors.Join(&txn.UnknownError{Cause: errFault}, txn.ErrUndelivered, txn.ErrRolledBack)
		tx := w.both(w.Context())
		require.NoError(w, w.a.add(tx, 1, other))
		err := tx.Commit()
		is(w, err, txn.ErrRolledBack, errFault)
		require.NotErrorAs(w, err, new(*txn.UnknownError))

		w.a.on("confirm", func(context.Context, func() error) error { return other })
		is(w, w.both(w.Context()).Commit(), txn.ErrUndelivered)
	})
}

func TestUpdateRunsAgainOnlyAfterAConflictThatRolledBack(t *testing.T) {
	onTiers(t, allTiers[:1], func(w *world) {
		conflict, runs := fmt.Errorf("busy: %w", txn.ErrConflict), 0
		w.a.on("confirm", func(context.Context, func() error) error { w.a.heal(); return conflict })
		is(w, w.Update(w.Context(), func(tx *txn.Tx) error {
			runs++
			if runs < 3 {
				return w.a.add(tx, 1, conflict)
			}
			return w.a.add(tx, 1, nil)
		}), txn.ErrUndelivered)
		require.Equal(w, 3, runs)

		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		is(w, w.Update(ctx, func(tx *txn.Tx) error { return w.b.add(tx, 1, conflict) }), txn.ErrRolledBack, context.DeadlineExceeded)
		require.Equal(w, errFault, w.Update(w.Context(), func(tx *txn.Tx) error { require.NoError(w, w.b.add(tx, 1, nil)); return errFault }))
		w.holds(1, 0, 0, 0)
	})
}

func TestATransactionThatLostWorkCannotCommit(t *testing.T) {
	onTiers(t, allTiers[:1], func(w *world) {
		tx := w.both(w.Context())
		require.ErrorContains(w, newCounter("c").add(tx, 1, nil), `no participant "c"`)
		is(w, tx.Commit(), txn.ErrRolledBack)

		for want, broken := range map[string]func(context.Context, func() error) error{
			"did not run the work": func(context.Context, func() error) error { return nil },
			"ran the work twice":   func(_ context.Context, call func() error) error { return errors.Join(call(), call()) },
		} {
			w.b.on("stage", broken)
			require.ErrorContains(w, w.both(w.Context()).Commit(), want)
		}
		w.b.on("stage", func(_ context.Context, call func() error) error { _ = call(); return nil })
		tx = w.both(w.Context())
		require.NoError(w, w.b.add(tx, 1, errFault))
		is(w, tx.Commit(), txn.ErrRolledBack, errFault)
		w.holds(0, 0, 0, 0)
	})
}

func TestATransactionThatIsMisusedIsRolledBack(t *testing.T) {
	onTiers(t, allTiers[:1], func(w *world) {
		is(w, w.Update(w.Context(), func(tx *txn.Tx) error { return errors.Join(w.a.add(tx, 1, nil), tx.Commit()) }), txn.ErrRolledBack)
		for _, inChild := range []bool{false, true} {
			outer := w.both(w.Context())
			tx := outer
			if inChild {
				tx = w.child(outer)
			}
			require.NoError(w, txn.Stage(tx, w.a, func(context.Context, *txn.Effects) error { _ = w.b.add(tx, 1, nil); return nil }))
			require.ErrorContains(w, tx.Commit(), "from within its own work")
			require.Error(w, outer.Commit())
		}
		w.holds(0, 0, 0, 0)
	})
}

func TestCloseLetsACommitFinishAndRollsBackTheRest(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		idle := w.both(w.Context())
		child, err := idle.Begin()
		require.NoError(w, err)
		require.NoError(w, errors.Join(w.a.add(child, 10, nil), child.Commit()))
		time.AfterFunc(time.Second, w.b.hold("stage"))
		result := commitSoon(w.both(w.Context()))

		require.NoError(w, w.Close())
		require.NoError(w, <-result)
		w.holds(1, 1, 0, 0)
		is(w, idle.Commit(), txn.ErrRolledBack, txn.ErrClosed)
		_, err = w.Begin(w.Context())
		require.ErrorIs(w, err, txn.ErrClosed)
	})
}
