package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// The times in these tests are virtual. The lease is 2 s, and the heartbeat 1 s.

const keys = "abcdefghijklmnop" // one in each cell

type harness struct {
	*sim.Cluster
	t *testing.T
}

func run(t *testing.T, names []string, scenario func(h harness)) {
	synctest.Test(t, func(t *testing.T) {
		h := harness{sim.NewCluster(t.Context(), 1, strings.Split(keys[1:], "")), t}
		defer h.Close()
		require.NoError(t, h.StartAll(names...))
		scenario(h)
	})
}

var three = []string{"n1", "n2", "n3"}

func (h harness) dial() *picket.DB {
	db, err := h.Dial(h.t.Context(), "client")
	require.NoError(h.t, err)
	return db
}

func everywhere(value string) rig.Data {
	data := rig.Data{}
	for _, key := range keys {
		data[string(key)] = value
	}
	return data
}

func (h harness) leases() (all []lease.Record) {
	for i := range keys {
		stored, err := lease.Read(h.t.Context(), h.World.Client, fmt.Sprintf("cell/%d/lease", i+1))
		require.NoError(h.t, err)
		all = append(all, stored.Value)
	}
	return all
}

func (h harness) keyOn(name string) []byte {
	for i, l := range h.leases() {
		if l.Node == name {
			return []byte{keys[i]}
		}
	}
	require.Fail(h.t, "it holds no cell", name)
	return nil
}

func TestAfterACrashEveryCellCommitsWithinTheLeaseAndThreeSeconds(t *testing.T) {
	for phase := range 10 {
		run(t, three, func(h harness) {
			db := h.dial()
			time.Sleep(time.Duration(phase) * 370 * time.Millisecond)
			h.Machines[phase%3].Crash(false)
			began := time.Now()
			require.NoError(h.t, rig.Put(h.t.Context(), db, everywhere("v")))
			require.Less(h.t, time.Since(began), 5*time.Second)
		})
	}
}

func TestARollingRestartFailsNoUpdateAndStallsNoneForASecond(t *testing.T) {
	run(t, three, func(h harness) {
		db := h.dial()
		ctx, stop := context.WithCancel(h.t.Context())
		var results []<-chan error
		for _, key := range keys[:8] {
			results = append(results, rig.Go(func() error {
				for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
					began := time.Now()
					if err := rig.Put(h.t.Context(), db, rig.Data{string(key): "", string(key + 8): ""}); err != nil {
						return err
					} else if took := time.Since(began); took > time.Second {
						return fmt.Errorf("it took %s", took)
					}
				}
				return nil
			}))
		}
		for _, m := range h.Machines {
			<-m.Stop()
			require.NoError(h.t, m.Start())
			time.Sleep(6 * time.Second)
		}
		stop()
		for _, result := range results {
			require.NoError(h.t, <-result)
		}
	})
}

func TestAJoiningNodeMovesOnlyItsShare(t *testing.T) {
	run(t, three, func(h harness) {
		before, moved := h.leases(), 0
		require.NoError(h.t, h.StartAll("n4"))
		for i, after := range h.leases() {
			if after.Generation != before[i].Generation {
				require.Equal(h.t, []any{"n4", before[i].Generation + 1}, []any{after.Node, after.Generation})
				moved++
			}
		}
		require.InDelta(h.t, len(keys)/4, moved, 3)
	})
}

func TestNamesakesDoNotFenceEachOther(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		twin := h.Add("twin")
		twin.Tune = func(s *sim.Settings) { s.Node.Name = "n1" }
		require.ErrorContains(h.t, twin.Start(), `a node named "n1" is running at n1:2379`)

		// One that cannot see its namesake as it starts is let in, and leaves when it does.
		h.Cut("twin", "n1", true)
		require.NoError(h.t, twin.Start())
		h.Cut("twin", "n1", false)
		time.Sleep(10 * time.Second)
		require.ErrorContains(h.t, twin.Member().Ready(), "give each its own name")
		before := h.leases()
		for range 30 {
			for _, m := range h.Machines {
				now := m.Member().Clock().Now()
				_, err := m.Member().Commit(h.t.Context(), kv.Request{Age: now, Writes: []kv.Write{{Key: []byte("a")}, {Key: []byte("p")}}})
				require.NoError(h.t, err)
			}
			time.Sleep(2 * time.Second)
		}
		for i, after := range h.leases() {
			require.Equal(h.t, before[i].Generation, after.Generation)
		}
		for _, m := range h.Machines {
			require.LessOrEqual(h.t, m.Member().Coordinator().Epoch(), uint32(3))
		}
	})
}

