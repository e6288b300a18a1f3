package picket_test

import (
	"errors"
	"flag"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

var remake2 = flag.Bool("remake-format2", false, "write the fixtures of format 2 again; never once that format is released")

const (
	fixture2    = "testdata/format2"
	fixtureBolt = "127.0.0.1:7687"
)

var fixture2Data = rig.Data{"a": "before the failover", "n": "after it", "z": "after it"}

// makeFixture2 leaves a cluster that has lost power: a node lease in each state, with
// witnesses and reports, cells and residues that name those, and views with a lag of their own.
func makeFixture2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := sim.NewCluster(t.Context(), 1, []string{"g", "m", "t"})
		defer c.Close()
		c.World.T = t
		c.Quorum = replica.Quorum{Replicas: 3}
		for _, name := range []string{"n1", "n2", "n3"} {
			m := c.Add(name)
			m.Tune = func(s *sim.Settings) { s.Cluster.MaxLag, s.Cluster.Bolt = time.Minute, fixtureBolt }
			require.NoError(t, m.Start())
		}
		time.Sleep(10 * time.Second)
		db, err := c.Dial(t.Context(), "client")
		require.NoError(t, err)
		put(t, db, rig.Data{"a": fixture2Data["a"]})
		c.Machines[0].Halt()
		put(t, db, rig.Data{"n": fixture2Data["n"], "z": fixture2Data["z"]})
		time.Sleep(5 * time.Second)

		deposer := c.Machines[1].Member().Holder
		last := c.World.Keys(lease.TenurePrefix)[2]
		c.Machines[2].Pause()
		seen, err := deposer.Examine(t.Context(), last)
		require.NoError(t, err)
		_, err = deposer.CloseTenure(t.Context(), last, seen)
		require.NoError(t, err)
		require.NoError(t, os.RemoveAll(fixture2))
		require.NoError(t, os.CopyFS(fixture2, c.World.Save()))
	})
}

func TestAStoreOfFormat2Opens(t *testing.T) {
	if *remake2 {
		makeFixture2(t)
	}
	rig.Run(t, nil, func(w *rig.World) {
		time.Sleep(time.Minute) // its timestamps are from the first seconds of virtual time
		w.Load(os.DirFS(fixture2))
		w.Check()
		require.Equal(w.T, fixture2Data, w.Read())
		var states []lease.State
		for _, key := range w.Keys(lease.TenurePrefix) {
			stored, err := lease.ReadNode(w.Ctx, w.Client, key)
			require.NoError(w.T, err)
			require.NotEmpty(w.T, stored.Value.Witnesses.Members)
			require.Equal(w.T, fixtureBolt, stored.Value.Bolt)
			states = append(states, stored.Value.State)
		}
		require.Equal(w.T, []lease.State{lease.Ended, lease.Active, lease.Closing}, states)
		unused, err := catalog.AccountsUnused(w.Ctx, w.Client)
		require.NoError(w.T, err)
		require.True(w.T, unused)

		// The replicas' disks are no part of the fixture. They had no tail.
		for cell := range uint64(4) {
			log := wal.New(w.Client, catalog.Cell{ID: cell + 1}.Folder())
			manifest, err := log.Manifest(w.Ctx)
			require.NoError(w.T, err)
			require.Equal(w.T, time.Minute, manifest.View.Lag())
			require.NoError(w.T, log.AcceptLoss(w.Ctx, manifest.View.ID))
		}
		db := w.Process("writer").DB()
		require.Equal(w.T, fixture2Data, read(w.T, db))
		put(w.T, db, fixture2Data)
		require.NoError(w.T, db.Close())
		require.Equal(w.T, fixture2Data, w.Read())
	})
}

const valuesFixture = "testdata/format2-values"

func TestTablesOfFormat2Open(t *testing.T) {
	// The second value is stored apart from its head, and the first is not.
	data := rig.Data{"small": noise(1, 256), "large": noise(2, 257)}
	if *remake2 {
		rig.Run(t, nil, func(w *rig.World) {
			n := w.Process("writer").Node()
			n.Put(rig.Data{"large": noise(3, 1000), "deleted": noise(4, 1000)})
			n.Put(data)
			_, err := kv.Update(w.Ctx, n, func(tx *kv.Tx) error { return tx.Delete([]byte("deleted")) })
			require.NoError(t, err)
			n.Checkpoint()
			require.NoError(t, errors.Join(n.Close(), os.RemoveAll(valuesFixture), os.CopyFS(valuesFixture, w.Save())))
		})
	}
	rig.Run(t, nil, func(w *rig.World) {
		time.Sleep(time.Minute) // as above
		w.Load(os.DirFS(valuesFixture))
		w.Check()
		require.Equal(w.T, data, w.Read())
		db := w.Process("writer").DB()
		require.Equal(w.T, data, read(w.T, db))
		put(w.T, db, data)
		require.Equal(w.T, data, read(w.T, db))
	})
}
