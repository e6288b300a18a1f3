package etcdapi_test

import (
	"context"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/budget"
	"github.com/picketdb/picket/internal/transport/grpcstream"
)

// A served API is behind a gRPC server, on virtual time. A stream of conn takes only 64 KiB beyond what is read from it.
type served struct {
	*etcdapi.API
	conn *grpc.ClientConn
	kv   pb.KVClient
	// written is the bytes that conn has sent.
	written *atomic.Int64
}

type countingConn struct {
	net.Conn
	written *atomic.Int64
}

func (c countingConn) Write(data []byte) (int, error) {
	c.written.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func (h harness) serve(m *sim.Machine, requests *budget.Budget) served {
	api := etcdapi.New(m.Member(), etcdapi.Config{ProgressInterval: time.Hour, Requests: requests})
	listener, server := bufconn.Listen(64<<10), grpc.NewServer(append(grpcstream.ClientServerOptions(), api.ServerOptions()...)...)
	api.Register(server)
	go server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	h.t.Cleanup(server.Stop)
	written := new(atomic.Int64)
	conn, err := grpc.NewClient("passthrough:///node", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := listener.DialContext(ctx)
			return countingConn{conn, written}, err
		}),
		grpc.WithStaticStreamWindowSize(64<<10), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	require.NoError(h.t, err)
	h.t.Cleanup(func() { require.NoError(h.t, conn.Close()) })
	return served{api, conn, pb.NewKVClient(conn), written}
}

// watch returns once the watch has been created.
func (s served) watch(ctx context.Context, key string) (pb.Watch_WatchClient, error) {
	stream, err := pb.NewWatchClient(s.conn).Watch(ctx)
	if err != nil {
		return nil, err
	}
	// It is the receiving side that is told of a failure.
	_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{Key: []byte(key)}}})
	_, err = stream.Recv()
	return stream, err
}
