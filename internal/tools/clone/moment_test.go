package clone_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

// The copier finds a stage open, and waits for its end. It lists the home before the decision lands, and the other cell after the apply.
func TestTrapACopyIsTorn(t *testing.T) {
	for _, kind := range []catalog.Kind{catalog.Copy, catalog.Branch} {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			w.Another()
			p := w.Process("writer")
			db := p.DB()
			before, after := rig.Data{"a": "old, in the home", "z": "old"}, rig.Data{"a": "new, in the home", "z": "new"}
			require.NoError(w.T, rig.Put(w.Ctx, db, before))
			time.Sleep(time.Second)
			deciding := p.Hold(rig.Is(bucket.KindPut, "cell/1/log/"))
			committed := rig.Go(func() error { return rig.Put(w.Ctx, db, after) })
			<-deciding.Reached
			require.NoError(w.T, rig.Put(w.Ctx, db, rig.Data{"y": "a later revision"}))

			// Whichever of its listings is the slow one, the copy is whole.
			var copies []*rig.World
			var listings []rig.Stall
			var results []<-chan error
			for slow := 1; slow <= 4; slow++ {
				copier, to, count := w.Process("copier"), w.Another(), 0
				listings = append(listings, copier.Hold(func(r fault.Request) bool {
					if !rig.Is(bucket.KindList, "cell/2/log/")(r) {
						return false
					}
					count++
					return count == slow
				}))
				copies, results = append(copies, to), append(results, rig.Go(func() error { return run(copier, kind, to) }))
			}
			time.Sleep(time.Second)
			deciding.Resume()
			require.NoError(w.T, <-committed)
			time.Sleep(100 * time.Millisecond)
			for i, to := range copies {
				listings[i].Resume()
				require.NoError(w.T, <-results[i])
				to.Check()
				got := to.Read()
				delete(got, "y")
				require.Contains(w.T, []rig.Data{before, after}, got)
			}
		})
	}
}

// A replicated is three nodes with replicas, and the default lease and heartbeat.
type replicated struct {
	*sim.Cluster
	t     *testing.T
	db    *picket.DB
	ended chan struct{}
}

func runReplicated(t *testing.T, borders []string, scenario func(c replicated)) {
	synctest.Test(t, func(t *testing.T) {
		c := replicated{Cluster: sim.NewCluster(t.Context(), 1, borders), t: t, ended: make(chan struct{})}
		defer c.Close()
		defer close(c.ended)
		c.World.T, c.Quorum = t, replica.Quorum{Replicas: 3}
		c.World.Another()
		for _, name := range []string{"n1", "n2", "n3"} {
			m := c.Add(name)
			m.Tune = func(s *sim.Settings) { s.Node.Lease, s.Cluster.Heartbeat = node.DefaultLease, node.DefaultHeartbeat }
			require.NoError(t, m.Start())
		}
		time.Sleep(20 * time.Second)
		var err error
		c.db, err = c.Dial(t.Context(), "client")
		require.NoError(t, err)
		scenario(c)
	})
}

func (c replicated) put(data rig.Data) { require.NoError(c.t, rig.Put(c.t.Context(), c.db, data)) }

// hang holds up the PUTs of one cell's log until the test ends.
func (c replicated) hang(log string) {
	for _, m := range c.Machines {
		m.Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindPut, log)(r) {
				<-c.ended
			}
		})
	}
}

func (c replicated) copyAt(at hlc.Timestamp) (rig.Data, error) {
	dest := c.World.Another()
	if err := runAt(c.World.Process("copier"), catalog.Copy, dest, at); err != nil {
		return nil, err
	}
	dest.Check()
	return dest.Read(), nil
}

// holds requires the same of a copy and of a reader of the store, which is what an export is.
func (c replicated) holds(want rig.Data) {
	c.t.Helper()
	read := rig.Go(c.World.Read)
	got, err := c.copyAt(kv.Now)
	require.NoError(c.t, err)
	require.Equal(c.t, want, got)
	require.Equal(c.t, want, <-read)
}

// There is no fault: only the moments of six commits are chosen.
func TestACopyOfAHealthyClusterHasWholeTransactions(t *testing.T) {
	runReplicated(t, []string{"b", "c", "d", "e"}, func(c replicated) {
		var group sync.WaitGroup
		defer group.Wait()
		for at, data := range map[time.Duration]rig.Data{
			0:   {"d0": ""},
			320: {"e0": ""},
			460: {"c1": "the home", "d1": ""}, // its stage and its apply fall into different slots
			500: {"a0": ""},
			750: {"a2": "the home", "b2": "the other half"},
			785: {"e3": ""},
		} {
			group.Go(func() {
				time.Sleep(at * time.Millisecond)
				assert.NoError(c.t, rig.Put(c.t.Context(), c.db, data))
			})
		}
		time.Sleep(870 * time.Millisecond)
		got, err := c.copyAt(kv.Now)
		require.NoError(c.t, err)
		require.Equal(c.t, got["a2"] != "", got["b2"] != "", "the copy holds %q", got)
	})
}

