package cluster_test

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

// A fillable disk takes no more writes while it is full.
type fillable struct {
	vfs.FS
	full *atomic.Bool
}

func (f fillable) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if f.full.Load() {
		return nil, syscall.ENOSPC
	}
	return f.FS.Create(name, category)
}

func fillsUp(name string, full *atomic.Bool) func(*sim.Settings) {
	return func(s *sim.Settings) {
		s.Node.CheckpointBytes = 1 << 10
		if s.Node.Name == name {
			s.Node.Disk = fillable{vfs.NewMem(), full}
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
