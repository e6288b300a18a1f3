package txn_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/kv"
)

func TestATimeoutsAbortRacesALateCommit(t *testing.T) {
	// The impatient coordinator's abort and the commit are both on their way to the log.
	race := func(w *world) (commit, abort func(), result <-chan error) {
		client := w.store.client()
		w.open(txn.ReplicatedLog(client, "shop", "impatient"), txn.WithTimeout(timeout/10))
		commit, abort = w.store.hold("swap"), client.hold("swap")
		result = commitSoon(w.both(w.Context()))
		time.Sleep(timeout / 6)
		w.holds(0, 0, 1, 1)
		return commit, abort, result
	}
	t.Run("the abort lands first", func(t *testing.T) {
		onTiers(t, replicated, func(w *world) {
			commit, abort, result := race(w)
			abort()
			w.holds(0, 0, 0, 0)
			commit()
			is(w, <-result, txn.ErrRolledBack)
			w.holds(0, 0, 0, 0)
		})
	})
	t.Run("the commit lands first", func(t *testing.T) {
		onTiers(t, replicated, func(w *world) {
			commit, abort, result := race(w)
			w.b.on("confirm", func(context.Context, func() error) error { w.b.heal(); return errFault })
			commit()
			is(w, <-result, txn.ErrUndelivered)
			w.holds(1, 0, 0, 1)
			abort()
			w.holds(1, 1, 0, 0)
		})
	})
}

func TestAStageThatWaitsTooLongAsksTheLog(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		release := w.b.hold("stage")
		result := commitSoon(w.both(w.Context()))
		time.Sleep(timeout)
		w.holds(0, 0, 1, 0)
		time.Sleep(timeout / 5)
		w.holds(0, 0, 0, 0)
		release()
		is(w, <-result, txn.ErrRolledBack)
		w.holds(0, 0, 0, 0)
		require.NoError(w, w.both(w.Context()).Commit(), "one slow transaction bans no coordinator")
	})
}

// strand leaves a transaction staged on both counters, with the log out of reach.
func (w *world) strand(landed bool) txn.ID {
	w.store.on("swap", func(_ context.Context, call func() error) error {
		w.store.fail("")
		if landed {
			return errors.Join(call(), errFault)
		}
		return errFault
	})
	tx := w.both(w.Context())
	err := tx.Commit()
	is(w, err, txn.ErrUnknown, errFault)
	unknown, _ := errors.AsType[*txn.UnknownError](err)
	require.Equal(w, tx.ID(), unknown.ID)
	return tx.ID()
}

func TestWhileTheLogIsOutOfReachTheStageWaits(t *testing.T) {
	for _, landed := range []int64{0, 1} {
		onTiers(t, replicated, func(w *world) {
			id := w.strand(landed == 1)
			time.Sleep(time.Hour)
			w.resolves(w.Domain, id, txn.Undecided, false)
			w.holds(0, 0, 1, 1)
			w.store.heal()
			time.Sleep(timeout / 10)
			w.holds(landed, landed, 0, 0)
		})
	}
}

func TestAZombiesCommitIsRefusedAndAgainOnReplay(t *testing.T) {
	onTiers(t, replicated, func(w *world) {
		var late func() error
		gate := make(chan struct{})
		w.store.on("swap", func(_ context.Context, call func() error) error { late = call; <-gate; return call() })
		tx := w.both(w.Context())
		result := commitSoon(tx)
		w.holds(0, 0, 1, 1)

		log := txn.ReplicatedLog(w.store.client(), "shop", "one")
		successor := w.open(log)
		w.holds(0, 0, 0, 0)
		close(gate)
		is(w, <-result, txn.ErrRolledBack, txn.ErrFenced)
		_, err := w.Begin(w.Context())
		require.ErrorIs(w, err, txn.ErrFenced)

		require.NoError(w, successor.Close())
		w.Domain = w.open(log)
		require.NoError(w, late())
		w.resolves(w.Domain, tx.ID(), txn.RolledBack, true)
		w.holds(0, 0, 0, 0)
	})
}

