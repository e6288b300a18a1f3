package cluster_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

// A taker takes leases as a node does, one step at a time.
type taker struct {
	*host.Host
	w      *rig.World
	tenure *lease.Tenure
}

// newTaker has read the layout, and begins its tenure when it first wants a cell.
func newTaker(w *rig.World) *taker {
	store, err := node.OpenStore(w.Ctx, w.Process("node").Config)
	require.NoError(w.T, err)
	config := host.LeaseConfig(store)
	config.Address = "node:2379"
	k := &taker{Host: host.New(store, host.NewLayout(store.Catalog.Cells), lease.NewHolder(config), nil), w: w}
	w.T.Cleanup(func() { require.NoError(w.T, k.Free()) })
	return k
}

// takeLast takes the last cell.
func (k *taker) takeLast() (*lease.Lease, error) {
	var err error
	k.tenure, err = k.Holder.Tenure(k.w.Ctx)
	require.NoError(k.w.T, err)
	return k.Acquire(k.w.Ctx, k.tenure, k.Cells().Holding([]byte("z")))
}

func (k *taker) mustTakeLast() *lease.Lease {
	held, err := k.takeLast()
	require.NoError(k.w.T, err)
	return held
}

func requireOpenRefused(w *rig.World) {
	_, err := w.Process("refused", picket.WithLeaseWait(0)).TryDB()
	require.ErrorIs(w.T, err, picket.ErrNotCellWriter)
	require.ErrorContains(w.T, err, "node:2379")
}

func TestTrapANodeTakesACellThatAnEmbeddedWriterHasNotLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := harness{sim.NewCluster(t.Context(), 1, []string{"m"}), t}
		defer h.Close()
		h.World.T = t
		db := h.World.Process("app").DB()
		require.NoError(t, h.Add("n1").Start())
		time.Sleep(2 * time.Second)
		want := rig.Data{"a": "v", "z": "v"}
		require.NoError(t, rig.Put(t.Context(), db, want))

		require.NoError(t, db.Close())
		got, err := rig.Read(t.Context(), h.dial())
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestTrapTheMarkOutlastsANodeThatTakesAnotherCell(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		newTaker(w).mustTakeLast()
		requireOpenRefused(w)
	})
}

// The node has entered, and holds no cell while an embedded writer comes and goes.
func TestTrapAWriterLeavesTheMarkBesideANodeThatHasEntered(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		k := newTaker(w)
		require.NoError(w.T, k.mustTakeLast().Release(w.Ctx))
		require.NoError(w.T, w.Process("app").DB().Close())
		k.mustTakeLast()
		requireOpenRefused(w)
	})
}

func TestAWriterLeavesTheMarkOnceTheNodesHaveGone(t *testing.T) {
	run(t, three, func(h harness) {
		h.World.T = h.t
		require.NoError(h.t, rig.Put(h.t.Context(), h.dial(), everywhere("v")))
		h.Machines[0].Crash(false)
		time.Sleep(5 * time.Second)
		h.StopAll()
		require.False(h.t, h.leases()[0].Whole)
		require.NoError(h.t, h.World.Process("app").DB().Close())
		require.True(h.t, h.leases()[0].Whole)
	})
}

// The release is held up until the writer's node lease has run out.
func TestTrapAMarkLandsAfterANodeHasEntered(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		p := w.Process("app")
		n, released := p.Node(), false
		p.HoldAfter(func(r fault.Request) (bool, fault.Fault) {
			switch {
			case released:
				return false, rig.Denied
			case rig.Is(bucket.KindPut, "cell/1/lease")(r):
				released = true
				return false, fault.Fault{Fate: fault.LandLate, Err: rig.Denied.Err}
			}
			return false, fault.Fault{}
		})
		require.Error(w.T, n.Close())
		time.Sleep(time.Minute)
		newTaker(w).mustTakeLast()
		_ = p.Land(w.Ctx) // its condition should fail
		requireOpenRefused(w)
	})
}

func TestTrapANodeEntersByAFirstCellThatHasBeenSplit(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		k := newTaker(w)
		n := w.Process("splitter").Node()
		n.Split("f")
		require.NoError(w.T, n.Close())
		w.Process("app").DB()
		_, err := k.takeLast()
		require.ErrorIs(w.T, err, picket.ErrNotCellWriter)
	})
}

func TestTrapANodeWithASlowClockTakesACellThatWasNeverLoaded(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		db := w.Process("app", rig.ClockOff(20*time.Second)).DB()
		tx, err := db.Begin(w.Ctx)
		require.NoError(w.T, err)
		require.NoError(w.T, tx.Put([]byte("a"), []byte("v")))
		require.NoError(w.T, tx.Commit())
		require.NoError(w.T, db.Close())

		k := newTaker(w)
		k.mustTakeLast()
		require.Greater(w.T, int64(k.Clock().Now()), tx.Revision())
	})
}
