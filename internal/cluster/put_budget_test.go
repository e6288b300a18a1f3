package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

// A turn takes longer than the max lag here, so commits wait for the bucket although the replicas have them.
func TestReplicasWhoseSlotsWaitForTurnsStayHealthy(t *testing.T) {
	const cells = 240
	tiny := func(s *sim.Settings) {
		s.Node.PutBudget = 1
		s.Cluster.MaxLag = time.Second
	}
	deploy(t, shape{nodes: 3, cells: cells, replicas: 3, tune: tiny}, func(t *testing.T, h deployment) {
		var clients errgroup.Group
		began := time.Now()
		for i := len(keys); i < cells; i++ {
			clients.Go(func() (err error) {
				for err == nil && time.Since(began) < 8*time.Second {
					err = rig.Put(t.Context(), h.db, rig.Data{fmt.Sprintf("z%04d", i): "v"})
					time.Sleep(400 * time.Millisecond)
				}
				return err
			})
		}
		for range 8 {
			time.Sleep(time.Second)
			for _, m := range h.Machines {
				require.NoError(t, m.Member().Healthy(t.Context()))
			}
		}
		require.NoError(t, clients.Wait())
	})
}