// leave has a committed transaction staged on b, and one that is not decided on a.
func (w *world) leave() (committed, undecided txn.ID) {
	w.b.fail("confirm")
	tx := w.both(w.Context())
	is(w, tx.Commit(), txn.ErrUndelivered)
	committed = tx.ID()
	w.a.fail("abort")
	w.b.on("", func(context.Context, func() error) error { time.Sleep(time.Millisecond); return errFault })
	tx = w.both(w.Context())
	is(w, tx.Commit(), txn.ErrRolledBack)
	w.holds(1, 0, 1, 1)
	return committed, tx.ID()
}

func TestOpenSettlesWhatAnEarlierStartLeft(t *testing.T) {
	onTiers(t, durableTiers, func(w *world) {
		committed, undecided := w.leave()
		w.restart()
		w.holds(1, 1, 0, 0)
		w.resolves(w.Domain, committed, txn.Committed, true)
		w.resolves(w.Domain, undecided, txn.RolledBack, true)
	})
}

func TestAMemoryLogFollowsItsPolicy(t *testing.T) {
	for policy, want := range map[txn.Policy][]int64{txn.DropTail: {1, 0, 0, 0}, txn.CommitForward: {2, 1, 0, 0}} {
		onTiers(t, allTiers[:1], func(w *world) {
			committed, _ := w.leave()
			w.log = txn.MemoryLog("shop", policy)
			w.restart()
			w.holds(want...)
			w.resolves(w.Domain, committed, txn.Forgotten, true)
		})
	}
}

func TestAnotherDomainsStagesAreLeftAlone(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		committed, _ := w.leave()
		require.NoError(w, w.Close())
		w.a.heal()
		w.b.heal()
		for _, log := range []txn.Log{
			txn.MemoryLog("other", txn.CommitForward), txn.RecordLog(filepath.Join(w.TempDir(), "log")),
			txn.ReplicatedLog(w.store, "other", "one"), txn.ReplicatedLog(newStore(), "shop", "one"),
		} {
			other := w.open(log)
			w.resolves(other, committed, txn.Undecided, false)
			doubts, err := other.InDoubt(w.Context())
			require.NoError(w, err)
			require.Empty(w, doubts)
		}
		time.Sleep(3 * timeout)
		w.holds(1, 0, 1, 1)
	})
}

func TestADecisionIsForgottenOnlyWhenItIsOldAndDelivered(t *testing.T) {
	onTiers(t, allTiers, func(w *world) {
		slow, old := w.both(w.Context()), w.both(w.Context())
		require.NoError(w, old.Commit())
		w.b.fail("confirm")
		owed := w.both(w.Context())
		is(w, owed.Commit(), txn.ErrUndelivered)
		newer, err := w.Begin(w.Context())
		require.NoError(w, err)
		require.NoError(w, errors.Join(w.a.add(newer, 10, nil), newer.Commit()))

		time.Sleep(9 * time.Minute)
		w.resolves(w.Domain, newer.ID(), txn.Committed, true)
		w.b.hold("")
		time.Sleep(time.Hour)
		w.b.fail("confirm")
		w.resolves(w.Domain, newer.ID(), txn.Forgotten, true)
		time.Sleep(time.Hour)
		w.resolves(w.Domain, old.ID(), txn.Forgotten, true)
		is(w, slow.Commit(), txn.ErrRolledBack)
		w.holds(12, 1, 0, 1)

		w.b.heal()
		time.Sleep(timeout)
		w.holds(12, 2, 0, 0)
		w.resolves(w.Domain, owed.ID(), txn.Forgotten, true)
		left, err := w.store.List(w.Context(), "_txn/log/shop/decision/", "_txn/log/shop/decision0", 1)
		require.NoError(w, err)
		require.Empty(w, left)
	})
}

