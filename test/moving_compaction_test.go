package test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/client"
	picketnode "github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/tools/etcdimport"
)

// A hostileEtcd is written to and compacted before each page that an import reads. It is also that import's operator.
type hostileEtcd struct {
	t        *testing.T
	etcd     *clientv3.Client
	rounds   int64
	queue    []int64
	warnings []string
	caughtUp int
	// outage, once it is set, ends the watch at its next response. That waits until the channel is closed.
	outage atomic.Pointer[chan struct{}]
}

// churn changes keys on both sides of wherever the copy has come to, and turns the queue of a lock.
func (h *hostileEtcd) churn() {
	ctx, ok := h.t.Context(), succeeds(h.t)
	h.rounds++
	value := fmt.Sprint(h.rounds)
	ok(h.etcd.Txn(ctx).Then(
		clientv3.OpPut("a", value), clientv3.OpPut("z", value), clientv3.OpPut("a"+value, ""), clientv3.OpPut("z"+value, ""),
		clientv3.OpDelete(fmt.Sprintf("m%04d", h.rounds)), clientv3.OpDelete(fmt.Sprintf("m%04d", 2499-h.rounds)),
	).Commit())
	holder := h.queue[0]
	key := fmt.Sprintf("lock/%x", holder)
	ok(h.etcd.Delete(ctx, key))
	ok(h.etcd.Put(ctx, key, "", clientv3.WithLease(clientv3.LeaseID(holder))))
	h.queue = append(h.queue[1:], holder, 100-h.rounds)
	queueUp(h.t, h.etcd, 100-h.rounds)
	now, err := h.etcd.Get(ctx, "a")
	require.NoError(h.t, err)
	ok(h.etcd.Compact(ctx, now.Header.Revision))
}

func (h *hostileEtcd) unary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if r, isRange := request.(*etcdserverpb.RangeRequest); isRange && r.GetLimit() > 0 {
		h.churn()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

func (h *hostileEtcd) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	return hostileStream{stream, h}, err
}

type hostileStream struct {
	grpc.ClientStream
	etcd *hostileEtcd
}

func (s hostileStream) RecvMsg(response any) error {
	err := s.ClientStream.RecvMsg(response)
	outage := s.etcd.outage.Swap(nil)
	if outage == nil {
		return err
	}
	<-*outage
	return status.Error(codes.Unavailable, "the connection was cut")
}

// CaughtUp has etcd compact, the first time, what the watch misses in an outage.
func (h *hostileEtcd) CaughtUp(int64, int64) {
	h.caughtUp++
	if h.caughtUp == 1 {
		outage := make(chan struct{})
		defer close(outage)
		h.outage.Store(&outage)
		h.churn()
	}
}

func (h *hostileEtcd) Wrote(int64)                  {}
func (h *hostileEtcd) Warn(message string)          { h.warnings = append(h.warnings, message) }
func (h *hostileEtcd) WantsToFinish() bool          { return h.caughtUp == 2 }
func (h *hostileEtcd) StillWritten(evidence string) { h.t.Fatal(evidence) }

func TestAnImportOutlastsWritesAndCompactionsBetweenItsPages(t *testing.T) {
	for _, way := range []struct{ name, warning string }{{"copy", "during the copy, which goes on"}, {"follow", "reading all keys again"}} {
		t.Run(way.name, func(t *testing.T) {
			address, ctx := newestEtcd(t).start().address, t.Context()
			h := &hostileEtcd{t: t, etcd: connectAs(t, address, ""), queue: []int64{2, 3, 1}}
			fillPages(t, h.etcd, "m")
			queueUp(t, h.etcd, h.queue...)
			conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithUnaryInterceptor(h.unary), grpc.WithStreamInterceptor(h.stream))
			require.NoError(t, err)
			defer func() { require.NoError(t, conn.Close()) }()
			source, err := etcdimport.Connect(ctx, conn, "", "", nil)
			require.NoError(t, err)

			target := startNode(t, t.TempDir(), "--split-at", "lock/3,m1500")[0]
			db, err := client.Dial(ctx, target.address, client.Config{Logger: picketnode.NewConfig("").Logger})
			require.NoError(t, err)
			defer func() { require.NoError(t, db.Close()) }()
			var copied etcdimport.Copied
			if way.name == "copy" {
				copied, err = source.Copy(ctx, db, h)
			} else {
				copied, err = source.Follow(ctx, db, h)
			}
			require.NoError(t, err)
			require.Len(t, h.warnings, 1)
			require.Contains(t, h.warnings[0], way.warning)

			picket, want := connectAs(t, target.address, ""), importedKeys(t, h.etcd)
			require.Equal(t, want, importedKeys(t, picket))
			require.EqualValues(t, len(want), copied.Keys)
			require.Zero(t, copied.Behind)
			require.Equal(t, grantedTTLs(t, h.etcd), grantedTTLs(t, picket))
			requireQueue(t, picket, h.queue...)
		})
	}
}
