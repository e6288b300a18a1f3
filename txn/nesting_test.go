package txn_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/kv"
)

func (w *world) child(tx *txn.Tx) *txn.Tx {
	child, err := tx.Begin()
	require.NoError(w, err)
	return child
}

func TestAChildsCommitIsTentativeAndItsAbortSparesTheParent(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		for _, commit := range []bool{false, true} {
			tx := w.both(w.Context())
			kept := w.child(tx)
			require.NoError(w, errors.Join(w.a.add(kept, 10, nil), kept.Commit()))
			w.holds(0, 0, 11, 0)

			failed := w.child(tx)
			require.NoError(w, errors.Join(w.a.add(failed, 100, nil), w.b.add(failed, 100, errFault)))
			is(w, failed.Commit(), txn.ErrRolledBack, errFault)
			w.holds(0, 0, 11, 1)
			if commit {
				require.NoError(w, tx.Commit())
			}
			tx.Rollback()
		}
		w.holds(11, 1, 0, 0)
	})
}

func TestAParentCannotCommitPastAChildThatIsOpenOrNotUndone(t *testing.T) {
	onTiers(t, allTiers[:1], func(w *world) {
		tx := w.both(w.Context())
		child := w.child(tx)
		require.ErrorContains(w, tx.Commit(), "a child of it was open")
		require.ErrorIs(w, child.Commit(), txn.ErrTxDone)

		w.a.on("nest", func(_ context.Context, call func() error) error { _ = call(); return errors.New("the undo failed") })
		tx = w.both(w.Context())
		child = w.child(tx)
		require.NoError(w, w.a.add(child, 10, errFault))
		is(w, child.Commit(), txn.ErrRolledBack)
		require.ErrorContains(w, tx.Commit(), "the undo failed")
		w.holds(0, 0, 0, 0)
	})
}

// A listError cannot be compared.
type listError []string

func (listError) Error() string { return "some fields are wrong" }

func TestAParentOutlivesAnyFailureThatCostsItNoWork(t *testing.T) {
	onTiers(t, allTiers[:1], func(w *world) {
		for op, result := range map[string]error{"stage": nil, "nest": nil, "neither": listError{"name"}} {
			tx, err := w.Begin(w.Context())
			require.NoError(w, errors.Join(err, w.a.add(tx, 1, nil)))
			middle := w.child(tx)
			inner := w.child(middle)
			w.b.fail(op)
			require.NoError(w, errors.Join(w.a.add(inner, 100, result), w.b.add(inner, 100, nil)))
			is(w, inner.Commit(), txn.ErrRolledBack)
			w.b.heal()
			require.NoError(w, errors.Join(w.b.add(middle, 10, nil), middle.Commit(), tx.Commit()), op)
		}
		w.holds(3, 30, 0, 0)
	})
}

func TestADomainIsAParticipantOfAnother(t *testing.T) {
	onTiers(t, durableTiers, func(w *world) {
		require.NoError(w, w.Close())
		inner := open(w.T, txn.MemoryLog("inner", txn.DropTail), []txn.Participant{w.b}).AsParticipant("inner")
		outer := open(w.T, w.log, []txn.Participant{w.a, inner})
		update := func(work func(*txn.Tx) error) error {
			return outer.Update(w.Context(), func(tx *txn.Tx) error {
				return errors.Join(w.a.add(tx, 1, nil), txn.Stage(tx, inner, func(_ context.Context, tx *txn.Tx) error { return work(tx) }))
			})
		}
		is(w, update(func(tx *txn.Tx) error { return w.b.add(tx, 1, errFault) }), txn.ErrRolledBack, errFault)
		is(w, update(func(tx *txn.Tx) error { return errors.Join(w.b.add(tx, 1, nil), tx.Commit()) }), txn.ErrRolledBack)
		w.holds(0, 0, 0, 0)

		w.b.fail("confirm")
		is(w, update(func(tx *txn.Tx) error { return w.b.add(tx, 1, nil) }), txn.ErrUndelivered)
		require.NoError(w, outer.Close())
		w.b.heal()
		time.Sleep(time.Hour)
		w.holds(1, 0, 0, 1)
		open(w.T, w.log, []txn.Participant{w.a, inner})
		w.holds(1, 1, 0, 0)
	})
}

func TestAnInnerDomainsNeedsAreTheOuterOnes(t *testing.T) {
	onTiers(t, replicated, func(w *world) {
		inner := open(w.T, txn.ReplicatedLog(w.store, "inner", "one"), []txn.Participant{kv.New("stock", w.store)})
		_, err := txn.Open(w.Context(), txn.MemoryLog("outer", txn.DropTail), []txn.Participant{inner.AsParticipant("inner")})
		require.ErrorContains(w, err, `participant "inner" needs a log of the replicated tier`)
		_, err = txn.Open(w.Context(), w.log, []txn.Participant{inner.AsParticipant("stock")})
		require.ErrorContains(w, err, `both named "stock"`)
	})
}

// A tree draws nested transactions over a, and over b within an inner domain, and knows what they come to.
type tree struct {
	t     *rapid.T
	a, b  *counter
	inner txn.Resource[*txn.Tx]
}

// grow fills tx and ends it. It returns what that adds to each counter.
func (r tree) grow(tx *txn.Tx, depth int) (sums [2]int64) {
	var doomed bool
	for range rapid.IntRange(0, 4).Draw(r.t, "steps") {
		n, on := rapid.Int64Range(1, 1000).Draw(r.t, "n"), rapid.IntRange(0, 2).Draw(r.t, "on")
		var result error
		if on < 2 && rapid.IntRange(0, 7).Draw(r.t, "fails") == 7 {
			doomed, result = true, errFault
		}
		switch {
		case on == 0:
			require.NoError(r.t, r.a.add(tx, n, result))
			sums[0] += n
		case on == 1:
			require.NoError(r.t, txn.Stage(tx, r.inner, func(_ context.Context, tx *txn.Tx) error { return r.b.add(tx, n, result) }))
			sums[1] += n
		case depth < 4 && !doomed:
			child, err := tx.Begin()
			require.NoError(r.t, err)
			added := r.grow(child, depth+1)
			sums[0], sums[1] = sums[0]+added[0], sums[1]+added[1]
		}
	}
	if rapid.IntRange(0, 3).Draw(r.t, "rolls back") == 3 {
		tx.Rollback()
		return [2]int64{}
	} else if doomed {
		is(r.t, tx.Commit(), txn.ErrRolledBack, errFault)
		return [2]int64{}
	}
	require.NoError(r.t, tx.Commit())
	return sums
}

func TestAnyTreeOfChildrenAddsUp(t *testing.T) {
	r := tree{a: newCounter("a"), b: newCounter("b")}
	r.inner = open(t, txn.MemoryLog("inner", txn.DropTail), []txn.Participant{r.b}).AsParticipant("inner")
	outer := open(t, txn.MemoryLog("outer", txn.DropTail), []txn.Participant{r.a, r.inner})
	rapid.Check(t, func(t *rapid.T) {
		for r.t = t; rapid.IntRange(0, 9).Draw(t, "more") > 0; {
			tx, err := outer.Begin(t.Context())
			require.NoError(t, err)
			want := r.grow(tx, 1)
			got := [2]int64{r.a.value.Swap(0), r.b.value.Swap(0)}
			require.Equal(t, want, got)
			require.Zero(t, [2]int64{r.a.reserved.Load(), r.b.reserved.Load()})
		}
	})
}