// One client commits "z", and then "a", whose slot is the first to reach the bucket.
func TestTrapACopyLacksAnEarlierCommit(t *testing.T) {
	both := rig.Data{"b": "opens a slot", "z": "the customer", "a": "the order"}
	scenario := func(c replicated) {
		c.put(rig.Data{"b": both["b"]})
		time.Sleep(400 * time.Millisecond)
		c.put(rig.Data{"z": both["z"]})
		c.put(rig.Data{"a": both["a"]})
		time.Sleep(150 * time.Millisecond)
	}
	t.Run("no fault", func(t *testing.T) {
		runReplicated(t, []string{"m"}, func(c replicated) {
			scenario(c)
			c.holds(both)
		})
	})
	t.Run("the log hangs", func(t *testing.T) {
		runReplicated(t, []string{"m"}, func(c replicated) {
			c.hang("cell/2/log/")
			scenario(c)
			c.holds(rig.Data{"b": both["b"]})
		})
	})
}

func TestAnIdleCellHoldsNoCopyBack(t *testing.T) {
	runReplicated(t, []string{"m"}, func(c replicated) {
		c.put(rig.Data{"z": "long ago"})
		time.Sleep(2 * time.Minute)
		c.put(rig.Data{"a": "stored"})
		time.Sleep(time.Second)
		c.holds(rig.Data{"z": "long ago", "a": "stored"})

		// With every node gone, and the heartbeats too, the leases still say how far the bucket is complete.
		time.Sleep(node.DefaultLease)
		c.put(rig.Data{"a": "too late to be sure of"})
		time.Sleep(time.Second)
		for _, m := range c.Machines {
			m.Halt()
		}
		require.NoError(c.t, c.World.Client.DeleteIf(c.t.Context(), "nodes/", func(bucket.Entry) bool { return true }))
		c.holds(rig.Data{"z": "long ago", "a": "stored"})
	})
}

func TestACopyIsRefusedWhereItWouldBeFarBehindOrLackItsRevision(t *testing.T) {
	runReplicated(t, []string{"m"}, func(c replicated) {
		c.put(rig.Data{"a": "stored"})
		c.hang("cell/2/log/")
		c.put(rig.Data{"z": "only on replicas"})
		lacking := c.Machines[0].Member().Clock().Now()
		_, err := c.copyAt(lacking)
		require.ErrorIs(c.t, err, picket.ErrFuture)

		time.Sleep(2 * time.Minute)
		c.put(rig.Data{"a": "much later"})
		time.Sleep(time.Second)
		_, err = c.copyAt(kv.Now)
		require.ErrorContains(c.t, err, "the store is whole only up to revision")
	})
}

// A primary of format 1's release says nothing of how far the bucket is complete.
func TestAStoreWhosePrimariesReportNothingIsReadInWholeTransactions(t *testing.T) {
	for _, log := range []string{"cell/1/log/", "cell/2/log/"} {
		runReplicated(t, []string{"m", "zz"}, func(c replicated) {
			before := rig.Data{"a": "before", "z": "0"}
			c.put(before)
			time.Sleep(10 * time.Second)
			c.hang(log)
			c.put(rig.Data{"a": strings.Repeat("after", 9), "z": "1"})
			time.Sleep(time.Second)
			for _, m := range c.Machines {
				m.Halt()
			}
			for _, key := range []string{"cell/1/manifest", "cell/2/manifest", "cell/3/manifest"} {
				m, err := bucket.RequireText[wal.Manifest](c.t.Context(), c.World.Client, key)
				require.NoError(c.t, err)
				m.Value.View.Reported = false
				_, err = bucket.SwapText(c.t.Context(), c.World.Client, key, m.Value, m.Version)
				require.NoError(c.t, err)
			}
			c.holds(before)
		})
	}
}

func TestACopyWaitsForWhatReplicasHaveAcknowledged(t *testing.T) {
	for _, clockOff := range []time.Duration{0, time.Hour} {
		runReplicated(t, nil, func(c replicated) {
			dest := c.World.Another()
			c.put(rig.Data{"a": "only on replicas so far"})
			require.NoError(c.t, run(c.World.Process("copier", rig.ClockOff(clockOff)), catalog.Copy, dest))
			got, err := rig.Read(c.t.Context(), dest.Process("rescuer").DB())
			require.NoError(c.t, err)
			require.Equal(c.t, rig.Data{"a": "only on replicas so far"}, got)
		})
	}
}
