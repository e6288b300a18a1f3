package embedded_test

import (
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/testing/rig"
)

var threeCells = []string{"h", "q"}

// everywhere has a key in each of three cells.
func everywhere(suffix, value string) rig.Data {
	return rig.Data{"a" + suffix: value, "m" + suffix: value, "z" + suffix: value}
}

// A mishap befalls one request of a process.
type mishap struct {
	fate fault.Fate
	// landsAt is the step of the recovery before which a late request lands.
	landsAt int
	// A process that does not crash loses only that one request.
	crash bool
}

var mishaps = map[string]mishap{
	"never sent":                         {fault.NeverSend, 0, true},
	"reply lost":                         {fault.LoseReply, 0, true},
	"lands before the takeover":          {fault.LandLate, 0, true},
	"lands after the takeover":           {fault.LandLate, 1, true},
	"lands after collection":             {fault.LandLate, 2, true},
	"never sent, and the process lives":  {fault.NeverSend, 0, false},
	"reply lost, and the process lives":  {fault.LoseReply, 0, false},
	"lands very late, and process lives": {fault.LandLate, 2, false},
}

// A trial is one run of a scenario, with a mishap at one request.
type trial struct {
	*rig.World
	mishap
	at     int64
	victim *rig.Process
	seen   atomic.Int64

	// acknowledged must be there in the end. doubtful must be there whole or not at all, as the log says.
	acknowledged, doubtful rig.Data
	id                     kernel.ID
}

func (tr *trial) arm() {
	tr.victim.SetPlan(func(fault.Request) fault.Fault {
		switch n := tr.seen.Add(1); {
		case n == tr.at:
			return fault.Fault{Fate: tr.fate}
		case n > tr.at && tr.crash:
			return fault.Fault{Fate: fault.NeverSend}
		}
		return fault.Fault{}
	})
}

// commit checks P6: it ends in exactly one of three ways.
func (tr *trial) commit(n rig.Node, data rig.Data) {
	err := n.TryPut(data)
	if err == nil {
		maps.Copy(tr.acknowledged, data)
		return
	}
	require.True(tr.T, tr.crash, "one lost request failed a commit: %v", err)
	require.NotEqual(tr.T, errors.Is(err, kernel.ErrRolledBack), errors.Is(err, kernel.ErrUnknown), err)
	if unknown, ok := errors.AsType[*kernel.UnknownError](err); ok {
		tr.doubtful, tr.id = data, unknown.ID
	}
}

func (tr *trial) land(step int) {
	if step == tr.landsAt {
		require.NoError(tr.T, tr.victim.Land(tr.Ctx))
	}
}

// recover has a successor with an empty disk take over, and checks P1, P2 and P3 at each step.
func (tr *trial) recover() {
	tr.victim.Crash()
	tr.land(0)
	whole := maps.Clone(tr.acknowledged)
	maps.Copy(whole, tr.doubtful)
	early := tr.Read()
	require.Contains(tr.T, []rig.Data{tr.acknowledged, whole}, early, "a reader before the takeover")

	successor, want := tr.Process("successor").Node(), tr.acknowledged
	if tr.doubtful != nil {
		decision, err := successor.Outcome(tr.Ctx, tr.id)
		require.NoError(tr.T, err)
		if decision.Outcome == kernel.Committed {
			want = whole
		}
	}
	require.Equal(tr.T, want, early, "what a reader saw is what the log says")
	tr.land(1)
	require.Equal(tr.T, want, tr.Read())

	// No lock outlives the crash.
	successor.Put(everywhere("", "successor"))
	maps.Copy(want, everywhere("", "successor"))
	time.Sleep(time.Second)
	for _, key := range []string{"a", "m", "z"} {
		unfinished, err := successor.Cell(key).Unfinished(tr.Ctx, hlc.Max)
		require.NoError(tr.T, err)
		require.Empty(tr.T, unfinished)
	}
	successor.Checkpoint()
	tr.land(2)
	require.NoError(tr.T, successor.Close())

	last, err := rig.Read(tr.Ctx, tr.Process("last").DB())
	require.NoError(tr.T, err)
	require.Equal(tr.T, want, last)
	tr.Check()
}

// atEveryRequest runs scenario with each mishap at the first request after arm, then at the second, and so on.
func atEveryRequest(t *testing.T, atLeast int64, scenario func(*trial)) {
	for name, m := range mishaps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			at := int64(1)
			for reached := true; reached && !t.Failed(); at++ {
				t.Run(fmt.Sprint(at), func(t *testing.T) {
					rig.Run(t, threeCells, func(w *rig.World) {
						// With a short retention, a checkpoint deletes tables.
						victim := w.Process("victim", picket.WithRetention(time.Minute))
						tr := &trial{World: w, mishap: m, at: at, victim: victim, acknowledged: rig.Data{}}
						scenario(tr)
						reached = tr.seen.Load() >= at
						tr.recover()
					})
				})
			}
			require.Greater(t, at, atLeast, "the scenario made too few requests")
		})
	}
}

func TestCrashAtEveryRequestOfACrossCellCommit(t *testing.T) {
	// Two stages, the decision, two applies, and the note of delivery.
	atEveryRequest(t, 6, func(tr *trial) {
		n := tr.victim.Node()
		tr.commit(n, everywhere("", "before"))
		time.Sleep(time.Second)
		tr.arm()
		data := everywhere("", "after")
		maps.Copy(data, everywhere("-new", "after"))
		tr.commit(n, data)
		time.Sleep(time.Second)
	})
}

func TestCrashAtEveryRequestOfACheckpoint(t *testing.T) {
	atEveryRequest(t, 20, func(tr *trial) {
		n := tr.victim.Node()
		tr.commit(n, everywhere("-1", "in an old checkpoint"))
		n.Checkpoint()
		tr.commit(n, everywhere("-2", "in the log"))
		time.Sleep(time.Second)
		tr.arm()
		if err := n.TryCheckpoint(); !tr.crash {
			require.NoError(tr.T, err)
		}
	})
}

func TestCrashAtEveryRequestOfATakeover(t *testing.T) {
	atEveryRequest(t, 40, func(tr *trial) {
		first := tr.Process("first")
		n := first.Node()
		tr.commit(n, everywhere("-1", "in a checkpoint"))
		n.Checkpoint()
		// It dies with one commit decided and not applied, and another only staged.
		tr.commit(n, everywhere("-2", "decided"))
		_, err := n.Cell("z").Stage(tr.Ctx, n.Request("a", rig.Data{"z": "staged"}))
		require.NoError(tr.T, err)
		first.Crash()
		time.Sleep(time.Minute)

		tr.arm()
		if taker, err := tr.victim.TryNode(); err == nil {
			tr.commit(taker, everywhere("", "victim"))
			time.Sleep(time.Second)
		} else {
			require.True(tr.T, tr.crash, "one lost request failed a takeover: %v", err)
		}
	})
}

func TestCrashAtEveryRequestOfCreation(t *testing.T) {
	atEveryRequest(t, 20, func(tr *trial) {
		tr.arm()
		if n, err := tr.victim.TryNode(); err == nil {
			require.NoError(tr.T, onlyIfAlive(tr, n.Close()))
		}
		tr.victim.Crash()
		require.NoError(tr.T, tr.Process("second").Node().Close())
	})
}

func onlyIfAlive(tr *trial, err error) error {
	if tr.crash {
		return nil
	}
	return err
}
