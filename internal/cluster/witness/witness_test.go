package witness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// A bench is nodes that call each other directly. None runs until it is told to, so a test can take each step by hand.
type bench struct {
	t      *testing.T
	ctx    context.Context
	bucket bucket.Client
	source *jumpy
	nodes  []*testNode
}

// jumpy is the clock of a machine whose processes are all held up now and then, while time goes on.
type jumpy struct {
	hlc.Runtime
	lost atomic.Int64
}

func (j *jumpy) Monotonic() time.Duration {
	return j.Runtime.Monotonic() + time.Duration(j.lost.Load())
}

type testNode struct {
	*Node
	tenure   *lease.Tenure
	silent   atomic.Bool
	refusing atomic.Bool
	// alarms counts the times that it has suspected a peer.
	alarms atomic.Int64
}

func newBench(t *testing.T, nodes int, scenario func(t *testing.T, b *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, ctx: t.Context(), bucket: bucket.NewClient(new(bucket.Memory)), source: &jumpy{Runtime: hlc.NewRuntime(30 * 365 * 24 * time.Hour)}}
		for i := range nodes {
			b.nodes = append(b.nodes, b.start(fmt.Sprint(i), fmt.Sprint("p", i)))
		}
		scenario(t, b)
	})
}

func (b *bench) start(address, process string) *testNode {
	clock, err := hlc.New(b.source)
	require.NoError(b.t, err)
	holder := lease.NewHolder(lease.Config{
		Node: address, ID: process, Address: address, Lease: time.Hour, Format: codec.Format, Bucket: b.bucket, Clock: clock, Logger: slog.New(slog.DiscardHandler),
	})
	n, tasks, nothing := new(testNode), wait.NewScope(), func() {}
	n.Node = New(Config{
		Holder: holder, Absence: time.Minute,
		Call: func(ctx context.Context, to string, request *pb.Witness) (*pb.Testimony, error) {
			return b.carry(ctx, n, to, request)
		},
		Hooks: Hooks{OnChange: nothing, OnStranger: nothing, OnResume: nothing, OnSilence: func(lease.Name) { n.alarms.Add(1) }, OnDeposed: func(lease.Name) {}},
	}, tasks)
	n.tenure, err = holder.Tenure(b.ctx)
	require.NoError(b.t, err)
	b.t.Cleanup(func() {
		tasks.Close()
		require.NoError(b.t, holder.Resign(context.Background()))
	})
	return n
}

