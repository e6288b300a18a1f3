package test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	differentialSeed     = flag.Uint64("differential.seed", 1, "the seed of the requests")
	differentialRequests = flag.Int("differential.requests", 2500, "how many to send")
)

// farFuture is a revision that neither server has reached.
const farFuture = 1 << 52

// A differential sends each request to etcd and to Picket. Requests and comparisons are in etcd's revisions.
type differential struct {
	*testing.T
	generator
	etcd, picket *side
	// revisions holds Picket's for each of etcd's, from 1.
	revisions []int64
	watches   []int64
	// lastFailure is what both have answered to the last request.
	lastFailure error
}

// A side is one server, with a stream of watches.
type side struct {
	conn   *grpc.ClientConn
	stream pb.Watch_WatchClient
	// token goes with its calls, unless it is empty.
	token string

	mu        sync.Mutex
	responses []*pb.WatchResponse
}

func newSide(t *testing.T, conn *grpc.ClientConn) *side {
	stream, err := pb.NewWatchClient(conn).Watch(t.Context())
	require.NoError(t, err)
	s := &side{conn: conn, stream: stream}
	go func() {
		for response, err := stream.Recv(); err == nil; response, err = stream.Recv() {
			s.mu.Lock()
			s.responses = append(s.responses, response)
			s.mu.Unlock()
		}
	}()
	return s
}

// eachRevision rewrites a message's revisions, and clears what names the server.
func eachRevision(m proto.Message, change func(revision int64, inner bool) int64) {
	_ = protorange.Range(m.ProtoReflect(), func(path protopath.Values) error { // the function never fails
		message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		header, _ := message.Interface().(*pb.ResponseHeader)
		if header != nil {
			header.ClusterId, header.MemberId, header.RaftTerm = 0, 0, 0
		}
		message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			if strings.HasSuffix(string(field.Name()), "revision") && value.Int() > 0 {
				message.Set(field, protoreflect.ValueOfInt64(change(value.Int(), header != nil && path.Len() > 2)))
			}
			return true
		})
		return nil
	})
}

func (d *differential) toPicket(request proto.Message) proto.Message {
	request = proto.Clone(request)
	eachRevision(request, func(revision int64, _ bool) int64 {
		if revision == farFuture {
			return revision
		}
		return d.revisions[revision-1]
	})
	return request
}

// toEtcd wants each revision to be a commit's own, except in the header of an operation inside a Txn.
func (d *differential) toEtcd(response proto.Message) {
	eachRevision(response, func(revision int64, inner bool) int64 {
		n := sort.Search(len(d.revisions), func(i int) bool { return d.revisions[i] > revision })
		if !inner && (n == 0 || d.revisions[n-1] != revision) {
			return -revision
		}
		return int64(n)
	})
}

func rangeStream(ctx context.Context, conn *grpc.ClientConn, request *pb.RangeRequest, merged proto.Message) error {
	stream, err := pb.NewKVClient(conn).RangeStream(ctx, request)
	for err == nil {
		var part *pb.RangeStreamResponse
		if part, err = stream.Recv(); err == nil {
			proto.Merge(merged, part.GetRangeResponse())
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *side) withToken(ctx context.Context) context.Context {
	if s.token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, s.token)
}

func (s *side) send(ctx context.Context, c call, request proto.Message) (proto.Message, error) {
	ctx = s.withToken(ctx)
	response := proto.Clone(c.response)
	if c.method == pb.KV_RangeStream_FullMethodName {
		return response, rangeStream(ctx, s.conn, request.(*pb.RangeRequest), response)
	}
	err := s.conn.Invoke(ctx, c.method, request, response)
	// Neither server promises an order for these, and the seconds left depend on the moment.
	switch r := response.(type) {
	case *pb.LeaseLeasesResponse:
		slices.SortFunc(r.GetLeases(), func(a, b *pb.LeaseStatus) int { return cmp.Compare(a.GetID(), b.GetID()) })
	case *pb.LeaseTimeToLiveResponse:
		slices.SortFunc(r.GetKeys(), bytes.Compare)
		r.TTL = min(r.GetTTL(), 1)
	}
	if strings.HasPrefix(c.method, "/etcdserverpb.Auth/") {
		// Picket does not ask every cell for the latest revision here.
		response.ProtoReflect().Clear(response.ProtoReflect().Descriptor().Fields().ByName("header"))
	}
	return response, err
}

func revisionOf(response proto.Message) int64 {
	return response.(interface{ GetHeader() *pb.ResponseHeader }).GetHeader().GetRevision()
}

func (d *differential) compare(c call) (failed bool) {
	got, gotErr := d.picket.send(d.Context(), c, d.toPicket(c.request))
	d.lastFailure = gotErr
	if errors.Is(gotErr, rpctypes.ErrGRPCDuplicateKey) && c.stricter {
		return true
	}
	want, wantErr := d.etcd.send(d.Context(), c, c.request)
	what := c.method + " " + prototext.Format(c.request)
	require.Equal(d, status.Convert(wantErr).String(), status.Convert(gotErr).String(), what)
	if wantErr != nil {
		return true
	}
	if revisionOf(want) > int64(len(d.revisions)) {
		require.Greater(d, revisionOf(got), slices.Max(append([]int64{0}, d.revisions...)), what)
		d.revisions, d.latest = append(d.revisions, revisionOf(got)), revisionOf(want)
	}
	d.toEtcd(got)
	eachRevision(want, func(revision int64, _ bool) int64 { return revision })
	require.Equal(d, prototext.Format(want), prototext.Format(got), what)
	return false
}

// drain returns what the watches have been told, once they have caught up.
func (s *side) drain(t *testing.T, revision int64) (responses []*pb.WatchResponse) {
	require.Eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if slices.ContainsFunc(s.responses, func(r *pb.WatchResponse) bool {
			return r.GetWatchId() == -1 && !r.GetCreated() && r.GetHeader().GetRevision() == revision
		}) {
			responses, s.responses = s.responses, nil
			return true
		}
		return s.stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: new(pb.WatchProgressRequest)}}) != nil
	}, time.Minute, 20*time.Millisecond)
	return responses
}