func offset(a, b *sim.Machine) time.Duration {
	return a.Member().Clock().Read().Physical.Sub(b.Member().Clock().Read().Physical)
}

func TestAClockThatIsALittleOffConvergesAndOneThatIsFarOffIsRefused(t *testing.T) {
	run(t, []string{"n1", "n2"}, func(h harness) {
		far := h.Add("far")
		far.Clock.SetSkew(-2 * time.Second)
		require.ErrorContains(h.t, far.Start(), "the clock is 2s behind most other nodes'")

		near := h.Add("near")
		near.Clock.SetSkew(100 * time.Millisecond)
		require.NoError(h.t, near.Start())
		require.Greater(h.t, offset(near, h.Machines[0]), 90*time.Millisecond)
		for range 1000 {
			before := near.Member().Clock().Read().Physical
			time.Sleep(10 * time.Millisecond)
			require.True(h.t, near.Member().Clock().Read().Physical.After(before))
		}
		require.Less(h.t, offset(near, h.Machines[0]).Abs(), 2*time.Millisecond)
	})
}

func TestANodeWhoseClockJumpsLeavesDragsNoOneAlongAndComesBack(t *testing.T) {
	run(t, three, func(h harness) {
		db, jumper := h.dial(), h.Machines[0]
		jumper.Clock.SetRate(1, 700*time.Millisecond)
		time.Sleep(5 * time.Second)
		require.ErrorContains(h.t, jumper.Member().Ready(), "ahead of most other nodes'")
		for _, l := range h.leases() {
			require.NotEqual(h.t, jumper.Name, l.Node)
		}
		require.NoError(h.t, rig.Put(h.t.Context(), db, everywhere("v")))
		require.Less(h.t, h.Machines[1].Member().Clock().Physical().Sub(hlc.At(time.Now().Add(rig.Skew))), 10*time.Millisecond)

		time.Sleep(30 * time.Second)
		h.keyOn(jumper.Name)
	})
}

func TestSettingsThatCannotKeepThePromisesAreRefused(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		m := h.Add("n2")
		m.Tune = func(s *sim.Settings) {
			s.Cluster.MaxOffset = time.Second
			require.ErrorContains(h.t, s.Cluster.Validate(s.Node), "at least 8 times the max offset")
			s.Cluster.MaxOffset = 100 * time.Millisecond
		}
		require.ErrorContains(h.t, m.Start(), "all must agree")

		_, err := picket.Open(h.t.Context(), "mem://", rig.Using(h.World.Process("embedded", picket.WithLeaseWait(0)).Config))
		require.ErrorContains(h.t, err, "connect to it at n1:2379")
	})
}

func TestANodeThatIsCutOffFromTheBucketGoesUnreadyAndClientsGoElsewhere(t *testing.T) {
	run(t, three, func(h harness) {
		db := h.dial()
		h.Machines[0].FailBucket(100)
		time.Sleep(5 * time.Second)
		require.ErrorContains(h.t, h.Machines[0].Member().Ready(), "injected fault")
		require.NoError(h.t, rig.Put(h.t.Context(), db, everywhere("v")))
	})
}