func (b *bench) carry(ctx context.Context, from *testNode, address string, request *pb.Witness) (*pb.Testimony, error) {
	to := b.nodes[slices.IndexFunc(b.nodes, func(n *testNode) bool { return n.Holder.Address == address })]
	switch {
	case to.refusing.Load() || from.refusing.Load():
		return nil, errors.New("connection refused")
	case to.silent.Load() || from.silent.Load():
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return to.Serve(request), nil
}

func (n *testNode) name() lease.Name {
	name, _ := lease.ParseName(n.tenure.Key())
	return name
}

// runAll returns once all the nodes are each other's witnesses.
func (b *bench) runAll() {
	for _, n := range b.nodes {
		var others []lease.Name
		for _, other := range b.nodes {
			if other != n {
				others = append(others, other.name())
			}
		}
		n.Watch(others)
		n.Bind(n.tenure)
		n.SetMember(true)
		n.tasks.Go(n.Run)
	}
	time.Sleep(3 * time.Second)
}

// witnessed has the first node name all the others, with that quorum. It has no grants yet.
func (b *bench) witnessed(quorum int) *grants {
	first := b.nodes[0]
	g := newGrants(first.Node, first.tenure)
	first.own.Store(g)
	w := lease.Witnesses{Number: 1, Quorum: quorum}
	for _, n := range b.nodes[1:] {
		w.Members = append(w.Members, lease.Witness{Holder: n.Holder.ID, Address: n.Holder.Address})
		n.own.Store(newGrants(n.Node, n.tenure))
		n.Watch([]lease.Name{first.name()})
		n.peers.byKey[first.tenure.Key()].suspected = true
	}
	require.NoError(b.t, g.name(b.ctx, w))
	return g
}

// beat has the first node ask another for a grant. That one goes on suspecting it.
func (b *bench) beat(to *testNode) {
	b.nodes[0].beat(b.ctx, &peer{Name: to.name()}, false)
	b.suspect(to)
}

func (b *bench) suspect(by *testNode) *peer {
	p := by.peers.byKey[b.nodes[0].tenure.Key()]
	p.suspected = true
	p.refused = refusals
	return p
}

// depose has the second node depose the first.
func (b *bench) depose() error {
	for _, n := range b.nodes[1:] {
		if n.peers.byKey[b.nodes[0].tenure.Key()] != nil {
			b.suspect(n)
		}
	}
	return b.nodes[1].depose(b.ctx, b.suspect(b.nodes[1]))
}

func (b *bench) stored(n *testNode) lease.NodeRecord {
	stored, err := lease.ReadNode(b.ctx, b.bucket, n.tenure.Key())
	require.NoError(b.t, err)
	return stored.Value
}

func TestADeposerWaitsOutTheGrantsAndEndsTheLeaseAtTheirCeiling(t *testing.T) {
	newBench(t, 3, func(t *testing.T, b *bench) {
		g, clock := b.witnessed(1), b.nodes[0].Holder.Clock
		require.ErrorIs(t, g.Check(0), ErrLapsed)
		time.Sleep(time.Second)
		b.beat(b.nodes[2]) // the deposer itself has granted nothing
		served := clock.Now().Add(usualGrant - time.Millisecond)
		require.NoError(t, g.Check(served))
		require.ErrorIs(t, g.Check(served.Add(usualGrant)), ErrLapsed)

		require.NoError(t, b.depose())
		require.ErrorIs(t, g.Check(0), ErrLapsed)
		ended := b.stored(b.nodes[0])
		require.Equal(t, lease.Ended, ended.State)
		require.GreaterOrEqual(t, ended.Ceiling, served)
		require.Less(t, ended.Ceiling, served.Add(time.Second), "successors would wait for the stored ceiling")
	})
}

func TestTrapASnapshotWasServedBeforeThereWereWitnesses(t *testing.T) {
	newBench(t, 2, func(t *testing.T, b *bench) {
		clock := b.nodes[0].Holder.Clock
		served := clock.Now().Add(10 * time.Second)
		clock.Observe(served)
		b.witnessed(1)
		require.NoError(t, b.depose())
		require.GreaterOrEqual(t, b.stored(b.nodes[0]).Ceiling, served)
	})
}

func TestTrapAStoppedWitnessGrantsAgain(t *testing.T) {
	newBench(t, 2, func(t *testing.T, b *bench) {
		g := b.witnessed(1)
		require.NoError(t, b.depose())
		b.beat(b.nodes[1])
		require.ErrorIs(t, g.Check(0), ErrLapsed)
		require.ErrorIs(t, b.nodes[0].tenure.Err(), lease.ErrDeposed)
	})
}

func TestTrapARestartedWitnessHasForgottenItsGrants(t *testing.T) {
	newBench(t, 3, func(t *testing.T, b *bench) {
		g := b.witnessed(1)
		b.beat(b.nodes[2])
		b.nodes[2] = b.start("2", "restarted")
		require.Error(t, b.depose())
		require.NoError(t, g.Check(0))
		require.NotEqual(t, lease.Ended, b.stored(b.nodes[0]).State)

		// Nor does what the new process grants count.
		time.Sleep(time.Second)
		b.nodes[0].beat(b.ctx, &peer{Name: b.nodes[2].name()}, false)
		require.ErrorIs(t, g.Check(0), ErrLapsed)
	})
}

func TestTheWitnessesThatAreStoppedMeetEveryQuorum(t *testing.T) {
	for _, c := range []struct {
		witnesses, quorum, silent int
		deposed                   bool
	}{{2, 1, 1, false}, {2, 2, 1, true}, {4, 2, 1, true}, {4, 2, 2, false}} {
		newBench(t, 1+c.witnesses, func(t *testing.T, b *bench) {
			b.witnessed(c.quorum)
			for _, n := range b.nodes[len(b.nodes)-c.silent:] {
				n.silent.Store(true)
			}
			_, err := b.nodes[1].endGrants(b.ctx, b.nodes[0].tenure.Key(), b.stored(b.nodes[0]).Witnesses)
			require.Equal(t, c.deposed, err == nil, c)
		})
	}
}

func TestANodeCannotDropItsWitnessesOnceItsLeaseIsClosing(t *testing.T) {
	newBench(t, 2, func(t *testing.T, b *bench) {
		g := b.witnessed(1)
		b.beat(b.nodes[1])
		deposed := make(chan error)
		go func() { deposed <- b.depose() }()
		time.Sleep(usualGrant / 2)
		require.ErrorIs(t, g.name(b.ctx, lease.Witnesses{Number: 2}), lease.ErrDeposed)
		require.NoError(t, <-deposed)
	})
}

func TestOnlyAWitnessClosesALease(t *testing.T) {
	newBench(t, 2, func(t *testing.T, b *bench) {
		b.witnessed(1)
		stranger := b.start("stranger", "stranger")
		stranger.own.Store(newGrants(stranger.Node, stranger.tenure))
		stranger.Watch([]lease.Name{b.nodes[0].name()})
		b.suspect(b.nodes[1])
		require.ErrorIs(t, stranger.depose(b.ctx, b.suspect(stranger)), errNoWitness)
	})
}

func TestARefusedConnectionIsEvidenceAndSilenceTakesLonger(t *testing.T) {
	newBench(t, 3, func(t *testing.T, b *bench) {
		b.runAll()
		b.nodes[1].silent.Store(true)
		b.nodes[2].refusing.Store(true)
		time.Sleep(150 * time.Millisecond)
		require.EqualValues(t, 1, b.nodes[0].alarms.Load())
		time.Sleep(300 * time.Millisecond)
		require.EqualValues(t, 2, b.nodes[0].alarms.Load())
	})
}

func TestABusyMachineRaisesNoFalseAlarm(t *testing.T) {
	newBench(t, 3, func(t *testing.T, b *bench) {
		b.runAll()
		for i := range 40 {
			// All are held up, and then one for a while more.
			b.source.lost.Add(int64(400*time.Millisecond + time.Duration(i%5)*100*time.Millisecond))
			b.nodes[i%3].silent.Store(true)
			time.Sleep(700 * time.Millisecond)
			b.nodes[i%3].silent.Store(false)
			time.Sleep(230 * time.Millisecond)
		}
		for _, n := range b.nodes {
			require.Zero(t, n.alarms.Load())
			require.NoError(t, n.tenure.Err())
		}

		// Once the machine is calm, a failover is quick again.
		time.Sleep(strainSeconds * time.Second)
		b.nodes[0].silent.Store(true)
		time.Sleep(600 * time.Millisecond)
		require.Equal(t, lease.Ended, b.stored(b.nodes[0]).State)
	})
}

func TestOnePauseIsSoonForgotten(t *testing.T) {
	var now time.Duration
	s := newStrain(func() time.Duration { return now })
	tick := func(late time.Duration) {
		s.expect(beatInterval)
		now += beatInterval + late
	}
	tick(time.Minute)
	require.Equal(t, longestGrant, s.grant())
	for range 10 * (recentSeconds + 1) {
		tick(0)
	}
	require.Equal(t, usualGrant, s.grant())
}

func TestAfterAFalseAlarmANodeIsSlowerToSuspect(t *testing.T) {
	newBench(t, 2, func(t *testing.T, b *bench) {
		watcher, flaky := b.nodes[0], b.nodes[1]
		watcher.Watch([]lease.Name{flaky.name()})
		flaky.Bind(flaky.tenure)
		watcher.tasks.Go(watcher.Run)
		for range 5 {
			time.Sleep(time.Second)
			flaky.silent.Store(true)
			time.Sleep(time.Second)
			flaky.silent.Store(false)
		}
		require.EqualValues(t, 1, watcher.alarms.Load())
	})
}
