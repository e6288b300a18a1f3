package cluster_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/peer"
)

// replicated has three replicas, and the default lease of 30 s.
type replicated struct {
	harness
	db *picket.DB
	// primary and backups are those of the first cell, at the start.
	primary *sim.Machine
	backups []*sim.Machine
}

func runReplicated(t *testing.T, nodes int, borders []string, scenario func(h replicated)) {
	synctest.Test(t, func(t *testing.T) {
		h := replicated{harness: harness{sim.NewCluster(t.Context(), 1, borders), t}}
		defer h.Close()
		h.Quorum = replica.Quorum{Replicas: 3}
		for _, name := range []string{"n1", "n2", "n3", "n4"}[:nodes] {
			m := h.Add(name)
			m.Tune = func(s *sim.Settings) { s.Node.Lease = node.DefaultLease }
			require.NoError(t, m.Start())
		}
		time.Sleep(10 * time.Second)
		members := h.members()
		require.Len(t, members, 3)
		h.db, h.primary, h.backups = h.dial(), members[0], members[1:]
		scenario(h)
	})
}

func (h replicated) log() wal.Log { return wal.New(h.World.Client, "cell/1/") }

func (h replicated) view() *wal.View {
	m, err := h.log().Manifest(h.t.Context())
	require.NoError(h.t, err)
	return m.View
}

func (h replicated) members() (machines []*sim.Machine) {
	if view := h.view(); view != nil {
		for _, name := range replica.Names(view.Members) {
			machines = append(machines, h.Machines[slices.IndexFunc(h.Machines, func(m *sim.Machine) bool { return m.Name == name })])
		}
	}
	return machines
}

func (h replicated) put(data rig.Data) time.Duration {
	h.t.Helper()
	began := time.Now()
	require.NoError(h.t, rig.Put(h.t.Context(), h.db, data))
	return time.Since(began)
}

func (h replicated) holds(want rig.Data) {
	h.t.Helper()
	got, err := rig.Read(h.t.Context(), h.dial())
	require.NoError(h.t, err)
	require.Equal(h.t, want, got)
}

// bucketHolds reads with no node's help.
func (h replicated) bucketHolds(want rig.Data) {
	h.t.Helper()
	h.World.T = h.t
	require.Equal(h.t, want, h.World.Read())
}

// stall holds up the machines' PUTs of some keys.
func (h harness) stall(part string, machines ...*sim.Machine) (resume func()) {
	resumed := make(chan struct{})
	for _, m := range machines {
		m.Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindPut, part)(r) {
				select {
				case <-resumed:
				case <-time.After(time.Minute):
				}
			}
		})
	}
	return sync.OnceFunc(func() { close(resumed) })
}

func (h harness) isolate(m *sim.Machine) {
	for _, other := range h.Machines {
		h.Cut(m.Name, other.Name, true)
		h.Cut(other.Name, m.Name, true)
	}
}

// crashAll leaves a commit that only replicas have, and empties the disks of some.
func (h replicated) crashAll(lost ...*sim.Machine) {
	h.put(rig.Data{"a": "stored"})
	time.Sleep(time.Second)
	h.put(rig.Data{"b": "tail"})
	time.Sleep(20 * time.Millisecond)
	for _, m := range h.Machines {
		m.Crash(!slices.Contains(lost, m))
	}
	h.bucketHolds(rig.Data{"a": "stored"})
}

func (h replicated) start(machines ...*sim.Machine) {
	for _, m := range machines {
		require.NoError(h.t, m.Start())
	}
}

func TestABusyCellWithReplicasMakesFewPUTsAndStopsWithAllInTheBucket(t *testing.T) {
	runReplicated(t, 3, nil, func(h replicated) {
		puts := make(chan struct{}, 1000)
		h.primary.Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindPut, "cell/")(r) {
				puts <- struct{}{}
			}
		})
		var last string
		for began := time.Now(); time.Since(began) < 10*time.Second; {
			last = time.Now().String()
			h.put(rig.Data{"a": last})
		}
		require.InDelta(h.t, 20, len(puts), 2)
		h.StopAll()
		require.Nil(h.t, h.view())
		h.bucketHolds(rig.Data{"a": last})
		h.World.Check()
	})
}

func TestNodesFailOneAfterAnotherDownToTheLastAndComeBack(t *testing.T) {
	runReplicated(t, 4, nil, func(h replicated) {
		want, dead := rig.Data{}, []*sim.Machine{}
		for _, left := range []int{3, 2, 0} {
			primary := h.members()[0]
			want[primary.Name] = "its last"
			h.put(want)
			primary.Crash(false)
			require.Less(h.t, h.put(rig.Data{"after": ""}), 1200*time.Millisecond)
			want["after"], dead = "", append(dead, primary)
			h.holds(want)
			time.Sleep(2 * time.Second)
			require.Len(h.t, h.members(), left)
		}
		h.start(dead...)
		time.Sleep(10 * time.Second)
		require.Len(h.t, h.members(), 3)
		h.holds(want)
	})
}