func TestACommitIsKeptForAParticipantThatIsLeftOut(t *testing.T) {
	onTiers(t, durableTiers, func(w *world) {
		committed, _ := w.leave()
		require.NoError(w, w.Close())
		w.a.heal()
		w.Domain = open(w.T, w.log, []txn.Participant{w.a})
		time.Sleep(time.Hour)
		w.resolves(w.Domain, committed, txn.Committed, false)
		w.restart()
		w.holds(1, 1, 0, 0)
	})
}

func TestAnObserverListsAndResolvesAndFencesNobody(t *testing.T) {
	onTiers(t, replicated, func(w *world) {
		observer := w.open(txn.ReplicatedLog(w.store.client(), "shop", ""), txn.Observer())
		id := w.strand(false)
		time.Sleep(time.Hour)
		w.a.fail("staged")
		doubts, err := observer.InDoubt(w.Context())
		require.ErrorIs(w, err, errFault)
		require.Equal(w, []txn.Doubt{{ID: id, Began: time.UnixMicro(id.Minted), Participants: []string{"b"}, Outcome: txn.Undecided}}, doubts)
		w.holds(0, 0, 1, 1)

		w.resolves(observer, id, txn.RolledBack, true)
		w.holds(0, 0, 0, 0)
		w.store.heal()
		require.NoError(w, w.both(w.Context()).Commit())
		_, err = observer.Begin(w.Context())
		require.Error(w, err)
	})
}

func TestAWrongDomainDoesNotStartAndFencesNobody(t *testing.T) {
	onTiers(t, replicated, func(w *world) {
		down, record := newCounter("down"), txn.RecordLog(filepath.Join(w.TempDir(), "log"))
		down.fail("")
		for want, c := range map[string]struct {
			log    txn.Log
			with   txn.Participant
			option txn.Option
		}{
			`participant "b" needs a log of the record tier, and the memory log "m" is weaker`: {txn.MemoryLog("m", txn.DropTail), w.b, txn.Needs("b", txn.Record)},
			`participant "b" needs a log of the replicated tier, and the record log`:           {record, w.b, txn.Needs("b", txn.Replicated)},

			`"c", which is not a participant`:   {w.log, w.b, txn.Needs("c", txn.Record)},
			`participant "down": a fault`:       {w.log, down, txn.WithLogger(nil)},
			`two participants are named "a"`:    {w.log, newCounter("a"), txn.WithLogger(nil)},
			`participant name "it's"`:           {w.log, newCounter("it's"), txn.WithLogger(nil)},
			"must be 1 to 48":                   {w.log, newCounter(strings.Repeat("n", 49)), txn.WithLogger(nil)},
			"a participant is nil":              {w.log, nil, txn.WithLogger(nil)},
			"the retention no shorter":          {w.log, w.b, txn.WithTimeout(time.Hour)},
			"must be DropTail or CommitForward": {txn.MemoryLog("m", 0), w.b, txn.WithLogger(nil)},
			`coordinator name ""`:               {txn.ReplicatedLog(w.store, "shop", ""), w.b, txn.WithLogger(nil)},
			"no domain of that name":            {txn.ReplicatedLog(w.store, "shpo", ""), w.b, txn.Observer()},
			"no such file":                      {record, w.b, txn.Observer()},
			"needs a log: MemoryLog":            {txn.Log{}, w.b, txn.WithLogger(nil)},
		} {
			_, err := txn.Open(w.Context(), c.log, []txn.Participant{w.a, c.with}, c.option)
			require.ErrorContains(w, err, want)
		}
		require.NoError(w, w.both(w.Context()).Commit())
	})
}

// A jammed participant lists its stages in order, and never answers a confirm of the first.
type jammed struct {
	*counter
	first txn.ID
}

func (j jammed) Staged(ctx context.Context) ([]txn.ID, error) {
	ids, err := j.counter.Staged(ctx)
	slices.SortFunc(ids, func(a, b txn.ID) int { return cmp.Compare(a.Minted, b.Minted) })
	return ids, err
}

