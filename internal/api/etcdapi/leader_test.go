package etcdapi_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/testing/sim"
)

// notFirst returns a machine that does not have the first cell.
func (h harness) notFirst() *sim.Machine {
	if h.Machines[0] == h.first {
		return h.Machines[1]
	}
	return h.Machines[0]
}

func (h harness) mustWatch(ctx context.Context, s served, key string) pb.Watch_WatchClient {
	stream, err := s.watch(ctx, key)
	require.NoError(h.t, err)
	return stream
}

// requireEvent puts the key a, and sees that the streams report it.
func (h harness) requireEvent(streams ...pb.Watch_WatchClient) {
	revision := h.put("a", "", 0)
	for _, stream := range streams {
		response, err := stream.Recv()
		require.NoError(h.t, err)
		require.Equal(h.t, revision, response.GetEvents()[0].GetKv().GetModRevision())
	}
}

// requireNoLeader sees that a stream ends after several seconds.
func (h harness) requireNoLeader(stream pb.Watch_WatchClient) {
	began := time.Now()
	_, err := stream.Recv()
	require.ErrorIs(h.t, err, rpctypes.ErrGRPCNoLeader)
	require.Greater(h.t, time.Since(began), 3*time.Second)
	require.Less(h.t, time.Since(began), 15*time.Second)
}

// withLeader also has a deadline, so that a stream that should end and does not fails the test.
func (h harness) withLeader() context.Context {
	ctx, cancel := context.WithTimeout(h.ctx, 2*time.Minute)
	h.t.Cleanup(cancel)
	return clientv3.WithRequireLeader(ctx)
}

func TestAWatchThatRequiresALeaderEndsWhenItsNodeIsCutOffFromAWriter(t *testing.T) {
	run(t, func(h harness) {
		m, ctx := h.notFirst(), h.withLeader()
		s := h.serve(m, nil)
		strict, patient := h.mustWatch(ctx, s, "a"), h.mustWatch(h.ctx, s, "a")

		h.Cut(m.Name, h.first.Name, true)
		h.requireNoLeader(strict)
		for _, pause := range []time.Duration{0, 20 * time.Second} {
			time.Sleep(pause)
			_, err := s.watch(ctx, "a")
			require.ErrorIs(h.t, err, rpctypes.ErrGRPCNoLeader)
		}

		h.Cut(m.Name, h.first.Name, false)
		time.Sleep(5 * time.Second)
		h.requireEvent(patient, h.mustWatch(ctx, s, "a"))
	})
}

func TestAWatchThatRequiresALeaderOutlastsAShortOutage(t *testing.T) {
	run(t, func(h harness) {
		stream := h.mustWatch(h.withLeader(), h.serve(h.notFirst(), nil), "a")
		h.Cut(h.notFirst().Name, h.first.Name, true)
		time.Sleep(2 * time.Second)
		h.Cut(h.notFirst().Name, h.first.Name, false)
		time.Sleep(10 * time.Second)
		h.requireEvent(stream)

		h.first.Crash(false)
		time.Sleep(10 * time.Second)
		h.requireEvent(stream)
	})
}

func TestANodeThatIsOutOfTheClusterHasNoLeader(t *testing.T) {
	run(t, func(h harness) {
		m, ctx := h.notFirst(), h.withLeader()
		s := h.serve(m, nil)
		stream := h.mustWatch(ctx, s, "a")
		m.FailBucket(100)
		h.requireNoLeader(stream)

		_, err := s.kv.Range(ctx, &pb.RangeRequest{Key: []byte("a")})
		require.ErrorIs(h.t, err, rpctypes.ErrGRPCNoLeader)
		_, err = s.kv.Range(h.ctx, &pb.RangeRequest{Key: []byte("a")})
		require.ErrorContains(h.t, err, "not ready")
	})
}

func TestANodeThatStopsSendsWatchesThatRequireALeaderElsewhere(t *testing.T) {
	run(t, func(h harness) {
		m, ctx := h.notFirst(), h.withLeader()
		s := h.serve(m, nil)
		stream := h.mustWatch(ctx, s, "a")
		<-m.Stop()
		time.Sleep(2 * time.Second)
		_, ended := stream.Recv()
		_, refused := s.watch(ctx, "a")
		_, unary := s.kv.Range(ctx, &pb.RangeRequest{Key: []byte("a")})
		for _, err := range []error{ended, refused, unary} {
			require.Equal(h.t, codes.Unavailable, status.Code(err))
			require.NotErrorIs(h.t, err, rpctypes.ErrGRPCNoLeader)
		}
	})
}

// etcd's client requires a leader for every renewal.
func TestALeaseIsRenewedWhileAnotherCellIsOutOfReach(t *testing.T) {
	run(t, func(h harness) {
		h.grant(1, 60)
		s, ctx := h.serve(h.first, nil), h.withLeader()
		watch := h.mustWatch(ctx, s, "a")
		h.Cut(h.first.Name, h.notFirst().Name, true)
		h.requireNoLeader(watch)

		stream, err := pb.NewLeaseClient(s.conn).LeaseKeepAlive(ctx)
		require.NoError(h.t, err)
		require.NoError(h.t, stream.Send(&pb.LeaseKeepAliveRequest{ID: 1}))
		response, err := stream.Recv()
		require.NoError(h.t, err)
		require.EqualValues(h.t, 60, response.GetTTL())
	})
}
