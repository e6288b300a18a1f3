package commitlog

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A process is logs that share one turn a second.
type process struct {
	t     *testing.T
	pacer *Pacer
	// hung has its slot 0 in flight until the test answers it.
	hung *world
}

// inBusyProcess starts with a PUT in flight, and no turn saved.
func inBusyProcess(t *testing.T, test func(t *testing.T, p process)) {
	synctest.Test(t, func(t *testing.T) {
		p := process{t: t, pacer: NewPacer(1)}
		p.pacer.spent = time.Now()
		p.hung = p.log(nil)
		p.hung.hurry("hung")
		require.NotNil(t, p.hung.slot(0))
		test(t, p)
	})
}

// log starts one that is past its first PUT.
func (p process) log(view *wal.View) *world {
	w := startWorld(p.t, view, p.pacer)
	w.locked(func() { w.uploads.lastSent = time.Now().Add(-time.Hour) })
	return w
}

// asking starts logs that each want a turn.
func (p process) asking(n int) (logs []*world) {
	for range n {
		w := p.log(nil)
		w.hurry("a")
		logs = append(logs, w)
	}
	return logs
}

func countPuts(logs ...*world) (n int) {
	for _, w := range logs {
		w.locked(func() { n += len(w.puts) })
	}
	return n
}

func TestLogsTakeTurnsAtOneRate(t *testing.T) {
	inBusyProcess(t, func(t *testing.T, p process) {
		logs := p.asking(5)
		for i, w := range logs {
			require.Equal(t, i, countPuts(logs...))
			w.hurry("b")
			time.Sleep(time.Second)
			require.Equal(t, 1, countPuts(w))
			require.Equal(t, []string{"ab"}, w.slot(0).batches, "the batch grows while it waits")
			w.hurry("c") // behind all the others
		}
	})
}

func TestALogThatIsSlowToTakeItsTurnKeepsOnlyThat(t *testing.T) {
	inBusyProcess(t, func(t *testing.T, p process) {
		_, granted := p.pacer.ask(wait.NewSignal())
		require.False(t, granted)
		time.Sleep(time.Second)
		next := p.asking(1)
		require.Zero(t, countPuts(next...))
		time.Sleep(time.Second)
		require.Equal(t, 1, countPuts(next...))
	})
}

func TestOnlySoManyTurnsAreSaved(t *testing.T) {
	inBusyProcess(t, func(t *testing.T, p process) {
		time.Sleep(time.Hour)
		require.Equal(t, savedTurns, countPuts(p.asking(2*savedTurns)...))
	})
}

func TestTheFirstInTheQueueGoesOnceNoPutIsInFlight(t *testing.T) {
	inBusyProcess(t, func(t *testing.T, p process) {
		logs := p.asking(3)
		p.hung.answer(0, errors.New("it has failed"))
		require.Equal(t, 1, countPuts(logs...))
		logs[0].answer(0, nil)
		require.Equal(t, 2, countPuts(logs...))
		time.Sleep(time.Second)
		require.Equal(t, 3, countPuts(logs...), "those that went early leave no debt")
	})
}

func TestALogThatCannotUseItsTurnLeavesTheQueue(t *testing.T) {
	t.Run("it has stopped", func(t *testing.T) {
		inBusyProcess(t, func(t *testing.T, p process) {
			logs := p.asking(2)
			logs[0].service.Halt(errors.New("the lease was lost"))
			p.hung.answer(0, nil)
			require.Equal(t, 1, countPuts(logs[1]))
		})
	})
	t.Run("it is congested", func(t *testing.T) {
		inBusyProcess(t, func(t *testing.T, p process) {
			congested := p.log(nil)
			congested.send(strings.Repeat("a", flightBytes-1))
			congested.send("b")
			next := p.asking(1)
			congested.send(strings.Repeat("c", batchBytes))
			time.Sleep(time.Second)
			require.Equal(t, 1, countPuts(congested))
			require.Equal(t, 1, countPuts(next...))
		})
	})
	t.Run("its replicas have caught up", func(t *testing.T) {
		inBusyProcess(t, func(t *testing.T, p process) {
			replicated := p.log(new(wal.View))
			replicated.send("a")
			time.Sleep(replicaPatience)
			next := p.asking(1)
			replicated.sync(replicated.now)
			p.hung.answer(0, nil)
			require.Equal(t, 1, countPuts(next...))
		})
	})
}

func TestWithReplicasOnlyTheSlotWaitsForATurn(t *testing.T) {
	inBusyProcess(t, func(t *testing.T, p process) {
		w := p.log(new(wal.View))
		w.send("a")
		w.sync(w.now)
		time.Sleep(slotGap)
		w.send("b")
		w.sync(w.now)
		w.requireApplied("a", "b")
		require.Zero(t, countPuts(w))
		time.Sleep(slotGap)
		require.Equal(t, []string{"a", "b"}, w.slot(0).batches)
	})
}

func TestSomePutsNeedNoTurn(t *testing.T) {
	full := strings.Repeat("a", batchBytes)
	for name, c := range map[string]struct {
		view *wal.View
		act  func(w *world)
	}{
		"a full batch": {nil, func(w *world) { w.add(full) }},
		"a full slot":  {new(wal.View), func(w *world) { w.add(full) }},
		"the first":    {nil, func(w *world) { w.locked(func() { w.uploads.lastSent = time.Time{} }) }},
		"the last":     {nil, func(w *world) { w.service.Halt(service.ErrClosing) }},
		"an exemption": {nil, func(w *world) { w.locked(w.ExemptLocked) }},
		"a flush": {new(wal.View), func(w *world) {
			w.sync(w.now)
			go func() { _ = w.Flush(w.t.Context()) }() // the test looks at the PUT
		}},
		"the end of a view": {new(wal.View), func(w *world) { w.locked(func() { w.replicas.view = nil }) }},
	} {
		t.Run(name, func(t *testing.T) {
			inBusyProcess(t, func(t *testing.T, p process) {
				other := p.asking(1)
				w := p.log(c.view)
				w.send("a")
				time.Sleep(time.Second - 2*putGap)
				require.Zero(t, countPuts(w))
				c.act(w)
				w.ReplicasChanged()
				require.Equal(t, 1, countPuts(w))
				time.Sleep(putGap)
				require.Equal(t, 1, countPuts(other...), "it spends no turn")
			})
		})
	}
}

func TestTheWaitForATurnIsNoStall(t *testing.T) {
	for _, view := range []*wal.View{nil, new(wal.View)} {
		inBusyProcess(t, func(t *testing.T, p process) {
			p.asking(9)
			w := p.log(view)
			w.hurry("a")
			time.Sleep(9 * time.Second)
			require.Zero(t, w.Stalled())
			time.Sleep(3 * time.Second)
			require.Equal(t, 2*time.Second, w.Stalled(), "its own PUT hangs")
			p.asking(3)
			w.hurry("b")
			time.Sleep(3 * time.Second)
			require.Equal(t, 5*time.Second, w.Stalled(), "a later turn does not hide that")
		})
	}
}