func TestWithBothBackupsDeadTheBucketAcknowledges(t *testing.T) {
	runReplicated(t, 3, nil, func(h replicated) {
		for _, m := range h.backups {
			m.Crash(true)
		}
		require.Less(h.t, h.put(rig.Data{"a": "1"}), 500*time.Millisecond)
		h.bucketHolds(rig.Data{"a": "1"})
		h.start(h.backups...)
		time.Sleep(3 * time.Second)
		defer h.stall("/log/", h.primary)()
		require.Less(h.t, h.put(rig.Data{"a": "2"}), 50*time.Millisecond)
	})
}

func TestAllCrashAndAnyOneDiskIsLost(t *testing.T) {
	for i := range 4 {
		runReplicated(t, 3, nil, func(h replicated) {
			h.crashAll(h.Machines[i:min(i+1, 3)]...)
			h.start(h.Machines...)
			time.Sleep(node.DefaultLease)
			h.holds(rig.Data{"a": "stored", "b": "tail"})
		})
	}
}

func TestTrapAnEmptiedDiskCountsForNothing(t *testing.T) {
	for survivor, want := range []rig.Data{{"a": "stored", "b": "tail"}, {"a": "stored"}} {
		runReplicated(t, 3, nil, func(h replicated) {
			h.crashAll(h.Machines[1-survivor:]...)
			time.Sleep(node.DefaultLease + 2*time.Second)
			_, err := h.World.Process("embedded").TryDB()
			require.ErrorIs(h.t, err, replica.ErrTailMissing)

			h.start(h.Machines...)
			time.Sleep(5 * time.Second)
			_, err = rig.Read(h.t.Context(), h.dial())
			require.ErrorContains(h.t, err, "picket accept-loss")
			require.ErrorContains(h.t, err, "n3 (the node has another disk now)")

			require.NoError(h.t, h.log().AcceptLoss(h.t.Context(), h.view().ID))
			h.holds(want)
			h.bucketHolds(want)
		})
	}
}

func TestTrapChangingTheViewLosesWhatOnlyTheOldMembersHold(t *testing.T) {
	runReplicated(t, 4, nil, func(h replicated) {
		old, resume := h.view(), h.stall("/log/", h.primary)
		h.put(rig.Data{"a": "tail"})
		h.backups[0].Crash(false)
		time.Sleep(3 * time.Second)
		require.Equal(h.t, old, h.view())
		resume()
		time.Sleep(time.Second)
		require.Len(h.t, h.members(), 3)
		require.NotContains(h.t, h.members(), h.backups[0])
		h.bucketHolds(rig.Data{"a": "tail"})
	})
}

func TestNoViewIsFormedOfBackupsThatHaveJustDied(t *testing.T) {
	// A link notices only at its next check, so the backups die at each phase of that.
	for phase := time.Duration(0); phase < 250*time.Millisecond; phase += 50 * time.Millisecond {
		runReplicated(t, 3, nil, func(h replicated) {
			time.Sleep(phase)
			old := h.view()
			for _, backup := range h.backups {
				backup.Crash(false)
			}
			put := rig.Go(func() error { return rig.Put(h.t.Context(), h.db, rig.Data{"a": "1"}) })
			for range 100 {
				if view := h.view(); view != nil {
					require.Equal(h.t, old, view)
				}
				time.Sleep(5 * time.Millisecond)
			}
			require.NoError(h.t, <-put)
			require.Nil(h.t, h.view())
		})
	}
}

func TestTrapACheckpointHoldsWhatTheLogLacks(t *testing.T) {
	runReplicated(t, 3, nil, func(h replicated) {
		writer, err := h.primary.Member().LocalCells()[0].Serving()
		require.NoError(h.t, err)
		resume := h.stall("/log/", h.primary)
		h.put(rig.Data{"a": "1"})
		checkpoint := rig.Go(func() error { return writer.Checkpoint(h.t.Context()) })
		time.Sleep(time.Second)
		h.bucketHolds(rig.Data{})
		resume()
		require.NoError(h.t, <-checkpoint)
		h.primary.Crash(false)
		h.holds(rig.Data{"a": "1"})
	})
}

func TestReplicasDoNotRunFarAheadOfTheBucket(t *testing.T) {
	runReplicated(t, 3, nil, func(h replicated) {
		resume := h.stall("/log/", h.primary)
		h.put(rig.Data{"a": "1"})
		time.Sleep(cluster.DefaultMaxLag + time.Second)
		time.AfterFunc(time.Second, resume)
		require.GreaterOrEqual(h.t, h.put(rig.Data{"a": "2"}), time.Second)
	})
}