// byWatch leaves out how events were batched, and their order within a revision.
func byWatch(responses []*pb.WatchResponse) map[int64]string {
	events, told := map[int64][]*mvccpb.Event{}, map[int64]string{}
	for _, r := range responses {
		if len(r.GetEvents()) > 0 {
			events[r.GetWatchId()] = append(events[r.GetWatchId()], r.GetEvents()...)
		}
		if r.GetCreated() || r.GetCanceled() {
			told[r.GetWatchId()] += fmt.Sprintln(r.GetCreated(), r.GetCanceled(), r.GetCompactRevision(), r.GetCancelReason())
		}
	}
	for id, list := range events {
		for from := 0; from < len(list); {
			n := from + 1
			for n < len(list) && list[n].GetKv().GetModRevision() == list[from].GetKv().GetModRevision() {
				n++
			}
			slices.SortFunc(list[from:n], func(a, b *mvccpb.Event) int { return bytes.Compare(a.GetKv().GetKey(), b.GetKv().GetKey()) })
			from = n
		}
		told[id] += prototext.Format(&pb.WatchResponse{Events: list})
	}
	return told
}

// await returns the first response that fits.
func (s *side) await(t *testing.T, fits func(*pb.WatchResponse) bool) (found *pb.WatchResponse) {
	require.Eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if i := slices.IndexFunc(s.responses, fits); i >= 0 {
			found = s.responses[i]
		}
		return found != nil
	}, time.Minute, time.Millisecond)
	return found
}

func cancelRequest(id int64) *pb.WatchRequest {
	return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: id}}}
}

// createWatch has both servers finish with the request before the next write.
func (d *differential) createWatch(request *pb.WatchRequest) {
	d.compareWatches()
	require.NoError(d, d.etcd.stream.Send(request))
	require.NoError(d, d.picket.stream.Send(d.toPicket(request).(*pb.WatchRequest)))
	d.picket.await(d.T, (*pb.WatchResponse).GetCreated)
	created, start := d.etcd.await(d.T, (*pb.WatchResponse).GetCreated), request.GetCreateRequest().GetStartRevision()
	switch {
	case created.GetCanceled():
	case start == 0 || start >= d.compacted:
		d.watches = append(d.watches, created.GetWatchId())
	default:
		// etcd keeps a compacted watch until its client cancels it, and answers that too.
		d.etcd.await(d.T, (*pb.WatchResponse).GetCanceled)
		require.NoError(d, d.etcd.stream.Send(cancelRequest(created.GetWatchId())))
		d.etcd.await(d.T, func(r *pb.WatchResponse) bool { return r.GetCanceled() && r.GetCompactRevision() == 0 }).Reset()
	}
}

func (d *differential) cancelWatch() {
	d.compareWatches()
	for _, s := range []*side{d.etcd, d.picket} {
		require.NoError(d, s.stream.Send(cancelRequest(d.watches[1])))
		s.await(d.T, (*pb.WatchResponse).GetCanceled)
	}
	d.watches = slices.Delete(d.watches, 1, 2)
}

func (d *differential) compareWatches() {
	if len(d.watches) == 0 {
		return
	}
	// A new revision tells the answer to this request for progress from those to earlier ones.
	d.compare(call{method: pb.KV_Put_FullMethodName, request: &pb.PutRequest{Key: []byte("a")}, response: new(pb.PutResponse)})
	want, got := d.etcd.drain(d.T, d.latest), d.picket.drain(d.T, d.revisions[d.latest-1])
	for _, response := range got {
		d.toEtcd(response)
	}
	require.Equal(d, byWatch(want), byWatch(got))
}

func runDifferential(t *testing.T, c cluster) {
	d := &differential{T: t, etcd: newSide(t, startEtcd(t).ActiveConnection()), picket: newSide(t, c.etcd().ActiveConnection())}
	d.random = rand.New(rand.NewPCG(*differentialSeed, uint64(len(c))))
	d.compare(call{method: pb.KV_Range_FullMethodName, request: &pb.RangeRequest{Key: []byte("a")}, response: new(pb.RangeResponse)})
	// This one stays, so that there is always a watch to report progress.
	d.createWatch(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{RangeEnd: []byte{0}, PrevKv: true}}})

	failed := 0
	for range *differentialRequests {
		switch roll := d.random.IntN(200); {
		case roll < 3:
			d.createWatch(d.watch())
		case roll < 4 && len(d.watches) > 3:
			d.cancelWatch()
		case roll < 6:
			d.compareWatches()
			request := &pb.CompactionRequest{Revision: d.revision(), Physical: true}
			if !d.compare(call{method: pb.KV_Compact_FullMethodName, request: request, response: new(pb.CompactionResponse)}) {
				d.compacted = request.GetRevision()
			}
		case d.compare(d.call()):
			failed++
		}
	}
	d.compareWatches()
	require.Less(t, failed, *differentialRequests/2)
	t.Logf("%d revisions, and %d requests that both refused", d.latest, failed)
}

func TestPicketAgreesWithEtcd(t *testing.T) {
	t.Run("one cell", func(t *testing.T) { runDifferential(t, startNode(t, t.TempDir())) })
	t.Run("six cells on three nodes", func(t *testing.T) {
		// A change of writer moves the revision on, so the lease is long enough that there is none.
		runDifferential(t, startCluster(t, t.TempDir(), 3, "--lease", "30s"))
	})
}
