package sim

import (
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/replica"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed")
	seeds     = flag.Uint64("seeds", 20, "how many seeds to run")
	replicas  = flag.Int("replicas", 0, "use only the quorums with at least this many replicas; 1 uses only those with none")
	soak      = flag.Duration("soak", 0, "run seeds for this long, in place of a number of them")
)

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var (
		next, began = atomic.Uint64{}, time.Now()
		mu          sync.Mutex
		total       Summary
		ran         int
		group       sync.WaitGroup
	)
	quorums := slices.DeleteFunc(slices.Clone(Quorums), func(q replica.Quorum) bool { return q.Replicas < *replicas || *replicas == 1 && q.Replicas > 1 })
	require.NotEmpty(t, quorums)
	runSeed := func(t *testing.T, seed uint64) {
		summary, err := Run(t, seed, quorums[seed%uint64(len(quorums))])
		if err != nil {
			t.Fatalf("%v\nTo run it again: go test ./internal/testing/sim -run Simulation -replicas %d -seed %d -seeds 1 -count 20 -failfast", err, *replicas, seed)
		}
		mu.Lock()
		defer mu.Unlock()
		ran++
		total.Add(summary)
	}
	for range flag.Lookup("test.parallel").Value.(flag.Getter).Get().(int) {
		group.Go(func() {
			for n := next.Add(1) - 1; !t.Failed() && (time.Since(began) < *soak || *soak == 0 && n < *seeds); n = next.Add(1) - 1 {
				t.Run(fmt.Sprint(*firstSeed+n), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { runSeed(t, *firstSeed+n) }) })
			}
		})
	}
	group.Wait()
	t.Logf("%d seeds passed, with operations: %+v", ran, total)
	require.Greater(t, total.Succeeded, 20*ran, "too little got done for the checks to mean anything")
	require.GreaterOrEqual(t, total.Splits, ran/4, "too few cells were split")
	require.GreaterOrEqual(t, min(total.Listings, total.Backups), ran, "too few lists and copies were made")
}
