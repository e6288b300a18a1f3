package cluster_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

// runOneCell starts three nodes on a database of one cell.
func runOneCell(t *testing.T, replicas int, splitting cluster.Splitting, scenario func(h harness)) {
	synctest.Test(t, func(t *testing.T) {
		h := harness{sim.NewCluster(t.Context(), 1, nil), t}
		defer h.Close()
		h.World.T, h.Quorum = t, replica.Quorum{Replicas: replicas}
		for _, name := range three {
			m := h.Add(name)
			m.Tune = func(s *sim.Settings) { s.Cluster.Splitting, s.Node.Lease = splitting, 30*time.Second }
			require.NoError(t, m.Start())
		}
		time.Sleep(10 * time.Second)
		scenario(h)
	})
}

// load runs work in that many loops until the returned function is called.
func (h harness) load(loops int, work func(ctx context.Context, i int) error) (stop func()) {
	var group sync.WaitGroup
	working, cancel := context.WithCancel(h.t.Context())
	for i := range loops {
		group.Go(func() {
			for working.Err() == nil {
				if err := work(h.t.Context(), i); err != nil {
					h.t.Error(err)
					return
				}
			}
		})
	}
	return func() { cancel(); group.Wait() }
}

func (h harness) borders() (borders []string) {
	for _, border := range h.Machines[0].Member().Cells().Borders() {
		borders = append(borders, string(border))
	}
	return borders
}

func TestTransactionsAndWatchesCarryOnThroughSplits(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		runOneCell(t, replicas, cluster.Splitting{}, func(h harness) {
			db, counts := h.dial(), make([]int, 4)
			stop := h.load(len(counts), func(ctx context.Context, i int) error {
				counts[i]++
				began, value := time.Now(), strconv.Itoa(counts[i])
				err := rig.Put(ctx, db, rig.Data{fmt.Sprint("a", i): value, fmt.Sprint("m", i): value, fmt.Sprint("z", i): value})
				if time.Since(began) > time.Second {
					err = fmt.Errorf("a commit took %s", time.Since(began))
				}
				time.Sleep(20 * time.Millisecond)
				return err
			})
			watching, cancel := context.WithCancel(h.t.Context())
			watched := rig.Go(func() (commits int) {
				for commit, err := range db.Watch(watching, picket.Range{}, picket.AfterRevision(0)) {
					if err == nil && len(commit.Changes) == 3 {
						commits++
					}
				}
				return commits
			})
			for i, border := range []string{"m2", "b", "z1", "a3", "m2"} {
				time.Sleep(time.Second)
				require.NoError(h.t, h.Machines[i%3].Member().Split(h.t.Context(), []byte(border)))
			}
			stop()
			time.Sleep(time.Second)
			cancel()
			require.Equal(h.t, counts[0]+counts[1]+counts[2]+counts[3], <-watched)
			require.Equal(h.t, []string{"a3", "b", "m2", "z1"}, h.borders())
		})
	}
}

func TestSustainedLoadSplitsACellWhereFewRequestsSpanTheBorder(t *testing.T) {
	for name, c := range map[string]struct {
		keys   func(i int) rig.Data
		splits bool
	}{
		"many keys":   {func(i int) rig.Data { return rig.Data{fmt.Sprint("k", i): "v"} }, true},
		"one hot key": {func(int) rig.Data { return rig.Data{"k": "v"} }, false},
		"both ends":   {func(i int) rig.Data { return rig.Data{fmt.Sprint("a", i): "v", fmt.Sprint("z", i): "v"} }, false},
	} {
		t.Run(name, func(t *testing.T) {
			runOneCell(t, 1, cluster.Splitting{Load: 20}, func(h harness) {
				db := h.dial()
				defer h.load(8, func(ctx context.Context, i int) error {
					time.Sleep(200 * time.Millisecond)
					return rig.Put(ctx, db, c.keys(i))
				})()
				time.Sleep(45 * time.Second)
				require.Empty(h.t, h.borders(), "a burst splits nothing")
				time.Sleep(30 * time.Second)
				require.Equal(h.t, c.splits, len(h.borders()) == 1, h.borders())
			})
		})
	}
}

func TestALargeCellSplitsNearItsMiddleAndNoFurther(t *testing.T) {
	runOneCell(t, 1, cluster.Splitting{Size: 32 << 20}, func(h harness) {
		db := h.dial()
		for _, prefix := range "abcdefghijkl" {
			require.NoError(h.t, rig.Put(h.t.Context(), db, rig.Noise(string(prefix), 4000, 1)))
		}
		time.Sleep(time.Minute)
		require.Len(h.t, h.borders(), 1)
		require.Greater(h.t, h.borders()[0], "c")
		require.Less(h.t, h.borders()[0], "j")
	})
}

func TestANodeThatStartsWithAnOldLayoutKeepsAChildsTail(t *testing.T) {
	runOneCell(t, 3, cluster.Splitting{}, func(h harness) {
		before, db := h.World.Save()["cells"], h.dial()
		require.NoError(h.t, h.Machines[0].Member().Split(h.t.Context(), []byte("m")))
		time.Sleep(time.Second)
		for _, m := range h.Machines {
			m.FailBucket(100)
		}
		require.NoError(h.t, rig.Put(h.t.Context(), db, rig.Data{"z": "only on replicas"}))
		after := h.World.Save()["cells"]
		for _, m := range h.Machines {
			m.Crash(true)
		}
		for _, m := range h.Machines {
			m.FailBucket(0)
			require.NoError(h.t, h.World.Client.Put(h.t.Context(), "cells", before.Data))
			m.Intercept(func(r fault.Request) {
				if r.Key == bucket.ProbeKey {
					assert.NoError(h.t, h.World.Client.Put(h.t.Context(), "cells", after.Data))
				}
			})
			require.NoError(h.t, m.Start())
		}
		data, err := rig.Read(h.t.Context(), db)
		require.NoError(h.t, err)
		require.Equal(h.t, rig.Data{"z": "only on replicas"}, data)
	})
}
