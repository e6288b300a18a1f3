package cluster_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

// besideANode opens an embedded writer of two cells while a node, which has found them free, is slow to take them.
// So the node has entered, and takes any cell that comes free later.
func (h harness) besideANode(p *rig.Process) *picket.DB {
	require.NoError(h.t, h.StartAll("n0"))
	h.StopAll()
	m, resumed := h.Add("n1"), make(chan struct{})
	m.Intercept(func(r fault.Request) {
		if rig.Is(bucket.KindPut, "/lease")(r) {
			<-resumed
		}
	})
	require.NoError(h.t, m.Start())
	time.Sleep(2 * time.Second)
	db := p.DB()
	close(resumed)
	time.Sleep(10 * time.Second)
	return db
}

// A node waits beside an embedded writer, and takes the one cell whose PUTs fail for five seconds.
func TestTrapAnEmbeddedWriterAndANodeEachKeepSomeCells(t *testing.T) {
	for key, log := range map[string]string{"a": "cell/1/log/", "z": "cell/2/log/"} {
		synctest.Test(t, func(t *testing.T) {
			h := harness{sim.NewCluster(t.Context(), 1, []string{"m"}), t}
			defer h.Close()
			h.World.T = t
			p, want := h.World.Process("app"), rig.Data{"a": "1", "z": "1"}
			embedded := h.besideANode(p)
			require.NoError(t, rig.Put(t.Context(), embedded, want))

			mended := time.Now().Add(5 * time.Second)
			p.SetPlan(func(r fault.Request) (f fault.Fault) {
				if rig.Is(bucket.KindPut, log)(r) && time.Now().Before(mended) {
					return rig.Denied
				}
				return f
			})
			require.Error(t, rig.Put(t.Context(), embedded, rig.Data{key: "2"}))
			time.Sleep(15 * time.Second)
			got, err := rig.Read(t.Context(), h.dial())
			require.NoError(t, err)
			require.Equal(t, want, got)
			_, err = rig.Read(t.Context(), embedded)
			require.ErrorIs(t, err, picket.ErrNotCellWriter)
			require.ErrorContains(t, err, "connect to it at n1:2379")

			h.StopAll()
			time.Sleep(time.Minute)
			require.NoError(t, rig.Put(t.Context(), embedded, rig.Data{"a": "back", "z": "back"}))
		})
	}
}

func TestAnEmbeddedWriterThatWaitsTakesNoCellFromNodesThatRestart(t *testing.T) {
	run(t, three, func(h harness) {
		h.World.T = h.t
		p, db := h.World.Process("app"), h.dial()
		opened := rig.Go(func() error { _, err := p.TryDB(); return err })
		for _, m := range h.Machines {
			m.Crash(false)
			time.Sleep(5 * time.Second)
			require.NoError(h.t, m.Start())
			time.Sleep(5 * time.Second)
			began := time.Now()
			require.NoError(h.t, rig.Put(h.t.Context(), db, everywhere(m.Name)))
			require.Less(h.t, time.Since(began), time.Second)
		}
		require.True(h.t, rig.Pending(opened))
		h.StopAll()
		require.NoError(h.t, <-opened)
	})
}

// The embedded writer has failed to reopen one cell so often that it waits a minute between tries.
func TestAnEmbeddedWriterYieldsWhileItBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := harness{sim.NewCluster(t.Context(), 1, []string{"m"}), t}
		defer h.Close()
		h.World.T = t
		p := h.World.Process("app")
		embedded := h.besideANode(p)
		// The node's reads of the leases wait, so that it does not take the cell before the writer has backed off.
		resume := make(chan struct{})
		h.Machines[1].Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindGet, "/lease")(r) {
				<-resume
			}
		})
		p.SetPlan(func(r fault.Request) (f fault.Fault) {
			if rig.Is(bucket.KindPut, "cell/2/log/")(r) {
				return rig.Denied
			}
			return f
		})
		require.Error(t, rig.Put(t.Context(), embedded, rig.Data{"z": "v"}))
		time.Sleep(80 * time.Second)
		close(resume)
		time.Sleep(10 * time.Second)
		began := time.Now()
		require.NoError(t, rig.Put(t.Context(), h.dial(), rig.Data{"a": "v", "z": "v"}))
		require.Less(t, time.Since(began), time.Second)
	})
}

// runStranded leaves an embedded writer with no node running, and two cells. It can open the first. The second is wanting
// its replicas, which hold "z". The writer was cut off from the bucket while the nodes ran.
func runStranded(t *testing.T, scenario func(h replicated, embedded *picket.DB)) {
	synctest.Test(t, func(t *testing.T) {
		h := replicated{harness: harness{sim.NewCluster(t.Context(), 1, []string{"m"}), t}}
		defer h.Close()
		h.World.T, h.Quorum = t, replica.Quorum{Replicas: 3}
		p := h.World.Process("app")
		embedded := p.LoadedDB()
		p.SetPlan(func(fault.Request) fault.Fault { return rig.Denied })
		require.NoError(t, h.StartAll("n1", "n2", "n3"))
		time.Sleep(time.Minute)
		h.db = h.dial()
		h.put(rig.Data{"z": "1"})
		for _, m := range h.Machines {
			m.Crash(true)
		}
		h.acceptLoss("cell/1/")
		p.SetPlan(func(fault.Request) fault.Fault { return fault.Fault{} })
		time.Sleep(3 * time.Minute)
		_, err := rig.Read(t.Context(), embedded)
		require.ErrorIs(t, err, replica.ErrTailMissing)
		scenario(h, embedded)
	})
}

func (h replicated) acceptLoss(folder string) {
	log := wal.New(h.World.Client, folder)
	manifest, err := log.Manifest(h.t.Context())
	require.NoError(h.t, err)
	require.NoError(h.t, log.AcceptLoss(h.t.Context(), manifest.View.ID))
}

// Only nodes can open the second cell, and none can enter while the embedded writer has the first.
func TestTrapAnEmbeddedWriterKeepsOutTheNodesThatHaveACellsTail(t *testing.T) {
	runStranded(t, func(h replicated, embedded *picket.DB) {
		h.start(h.Machines...)
		time.Sleep(10 * time.Second)
		h.holds(rig.Data{"z": "1"})

		h.StopAll()
		time.Sleep(2 * time.Minute)
		require.NoError(h.t, rig.Put(h.t.Context(), embedded, rig.Data{"a": "back", "z": "back"}))
	})
}

func TestAnEmbeddedWriterComesBackOnceALossIsAccepted(t *testing.T) {
	runStranded(t, func(h replicated, embedded *picket.DB) {
		h.acceptLoss("cell/2/")
		time.Sleep(2 * time.Minute)
		require.NoError(h.t, rig.Put(h.t.Context(), embedded, rig.Data{"a": "back", "z": "back"}))
	})
}
