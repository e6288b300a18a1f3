package embedded_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

const putLatency = 30 * time.Millisecond

// cellKeys returns a key in each of so many cells. All but the first are the borders.
func cellKeys(cells int) (keys []string) {
	for i := range cells {
		keys = append(keys, fmt.Sprintf("%02d", i))
	}
	return keys
}

// saturate has clients commit to the keys' cells for a while, and returns the commits and all PUTs, for each second.
func saturate(w *rig.World, budget int, keys []string, clients int) (commits, puts float64) {
	p := w.Process("writer", picket.WithPutBudget(budget))
	db := p.LoadedDB()
	p.SetPlan(fault.Latency(putLatency))
	p.TakeCounts()
	var (
		group errgroup.Group
		done  atomic.Int64
	)
	began := time.Now()
	for client := range clients {
		group.Go(func() (err error) {
			key := fmt.Sprint(keys[client%len(keys)], "/", client)
			for err == nil && time.Since(began) < 5*time.Second {
				err = rig.Put(w.Ctx, db, rig.Data{key: "v"})
				done.Add(1)
			}
			return err
		})
	}
	require.NoError(w.T, group.Wait())
	seconds := time.Since(began).Seconds()
	commits, puts = float64(done.Load())/seconds, float64(p.TakeCounts().Requests[bucket.KindPut])/seconds
	w.T.Logf("%.0f commits and %.0f PUTs a second", commits, puts)
	return commits, puts
}

func TestManyBusyCellsKeepToThePutBudget(t *testing.T) {
	keys := cellKeys(16)
	rig.Run(t, keys[1:], func(w *rig.World) {
		commits, puts := saturate(w, 100, keys, 512)
		require.GreaterOrEqual(t, commits, 2000.0)
		require.LessOrEqual(t, puts, 130.0)
	})
}

func TestATinyPutBudgetKeepsOnePutInFlight(t *testing.T) {
	keys := cellKeys(16)
	rig.Run(t, keys[1:], func(w *rig.World) {
		_, puts := saturate(w, 1, keys, 32)
		require.InDelta(t, 1/putLatency.Seconds(), puts, 8)
	})
}

func TestADirectoryHasNoPutBudget(t *testing.T) {
	keys := cellKeys(16)
	rig.Run(t, keys[1:], func(w *rig.World) {
		w.Another() // names the store as a directory
		_, puts := saturate(w, 1, keys, 16)
		require.Greater(t, puts, 500.0)
	})
}

// slowWriter has a budget of 1, and is past each cell's first PUT.
func slowWriter(w *rig.World, keys []string) rig.Node {
	p := w.Process("writer", picket.WithPutBudget(1))
	n := p.Node()
	for _, key := range keys {
		n.Put(rig.Data{key: "v"})
	}
	p.SetPlan(fault.Latency(putLatency))
	return n
}

// requirePutsInARow fails unless fn takes as long as so many PUTs, one after the other.
func requirePutsInARow(t *testing.T, want int, fn func()) {
	t.Helper()
	began := time.Now()
	fn()
	require.InDelta(t, want, float64(time.Since(began))/float64(putLatency), 0.1)
}

func TestALoneCommitWaitsForNoTurn(t *testing.T) {
	keys := cellKeys(8)
	rig.Run(t, keys[1:], func(w *rig.World) {
		n, all := slowWriter(w, keys), rig.Data{}
		for i := range 100 {
			key := keys[i%len(keys)]
			all[key] = "v"
			requirePutsInARow(t, 1, func() { n.Put(rig.Data{key: "v"}) })
		}
		time.Sleep(time.Minute)
		requirePutsInARow(t, 2, func() { n.Put(all) })
	})
}

func TestAGuardWaitsForNoTurn(t *testing.T) {
	keys := cellKeys(32)
	rig.Run(t, keys[1:], func(w *rig.World) {
		n := slowWriter(w, keys)
		require.NoError(t, n.TakeEpoch(w.Ctx, n.Coordinator().Epoch()))
		requirePutsInARow(t, 1, func() { require.NoError(t, n.Coordinator().ForceAbort(w.Ctx)) })
	})
}