func (j jammed) Confirm(ctx context.Context, id txn.ID) error {
	if id == j.first {
		<-ctx.Done()
		return ctx.Err()
	}
	return j.counter.Confirm(ctx, id)
}

func TestAConfirmThatHangsHoldsUpNoOtherForEver(t *testing.T) {
	onTiers(t, replicated, func(w *world) {
		w.b.fail("confirm")
		first := w.both(w.Context())
		is(w, first.Commit(), txn.ErrUndelivered)
		is(w, w.both(w.Context()).Commit(), txn.ErrUndelivered)
		require.NoError(w, w.Close())
		w.b.heal()
		open(w.T, w.log, []txn.Participant{w.a, jammed{w.b, first.ID()}})
		time.Sleep(time.Hour)
		w.holds(2, 1, 0, 1)
	})
}

func TestAStartOnTheWrongResourceLosesNoCommit(t *testing.T) {
	onTiers(t, replicated, func(w *world) {
		right := newStore()
		stock := kv.New("stock", right)
		d := open(w.T, w.log, []txn.Participant{stock})
		w.store.on("swap", func(_ context.Context, call func() error) error { right.fail(""); return call() })
		var batch kv.Batch
		batch.Put("k", []byte("v"))
		is(w, d.Update(w.Context(), func(tx *txn.Tx) error { return txn.Stage(tx, stock, batch.Apply) }), txn.ErrUndelivered)
		require.NoError(w, d.Close())
		w.store.heal()
		right.heal()

		open(w.T, w.log, []txn.Participant{kv.New("stock", newStore())})
		time.Sleep(time.Hour)
		open(w.T, w.log, []txn.Participant{stock})
		values, err := right.Get(w.Context(), "k")
		require.NoError(w, err)
		require.Equal(w, "v", string(values[0]))
	})
}

// A standing participant has a standby, which lacks each confirm while it is away.
type standing struct {
	*counter
	away *atomic.Bool
}

func (s standing) Staged(ctx context.Context) ([]txn.ID, error) {
	if s.away.Load() {
		return nil, errFault
	}
	return s.counter.Staged(ctx)
}

func (s standing) Inspect(ctx context.Context) (txn.Inspection, error) {
	ids, err := s.counter.Staged(ctx)
	return txn.Inspection{Staged: ids, Warnings: []error{errors.New("mind the standby")}}, err
}

func TestAnInspectionServesRecoveryAndForgetsNothing(t *testing.T) {
	onTiers(t, durableTiers, func(w *world) {
		committed, _ := w.leave()
		require.NoError(w, w.Close())
		w.a.heal()
		w.b.heal()
		var said strings.Builder
		b := standing{w.b, new(atomic.Bool)}
		b.away.Store(true)
		d := open(w.T, w.log, []txn.Participant{w.a, b}, txn.WithLogger(slog.New(slog.NewTextHandler(&said, nil))))
		w.holds(1, 1, 0, 0)
		time.Sleep(time.Hour)
		w.resolves(d, committed, txn.Committed, true)

		b.away.Store(false)
		time.Sleep(timeout)
		w.resolves(d, committed, txn.Forgotten, true)
		require.NoError(w, d.Close())
		require.Equal(w, 1, strings.Count(said.String(), "mind the standby"))
	})
}

func TestAStageThatComesBackAfterItIsForgottenIsReported(t *testing.T) {
	onTiers(t, durableTiers, func(w *world) {
		tx := w.both(w.Context())
		require.NoError(w, tx.Commit())
		time.Sleep(time.Hour)
		require.NoError(w, w.Close())
		require.NoError(w, w.b.Stage(w.Context(), tx.ID(), func(context.Context, *txn.Effects) error { return nil }))

		var said strings.Builder
		require.NoError(w, w.open(w.log, txn.WithLogger(slog.New(slog.NewTextHandler(&said, nil)))).Close())
		require.Regexp(w, "level=WARN .*half of a commit.*"+tx.ID().String(), said.String())
	})
}