func TestTrapTheBucketHasPartOfACommit(t *testing.T) {
	for _, lagging := range []string{"cell/1/log/", "cell/2/log/"} {
		runReplicated(t, 3, []string{"m"}, func(h replicated) {
			before := rig.Data{"a": "before", "z": "0"}
			h.put(before)
			time.Sleep(time.Minute)
			resume, after := h.stall(lagging, h.Machines...), rig.Data{"a": strings.Repeat("after", 9), "z": "1"}
			h.put(after)
			time.Sleep(time.Second)
			h.bucketHolds(before)
			resume()
			h.bucketHolds(after)
		})
	}
}

func TestTrapASlowReaderTakesALaterCommitForProofOfAnEarlierOne(t *testing.T) {
	for home, other := range map[string]string{"cell/1/log/": "cell/2/log/", "cell/2/log/": "cell/1/log/"} {
		runReplicated(t, 3, []string{"m"}, func(h replicated) {
			both := func(value string) rig.Data { return rig.Data{"a": value, "z": value} }
			h.put(both("1"))
			time.Sleep(time.Minute)
			resume := h.stall(home, h.Machines...)
			h.put(both("2"))
			time.Sleep(time.Second)

			h.World.T = h.t
			reader, began := h.World.Process("reader", picket.ReadOnly()), time.Now()
			slow := reader.Hold(func(r fault.Request) bool {
				return rig.Is(bucket.KindList, other)(r) && time.Since(began) > 600*time.Millisecond
			})
			var got rig.Data
			read := rig.Go(func() (err error) { got, err = rig.Read(h.t.Context(), reader.DB()); return err })
			<-slow.Reached
			resume()
			time.Sleep(cluster.DefaultMaxLag + time.Second)
			h.put(both("3"))
			time.Sleep(time.Second)
			slow.Resume()
			require.NoError(h.t, <-read)
			require.Equal(h.t, got["a"], got["z"])
		})
	}
}

func TestAReaderOfTheStoreWaitsForARevisionThatReplicasHold(t *testing.T) {
	runReplicated(t, 3, nil, func(h replicated) {
		h.put(rig.Data{"a": "old"})
		time.Sleep(time.Second)
		tx, err := h.db.Begin(h.t.Context())
		require.NoError(h.t, err)
		require.NoError(h.t, tx.Put([]byte("a"), []byte("new")))
		require.NoError(h.t, tx.Commit())
		time.Sleep(10 * time.Millisecond)
		h.World.T = h.t
		got, err := rig.Read(h.t.Context(), h.World.Process("reader", picket.ReadOnly()).DB(), picket.AtRevision(tx.Revision()))
		require.NoError(h.t, err)
		require.Equal(h.t, rig.Data{"a": "new"}, got)
	})
}

func TestABackupWhoseSyncHangsIsReplaced(t *testing.T) {
	runReplicated(t, 4, nil, func(h replicated) {
		old := h.view().ID.Number
		h.backups[0].TroubleDisk(time.Minute, false)
		h.put(rig.Data{"a": "1"})
		for range 10 {
			time.Sleep(2 * time.Second)
			h.put(rig.Data{"a": "2"})
		}
		require.Len(h.t, h.members(), 3)
		require.NotContains(h.t, h.members(), h.backups[0])
		require.Equal(h.t, old+1, h.view().ID.Number, "it is not taken back while it hangs")
	})
}

func TestATailIsNeverALargeBatchOnTopOfOthers(t *testing.T) {
	runReplicated(t, 3, nil, func(h replicated) {
		time.AfterFunc(2*time.Second, h.stall("/log/", h.primary))
		value := strings.Repeat("v", 7<<20)
		require.Less(h.t, h.put(rig.Data{"a": value, "b": value, "c": value, "d": value}), time.Second)
		require.Greater(h.t, h.put(rig.Data{"a": value, "b": value, "c": value, "d": value, "e": value, "f": value}), time.Second)
	})
}

func TestDeliveriesWaitForTheBucketInAClassOfTheirOwn(t *testing.T) {
	runReplicated(t, 3, []string{"g", "m", "t"}, func(h replicated) {
		defer h.stall("/log/", h.Machines...)()
		h.put(rig.Data{"a": "1", "h": "1", "n": "1", "z": "1"})
		time.Sleep(time.Second)
		require.Positive(h.t, h.Waiting(peer.Delivery))
	})
}

func TestTrapABackupAcknowledgesWhatItHasNotSynced(t *testing.T) {
	runReplicated(t, 3, nil, func(h replicated) {
		const syncTime = 100 * time.Millisecond
		defer h.stall("/log/", h.primary)()
		for _, m := range h.backups {
			defer m.TroubleDisk(syncTime, false)()
		}
		require.GreaterOrEqual(t, h.put(rig.Data{"k": "v"}), syncTime, "only the primary's disk had the commit")
	})
}
