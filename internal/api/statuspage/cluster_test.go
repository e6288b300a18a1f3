package statuspage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/testing/sim"
)

// The times in these tests are virtual. The lease is 2 s unless a test says otherwise, and the heartbeat 1 s.

func run(t *testing.T, cells int, scenario func(*testing.T, *sim.Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		var borders []string
		for i := 1; i < cells; i++ {
			borders = append(borders, fmt.Sprintf("%03d", i))
		}
		c := sim.NewCluster(t.Context(), 1, borders)
		defer c.Close()
		scenario(t, c)
	})
}

// open returns a function that loads the page of a machine's present process, and returns its words.
func open(t *testing.T, m *sim.Machine) func() string {
	mux := http.NewServeMux()
	Add(mux, m.Member())
	return func() string {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		require.Equal(t, http.StatusOK, response.Code)
		return visible(response.Body.String())
	}
}

// watch calls look every so often, for a time.
func watch(span, every time.Duration, look func()) {
	for began := time.Now(); time.Since(began) < span; time.Sleep(every) {
		look()
	}
}

const (
	allWell = "Picket Every cell is served database"
	alarms  = `is down|out of service`
)

func TestADeadNodeIsNamedUntilItsNameIsBack(t *testing.T) {
	run(t, 6, func(t *testing.T, c *sim.Cluster) {
		require.NoError(t, c.StartAll("n1", "n2", "n3"))
		load, n2 := open(t, c.Machines[0]), c.Machines[1]
		require.Contains(t, load(), allWell)

		n2.Crash(false)
		watch(time.Minute, time.Second, func() { require.Regexp(t, `n2 is (down|not answering)`, load()) })
		require.Contains(t, load(), "Every cell is served · n2 is down")
		newcomer := c.Add("n4")
		require.NoError(t, newcomer.Start())
		require.Contains(t, open(t, newcomer)(), "n2 is down", "on a node that never met it")

		// No page is open while it is back, and the lease of the run that died is still in the store.
		require.NoError(t, n2.Start())
		time.Sleep(5 * time.Second)
		<-n2.Stop()
		time.Sleep(5 * time.Second)
		require.Contains(t, load(), allWell)
	})
}

func TestADeadNodeIsNamedForAnHour(t *testing.T) {
	run(t, 1, func(t *testing.T, c *sim.Cluster) {
		require.NoError(t, c.StartAll("n1", "n2"))
		load := open(t, c.Machines[0])
		c.Machines[1].Crash(false)
		time.Sleep(59 * time.Minute)
		require.Contains(t, load(), "n2 is down")
		time.Sleep(2 * time.Minute)
		require.Contains(t, load(), allWell)
	})
}

func TestANodeThatStopsCleanlyRaisesNoAlarm(t *testing.T) {
	run(t, 6, func(t *testing.T, c *sim.Cluster) {
		require.NoError(t, c.StartAll("n1", "n2", "n3"))
		load := open(t, c.Machines[0])
		require.Contains(t, load(), allWell)
		c.Machines[1].Stop()
		watch(10*time.Second, 50*time.Millisecond, func() { require.NotRegexp(t, alarms, load()) })
		require.Contains(t, load(), allWell)
	})
}

func TestManyCellsAShortLeaseAndASplitRaiseNoAlarm(t *testing.T) {
	run(t, 60, func(t *testing.T, c *sim.Cluster) {
		require.NoError(t, c.StartAll("n1"))
		load := open(t, c.Machines[0])
		require.Contains(t, load(), "Next step")
		watch(10*time.Second, time.Second, func() { require.Contains(t, load(), allWell) })

		split := make(chan error, 1)
		go func() { split <- c.Machines[0].Member().Split(t.Context(), []byte("0305")) }()
		watch(2*time.Second, 20*time.Millisecond, func() { require.NotRegexp(t, alarms, load()) })
		require.NoError(t, <-split)
		require.Contains(t, load(), allWell)
		require.Contains(t, load(), "writes 61 cells")
	})
}

func TestWithTwoOfThreeDownThePageSaysWhichCellsWaitAndForWhom(t *testing.T) {
	run(t, 6, func(t *testing.T, c *sim.Cluster) {
		c.Quorum = replica.Quorum{Replicas: 3}
		require.NoError(t, c.StartAll("n1", "n2", "n3"))
		time.Sleep(10 * time.Second)
		load := open(t, c.Machines[0])
		c.Machines[1].Crash(true)
		c.Machines[2].Crash(true)
		time.Sleep(3 * time.Second)
		require.Regexp(t, `Out of service: cells? \d[^.]*\. n2 has the lease, and does not answer\. The lease ends in \d s\. Start n2 again[^.]*\. Waiting is not enough`, load())

		watch(30*time.Second, time.Second, func() { require.Regexp(t, `\d of 6 cells out of service · n2 .*n3 `, load()) })
		require.Regexp(t, `Out of service: cells? \d[^.]*\. Too few replicas answer[^.]*\. Start n2 and n3 again.*accept-loss`, load())
		require.Contains(t, load(), "n2 and n3 are down")

		require.NoError(t, c.Machines[1].Start())
		time.Sleep(10 * time.Second)
		require.Contains(t, load(), "Every cell is served · n3 is down")
	})
}

func TestViewersShareABoundOnRequestsToTheBucket(t *testing.T) {
	run(t, 60, func(t *testing.T, c *sim.Cluster) {
		for _, name := range []string{"n1", "n2", "n3"} {
			m := c.Add(name)
			m.Tune = func(s *sim.Settings) { s.Node.Lease = 10 * time.Minute }
			require.NoError(t, m.Start())
		}
		time.Sleep(10 * time.Second)
		c.Machines[1].Crash(false)
		c.Machines[2].Crash(false)
		time.Sleep(20 * time.Second)

		// The node reads the leases of these cells too, as it contends for them, but only the page reads their manifests.
		var cellsRead atomic.Int64
		c.Machines[0].Intercept(func(r fault.Request) {
			if r.Kind == bucket.KindGet && strings.HasSuffix(r.Key, "/manifest") {
				cellsRead.Add(1)
			}
		})
		load := open(t, c.Machines[0])
		watch(20*time.Second, 100*time.Millisecond, func() { load() })
		require.Positive(t, cellsRead.Load())
		require.LessOrEqual(t, cellsRead.Load(), int64(20*cellsPerRound))
		require.Regexp(t, `and \d+ more\. n2 has the lease`, load())
		require.NotContains(t, load(), "No node that answers is the writer", "each cell has had its turn")
	})
}

func TestADamagedCellIsNotTakenForAFailingStore(t *testing.T) {
	run(t, 2, func(t *testing.T, c *sim.Cluster) {
		require.NoError(t, c.StartAll("n1"))
		n1 := c.Machines[0]
		key := n1.Member().Cells()[1].LeaseKey()
		<-n1.Stop()
		require.NoError(t, c.World.Client.Put(t.Context(), key, []byte("rubbish")))
		require.NoError(t, n1.Start())
		time.Sleep(5 * time.Second)
		require.Regexp(t, `Picket 1 of 2 cells out of service database.* Out of service: cell 2\. n1 says: .*`+key, open(t, n1)())
	})
}
