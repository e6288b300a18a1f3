package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/garbage"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// runJoined starts that many joined processes, in turn, on a database with some borders.
func runJoined(t *testing.T, count int, borders []string, scenario func(h harness, joiners []*sim.Machine)) {
	synctest.Test(t, func(t *testing.T) {
		h := harness{sim.NewCluster(t.Context(), 1, borders), t}
		defer h.Close()
		h.World.T = t
		var joiners []*sim.Machine
		for i := range count {
			joiners = append(joiners, h.join(fmt.Sprint("j", i)))
		}
		scenario(h, joiners)
	})
}

// joiner has the default lease, and the name that all instances of a program would have.
func (h harness) joiner(name string) *sim.Machine {
	m := h.AddJoiner(name)
	m.Tune = func(s *sim.Settings) { s.Node.Name, s.Node.Lease, s.Node.LeaseWait = "shop", 30*time.Second, 0 }
	return m
}

func (h harness) join(name string) *sim.Machine {
	m := h.joiner(name)
	require.NoError(h.t, m.Start())
	return m
}

func addOne(ctx context.Context, db *picket.DB) error {
	return db.Update(ctx, func(tx *picket.Tx) error { return errors.Join(tx.Add([]byte("a"), 1), tx.Add([]byte("z"), 1)) })
}

func served(m *sim.Machine) (cells int) {
	for range m.Member().Served() {
		cells++
	}
	return cells
}

// count has each of the processes add until stop, which returns how often they have. No call may take longer than 2 s.
func (h harness) count(machines ...*sim.Machine) (stop func() int64) {
	var total atomic.Int64
	end := h.load(len(machines), func(ctx context.Context, i int) error {
		began := time.Now()
		if err := addOne(ctx, machines[i].DB()); err != nil {
			return err
		}
		total.Add(1)
		if took := time.Since(began); took > 2*time.Second {
			return fmt.Errorf("a call took %s", took)
		}
		return nil
	})
	return func() int64 { end(); return total.Load() }
}

func TestAProcessThatHasJustJoinedTakesOverFromOneThatDies(t *testing.T) {
	for _, die := range []func(*sim.Machine){(*sim.Machine).Halt, (*sim.Machine).Pause} {
		for count := 2; count <= 3; count++ {
			runJoined(t, count, nil, func(h harness, joiners []*sim.Machine) {
				stop := h.count(joiners[1:]...)
				time.Sleep(1500 * time.Millisecond)
				require.Equal(h.t, 1, served(joiners[0]))
				die(joiners[0])
				time.Sleep(3 * time.Second)
				total := fmt.Sprint(stop())
				require.Equal(h.t, rig.Data{"a": total, "z": total}, h.World.Read())
			})
		}
	}
}

func TestARollingReplacementOfJoinedProcessesFailsNoCall(t *testing.T) {
	runJoined(t, 3, []string{"g", "m"}, func(h harness, joiners []*sim.Machine) {
		var (
			stops []func() int64
			total int64
		)
		for _, m := range joiners {
			stops = append(stops, h.count(m))
		}
		for i := range 6 {
			joiners = append(joiners, h.join(fmt.Sprint("new", i)))
			stops = append(stops, h.count(joiners[len(joiners)-1]))
			time.Sleep(time.Duration(i) * 700 * time.Millisecond)
			total += stops[i]()
			<-joiners[i].Stop()
		}
		for _, stop := range stops[6:] {
			total += stop()
		}
		require.Equal(h.t, fmt.Sprint(total), h.World.Read()["z"])
	})
}

func TestAProcessThatComesAndGoesMovesNoCell(t *testing.T) {
	runJoined(t, 1, strings.Split(keys[1:], ""), func(h harness, joiners []*sim.Machine) {
		before := h.leases()
		visitor := h.join("visitor")
		time.Sleep(5 * time.Second)
		require.NoError(h.t, addOne(h.t.Context(), visitor.DB()))
		require.Equal(h.t, before, h.leases())
		require.Len(h.t, h.World.Keys(catalog.ResiduePrefix), 1)

		time.Sleep(10 * time.Second)
		require.Positive(h.t, served(visitor), "one that stays gets its share")
		require.Equal(h.t, len(keys), served(visitor)+served(joiners[0]))
	})
}

func TestTrapJoinedProcessesLeaveNothingBehind(t *testing.T) {
	runJoined(t, 1, nil, func(h harness, joiners []*sim.Machine) {
		objects := func() []string {
			return slices.DeleteFunc(h.World.Keys(""), func(key string) bool { return strings.HasPrefix(key, "cell/1/") })
		}
		before := objects()
		for i := range 20 {
			m := h.join(fmt.Sprint("visitor", i))
			require.NoError(h.t, addOne(h.t.Context(), m.DB()))
			if i%4 == 0 {
				m.Halt()
			} else {
				<-m.Stop()
			}
			require.Zero(h.t, h.writerOf(joiners[0]).Guarded("shop"))
		}
		time.Sleep(2 * time.Hour)
		_, err := garbage.Collect(h.t.Context(), h.World.Client)
		require.NoError(h.t, err)
		require.Equal(h.t, before, objects())
	})
}