func TestTrapANodeThatHasHandedACellOverStillAnswers(t *testing.T) {
	run(t, []string{"n1", "n2"}, func(h harness) {
		// n1 never hears from n3, whose clock is slow, and keeps asking n2.
		slow := h.Add("n3")
		slow.Clock.SetSkew(-200 * time.Millisecond)
		h.Cut("n3", "n1", true)
		h.Cut("n1", "n3", true)
		require.NoError(h.t, slow.Start())
		time.Sleep(10 * time.Second)
		h.keyOn("n3")

		n1 := h.Machines[0].Member()
		began, request := time.Now(), kv.Request{Writes: []kv.Write{{Key: h.keyOn("n1")}}}
		revision, err := n1.Commit(h.t.Context(), request)
		require.NoError(h.t, err)
		require.Greater(h.t, time.Since(began), 500*time.Millisecond, "only time can make it safe")
		require.Greater(h.t, slow.Member().Clock().Physical(), revision)
		require.ErrorContains(h.t, n1.Healthy(h.t.Context()), "has no writer that answers")

		began = time.Now()
		_, err = n1.Snapshot(h.t.Context(), kv.Read{At: kv.Now, Causal: true})
		require.NoError(h.t, err)
		require.Zero(h.t, time.Since(began), "a causal read waits for no one")
	})
}

func TestACausalReadSeesItsClientsOwnWritesOnAnyNode(t *testing.T) {
	run(t, three, func(h harness) {
		db := h.dial()
		for i := range 50 {
			want := everywhere(fmt.Sprint(i))
			require.NoError(h.t, rig.Put(h.t.Context(), db, want))
			got, err := rig.Read(h.t.Context(), db, picket.Causal())
			require.NoError(h.t, err)
			require.Equal(h.t, want, got)
		}
	})
}

func TestNoClientAndNoBadClockMovesTheClock(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		m := h.Machines[0].Member()
		for _, ahead := range []time.Duration{300 * time.Millisecond, time.Hour} {
			at := int64(m.Clock().Now().Add(ahead))
			for _, request := range []*pb.Request{
				{Body: &pb.Request_Get{Get: &pb.Get{Key: []byte("a"), At: at + int64(hlc.Timestamp(0).Add(time.Second))}}},
				{Body: &pb.Request_Reveal{Reveal: at}},
				{Body: &pb.Request_Snapshot{Snapshot: &pb.Snapshot{At: -1, Causal: true, Seen: at}}},
				{Body: &pb.Request_Peer{Peer: &pb.Peer{Clock: at + int64(hlc.Timestamp(0).Add(time.Second)), Body: &pb.Peer_Confirm{Confirm: 1}}}},
			} {
				m.ServePeer(h.t.Context(), request)
				require.Zero(h.t, m.Clock().Now().Sub(m.Clock().Physical()), request)
			}
		}
	})
}

func TestRoutingIsCountedApartFromFences(t *testing.T) {
	run(t, three, func(h harness) {
		zombie := h.Machines[0]
		key := h.keyOn(zombie.Name)
		zombie.Pause()
		late := rig.Go(func() error {
			_, err := zombie.Member().Commit(h.t.Context(), kv.Request{Writes: []kv.Write{{Key: key}}})
			return err
		})
		require.NoError(h.t, rig.Put(h.t.Context(), h.dial(), everywhere("v")))
		zombie.Resume()
		require.NotErrorIs(h.t, <-late, kv.ErrNotCellWriter)
		time.Sleep(10 * time.Second)
		for i, want := range []int{1, 0, 0} {
			require.NoError(h.t, testutil.GatherAndCompare(h.Machines[i].Member().Metrics, strings.NewReader(fmt.Sprintf(`
# HELP picket_fences_total Times that this node wrote to a cell and found that a later writer had fenced it.
# TYPE picket_fences_total counter
picket_fences_total %d
`, want)), "picket_fences_total"))
		}
	})
}

func TestANodeThatHasOnlyJustStartedTakesTheCellsOfOneThatStops(t *testing.T) {
	run(t, nil, func(h harness) {
		for _, name := range three[:2] {
			m := h.Add(name)
			m.Tune = func(s *sim.Settings) { s.Cluster.Heartbeat = 5 * time.Second }
			require.NoError(h.t, m.Start())
			m.Member().AwaitStart(h.t.Context())
			time.Sleep(300 * time.Millisecond)
		}
		db := h.dial()
		require.NoError(h.t, rig.Put(h.t.Context(), db, everywhere("1")))
		began := time.Now()
		<-h.Machines[0].Stop()
		require.NoError(h.t, rig.Put(h.t.Context(), db, everywhere("2")))
		require.Less(h.t, time.Since(began), time.Second)
	})
}

