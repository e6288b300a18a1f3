package cluster_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

func fillsUp(name string, full *atomic.Bool) func(*sim.Settings) {
	return func(s *sim.Settings) {
		s.Node.CheckpointBytes = 1 << 10
		if s.Node.Name == name {
			s.Node.Disk = sim.CacheDisk{FS: vfs.NewMem(), Full: full}
		}
	}
}

func TestANodeWhoseDiskIsFullHandsItsCellsOver(t *testing.T) {
	var full atomic.Bool
	deploy(t, shape{nodes: 3, cells: 16, tune: fillsUp("n1", &full)}, func(t *testing.T, h deployment) {
		sick, key := h.Machines[0], string(h.keyOn("n1"))
		full.Store(true)
		for range 60 {
			require.Less(t, h.put(rig.Data{key: strings.Repeat("v", 2<<10)}), 1500*time.Millisecond)
			time.Sleep(time.Second)
		}
		require.ErrorContains(t, sick.Member().Ready(), "its cache disk is full or failing")
		for _, l := range h.leases() {
			require.NotEqual(t, sick.Name, l.Node)
		}

		full.Store(false)
		time.Sleep(30 * time.Second)
		m, _ := h.writerOf(key)
		require.Equal(t, sick.Name, m.Name)
	})
}

func TestTheOnlyNodeStaysThoughItsDiskIsFull(t *testing.T) {
	var full atomic.Bool
	deploy(t, shape{nodes: 1, cells: 2, tune: fillsUp("n1", &full)}, func(t *testing.T, h deployment) {
		h.put(rig.Data{"b": "other cell"})
		full.Store(true)
		h.put(rig.Data{"a": strings.Repeat("v", 2<<10)})
		time.Sleep(time.Minute)
		require.NoError(t, h.Machines[0].Member().Ready())
		require.NoError(t, h.db.View(t.Context(), func(tx *picket.Tx) error {
			_, err := tx.Get([]byte("b"))
			return err
		}))
	})
}

func TestANodeWhoseCacheIsClearedMakesItsFoldersAgain(t *testing.T) {
	cache := t.TempDir()
	onDisk := func(s *sim.Settings) {
		s.Node.CheckpointBytes = 1 << 10
		s.Node.Lease = time.Hour
		s.Node.Disk = nil
		s.Node.CacheDir = cache
	}
	deploy(t, shape{nodes: 0, cells: 2}, func(t *testing.T, h deployment) {
		h.World.Another() // a store in memory keeps no folder
		m := h.Add("n1")
		m.Tune = onDisk
		require.NoError(t, m.Start())
		time.Sleep(time.Second)
		h.db = h.dial()
		want := rig.Data{}
		for i := range 20 {
			if i == 5 {
				require.NoError(t, os.RemoveAll(cache))
			}
			key := fmt.Sprint("a", i)
			want[key] = strings.Repeat("v", 2<<10)
			require.Less(t, h.put(rig.Data{key: want[key]}), 2500*time.Millisecond)
			time.Sleep(200 * time.Millisecond)
		}
		got, err := rig.Read(t.Context(), h.db)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestANodeThatAloneCannotReachTheBucketYields(t *testing.T) {
	deploy(t, shape{nodes: 3, cells: 16}, func(t *testing.T, h deployment) {
		m, _ := h.writerOf("b")
		m.FailBucket(100)
		require.Less(t, h.put(rig.Data{"b": "v"}), 7*time.Second)
		require.ErrorContains(t, m.Member().Ready(), "the bucket does not answer this node")
	})
}