func (h harness) writerOf(m *sim.Machine) *cell.Cell {
	writer, err := m.Member().LocalCells()[0].Serving()
	require.NoError(h.t, err)
	return writer
}

func TestMoreProcessesCanJoinThanThereAreResidues(t *testing.T) {
	runJoined(t, 34, nil, func(h harness, joiners []*sim.Machine) {
		time.Sleep(3 * time.Second)
		require.LessOrEqual(h.t, len(h.World.Keys(catalog.ResiduePrefix)), 16)
		node := h.Add("node")
		require.NoError(h.t, node.Start())
		require.NoError(h.t, node.Member().AwaitReady(h.t.Context()))
		time.Sleep(3 * time.Second)

		// Most of the others seldom beat the writer, and hear of its end from its witnesses.
		writer := slices.IndexFunc(joiners, func(m *sim.Machine) bool { return served(m) > 0 })
		joiners[max(writer, 0)].Pause()
		joiners = slices.Delete(joiners, max(writer, 0), max(writer, 0)+1)
		stop := h.count(joiners...)
		time.Sleep(100 * time.Millisecond)
		total := stop()
		require.Equal(h.t, fmt.Sprint(total), h.World.Read()["a"])
	})
}

func TestAnAddressThatPeersCannotReachIsRefused(t *testing.T) {
	runJoined(t, 1, nil, func(h harness, joiners []*sim.Machine) {
		hidden := h.joiner("hidden")
		h.Unlist(hidden)
		require.ErrorContains(h.t, hidden.Start(), "cannot reach this process at hidden:2379: give picket.WithAddress")

		// Two machines, each on its own loopback.
		h.Unlist(joiners[0])
		require.ErrorContains(h.t, hidden.Start(), "@j0:2379]: if they are on other machines, give each an address")
		require.NoError(h.t, addOne(h.t.Context(), joiners[0].DB()))

		// The first had no peer to tell it. It loses its cell to one that can be reached, and goes on through that.
		second := h.join("second")
		time.Sleep(time.Minute)
		require.Equal(h.t, 1, served(second))
		require.NoError(h.t, addOne(h.t.Context(), joiners[0].DB()))
	})
}

func TestJoinWaitsForAnEmbeddedWriterAndThenNamesIt(t *testing.T) {
	runJoined(t, 0, []string{"m"}, func(h harness, _ []*sim.Machine) {
		embedded := h.World.Process("cron").DB()
		err := h.joiner("early").Start()
		require.ErrorIs(h.t, err, picket.ErrNotCellWriter)
		require.ErrorContains(h.t, err, `held by node "cron"`)
		time.AfterFunc(5*time.Second, func() { _ = embedded.Close() }) // the join shows that it has
		require.NoError(h.t, addOne(h.t.Context(), h.join("patient").DB()))
	})
}

func TestAClientThatRunsOutOfTimeSaysWhatItHasTried(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		db, err := h.Dial(h.t.Context(), "client")
		require.NoError(h.t, err)
		h.Machines[0].Crash(true)
		ctx, cancel := context.WithTimeout(h.t.Context(), time.Second)
		defer cancel()
		err = addOne(ctx, db)
		require.ErrorIs(h.t, err, context.DeadlineExceeded)
		require.ErrorContains(h.t, err, "n1:2379")
	})
}

func TestClientsOfNodesAreNotSentToAJoinedProcess(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		joiner := h.join("joiner")
		time.Sleep(15 * time.Second)
		require.Positive(h.t, served(joiner))
		require.NoError(h.t, rig.Put(h.t.Context(), h.dial(), everywhere("v")))
		member := h.Machines[0].Member()
		members, err := member.Membership()
		require.NoError(h.t, err)
		require.Equal(h.t, []string{"n1:2379"}, members.Addresses())
		routes := &pb.Request{Body: &pb.Request_Routes{Routes: new(pb.Empty)}}
		require.NotContains(h.t, member.ServeClient(h.t.Context(), routes).String(), "joiner")
		require.Contains(h.t, member.ServePeer(h.t.Context(), routes).String(), "joiner")
	})
}

func TestAJoinedProcessLeavesTheCellsToNodesWithReplicas(t *testing.T) {
	runJoined(t, 1, []string{"g", "m"}, func(h harness, joiners []*sim.Machine) {
		h.Quorum = replica.Quorum{Replicas: 3}
		require.NoError(h.t, h.StartAll(three...))
		require.Zero(h.t, served(joiners[0]))
		h.StopAll()
		require.NoError(h.t, addOne(h.t.Context(), joiners[0].DB()))
	})
}

func TestAWatchOfManyQuietCellsEndsWithItsContext(t *testing.T) {
	runJoined(t, 1, strings.Split(keys[1:], ""), func(h harness, joiners []*sim.Machine) {
		time.Sleep(time.Second)
		member := joiners[0].Member()
		ctx, cancel := context.WithTimeout(h.t.Context(), time.Second)
		defer cancel()
		_, err := member.Watch(ctx, span.Span{}, member.Clock().Now())
		require.ErrorIs(h.t, err, context.DeadlineExceeded)
	})
}