func TestAClockFarFromTheStoresIsRefusedThoughNoPeerAnswers(t *testing.T) {
	run(t, nil, func(h harness) {
		m := h.Add("n1")
		m.Clock.SetSkew(time.Hour)
		require.ErrorContains(h.t, m.Start(), "ahead of the store's")
	})
}

func TestOfNodesThatStartedUnseenWithDifferentMaxOffsetsTheStricterLeaves(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		m := h.Add("n2")
		m.Tune = func(s *sim.Settings) { s.Cluster.MaxOffset = 10 * time.Millisecond }
		h.Cut("n2", "n1", true)
		require.NoError(h.t, m.Start())
		h.Cut("n2", "n1", false)
		time.Sleep(5 * time.Second)
		require.ErrorContains(h.t, m.Member().Ready(), "all must agree")
		require.NoError(h.t, h.Machines[0].Member().Healthy(h.t.Context()))
	})
}

func TestACellOutOfReachHoldsUpNoOtherCellsRecovery(t *testing.T) {
	run(t, three, func(h harness) {
		n1, key := h.Machines[0].Member(), h.keyOn("n1")
		h.Cut("n1", "n3", true)
		writer, err := n1.LocalCell(n1.Cells().Holding(key).ID).Serving()
		require.NoError(h.t, err)
		orphan := kernel.ID{Coordinator: "n1", Minted: int64(n1.Clock().Now()), Home: string(h.keyOn("n2"))}
		_, err = writer.Stage(h.t.Context(), kv.Request{ID: orphan, Writes: []kv.Write{{Key: key}}})
		require.NoError(h.t, err)
		time.Sleep(15 * time.Second)
		require.Zero(h.t, writer.Stages())
	})
}

func TestTrapTheRevealedMarkIsLostAtFailover(t *testing.T) {
	run(t, three, func(h harness) {
		var shown hlc.Timestamp
		look := func(m *sim.Machine) {
			latest, err := m.Member().Latest(h.t.Context())
			require.NoError(h.t, err)
			require.GreaterOrEqual(h.t, latest, shown)
			shown = latest
		}
		revision, err := h.Machines[0].Member().Commit(h.t.Context(), kv.Request{Writes: []kv.Write{{Key: h.keyOn("n3")}}})
		require.NoError(h.t, err)
		look(h.Machines[1])
		require.Equal(h.t, revision, shown)

		// A round that cannot complete shows a revision that no commit has. Only n1 has heard of it when it dies.
		resume := h.stall("@n1@", h.Machines[1:]...) // n1 drops its witnesses before they can depose it
		h.isolate(h.Machines[0])
		time.Sleep(1800 * time.Millisecond)
		resume()
		look(h.Machines[0])
		require.Greater(h.t, shown, revision)
		h.Machines[0].Crash(false)
		look(h.Machines[1])
		time.Sleep(10 * time.Second)
		look(h.Machines[2])
	})
}

func TestAnyNodeReportsAStageThatIsInDoubt(t *testing.T) {
	run(t, three, func(h harness) {
		n1, key := h.Machines[0].Member(), h.keyOn("n1")
		writer, err := n1.LocalCell(n1.Cells().Holding(key).ID).Serving()
		require.NoError(h.t, err)
		id := kernel.ID{Coordinator: "gone", Epoch: 1, Minted: int64(n1.Clock().Now())}
		_, err = writer.Stage(h.t.Context(), kv.Request{ID: id, Writes: []kv.Write{{Key: key}}})
		require.NoError(h.t, err)
		inDoubt := func() (ids []string) {
			view, reports := h.Machines[1].Member().Reports(h.t.Context())
			require.Len(h.t, view, 3)
			for _, r := range reports {
				for _, d := range r.InDoubt {
					ids = append(ids, d.ID)
				}
			}
			return ids
		}
		require.Empty(h.t, inDoubt())
		time.Sleep(2 * time.Second)
		require.Equal(h.t, []string{id.String()}, inDoubt())
		time.Sleep(10 * time.Second)
		require.Empty(h.t, inDoubt())
	})
}
