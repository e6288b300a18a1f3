package etcdapi_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/budget"
)

const (
	valueSize = 256 << 10
	// roomForOne value is too little for two.
	roomForOne = valueSize * 3 / 2
	plenty     = 1 << 30
)

var largeValue = strings.Repeat("v", valueSize)

func TestALargePutWithoutRoomIsRefusedAndSmallRequestsPass(t *testing.T) {
	run(t, func(h harness) {
		requests := budget.New(roomForOne)
		s := h.serve(h.first, requests)
		put := func(key, value string) error {
			_, err := s.kv.Put(h.ctx, &pb.PutRequest{Key: []byte(key), Value: []byte(value)})
			return err
		}
		taken, err := requests.Try(valueSize)
		require.NoError(h.t, err)
		refused := rig.Go(func() error { return put("refused", largeValue) })
		synctest.Wait()
		require.Less(h.t, s.written.Load(), int64(valueSize), "most of it stays with the client")
		began := time.Now()
		require.NoError(h.t, put("small", ""))
		require.Less(h.t, time.Since(began), time.Second)
		require.ErrorIs(h.t, <-refused, rpctypes.ErrGRPCRequestTooManyRequests)

		taken.Release()
		first, second := rig.Go(func() error { return put("x", largeValue) }), rig.Go(func() error { return put("y", largeValue) })
		require.NoError(h.t, <-first)
		require.NoError(h.t, <-second)
		require.Equal(h.t, []string{"small", "x", "y"}, h.keys())
	})
}

func TestARequestOnAStreamIsSmall(t *testing.T) {
	run(t, func(h harness) {
		_, err := h.serve(h.first, nil).watch(h.ctx, largeValue)
		require.ErrorIs(h.t, err, rpctypes.ErrGRPCRequestTooLarge)
	})
}

func TestALargeResponseCountsUntilItIsRead(t *testing.T) {
	run(t, func(h harness) {
		s, large := h.serve(h.first, nil), &pb.RangeRequest{Key: []byte("large")}
		s.LimitResponses(roomForOne, plenty, plenty)
		h.put("large", largeValue, 0)
		leaveUnread := func() grpc.ClientStream {
			stream, err := s.conn.NewStream(h.ctx, new(grpc.StreamDesc), pb.KV_Range_FullMethodName)
			require.NoError(h.t, err)
			require.NoError(h.t, stream.SendMsg(large))
			time.Sleep(time.Second)
			return stream
		}

		unread := leaveUnread()
		_, err := s.kv.Range(h.ctx, large)
		require.Equal(h.t, codes.Unavailable, status.Code(err), "etcd's client repeats a read on this")
		_, err = s.kv.DeleteRange(h.ctx, &pb.DeleteRangeRequest{Key: large.GetKey(), PrevKv: true})
		require.ErrorIs(h.t, err, rpctypes.ErrGRPCRequestTooManyRequests)
		_, err = s.kv.Range(h.ctx, &pb.RangeRequest{Key: large.GetKey(), KeysOnly: true})
		require.NoError(h.t, err)

		require.NoError(h.t, unread.RecvMsg(new(pb.RangeResponse)))
		synctest.Wait()
		response, err := s.kv.Range(h.ctx, large)
		require.NoError(h.t, err)
		require.Len(h.t, response.GetKvs(), 1, "the refused delete did nothing")

		synctest.Wait()
		leaveUnread()
		time.Sleep(10 * time.Second)
		_, err = s.kv.Range(h.ctx, large)
		require.NoError(h.t, err, "one that is never read keeps no other out for good")
	})
}

func TestStreamsTakeTurnsToEncodeALargeEvent(t *testing.T) {
	run(t, func(h harness) {
		s := h.serve(h.first, nil)
		s.LimitResponses(plenty, roomForOne, plenty)
		first, second, small := h.mustWatch(h.ctx, s, "x"), h.mustWatch(h.ctx, s, "y"), h.mustWatch(h.ctx, s, "a")
		h.put("x", largeValue, 0)
		time.Sleep(time.Second)
		h.put("y", largeValue, 0)
		received := rig.Go(func() error { _, err := second.Recv(); return err })
		h.requireEvent(small)
		time.Sleep(time.Second)
		require.Empty(h.t, received)

		_, err := first.Recv()
		require.NoError(h.t, err)
		synctest.Wait()
		require.Len(h.t, received, 1)
		require.NoError(h.t, <-received)
	})
}

// watchUnread opens a stream whose events wait until the test takes them.
func (h harness) watchUnread(api *etcdapi.API, key string) (sim.WatchStream, <-chan error) {
	stream := sim.WatchStream{Ctx: h.ctx, Requests: make(chan *pb.WatchRequest), Responses: make(chan *pb.WatchResponse)}
	ended := rig.Go(func() error { return api.Watch(stream) })
	stream.Requests <- &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{Key: []byte(key)}}}
	<-stream.Responses
	return stream, ended
}

func TestWatchersThatDoNotReadShareABoundAndAreEndedForOneThatDoes(t *testing.T) {
	run(t, func(h harness) {
		h.api.LimitResponses(plenty, plenty, roomForOne)
		_, stuck := h.watchUnread(h.api, "x")
		h.watchUnread(h.api, "x")
		h.watchUnread(h.api, "y")
		reader, _ := h.watchUnread(h.api, "z")
		small, _ := h.watchUnread(h.api, "a")
		var last int64
		for _, key := range []string{"x", "y", "z"} {
			last = h.put(key, largeValue, 0)
			time.Sleep(100 * time.Millisecond)
		}
		require.Equal(h.t, 2, h.api.Backlog()/valueSize, "x counts once, and z has no room")
		require.Equal(h.t, h.put("a", "", 0), (<-small.Responses).GetEvents()[0].GetKv().GetModRevision())
		require.Empty(h.t, stuck)

		time.Sleep(10 * time.Second)
		require.Len(h.t, stuck, 1)
		require.Equal(h.t, codes.Unavailable, status.Code(<-stuck), "etcd's client resumes on this")
		require.Equal(h.t, last, (<-reader.Responses).GetEvents()[0].GetKv().GetModRevision())
		synctest.Wait()
		require.Zero(h.t, h.api.Backlog())
	})
}

// post sends a request to the gateway. A length of -1 is not given.
func post(ctx context.Context, gateway http.Handler, path string, body io.Reader, length int) *httptest.ResponseRecorder {
	request, response := httptest.NewRequestWithContext(ctx, http.MethodPost, path, body), httptest.NewRecorder()
	request.ContentLength = int64(length)
	gateway.ServeHTTP(response, request)
	return response
}

func TestTheGatewayRefusesALargeBodyWithoutRoom(t *testing.T) {
	run(t, func(h harness) {
		// The gRPC server has no room, so each request that the gateway passes on keeps its share for the whole wait.
		requests, gateway := budget.New(roomForOne), http.NewServeMux()
		require.NoError(h.t, etcdapi.AddGateway(h.ctx, gateway, h.serve(h.first, requests).conn))
		taken, err := requests.Try(valueSize)
		require.NoError(h.t, err)
		large := fmt.Sprintf(`{"key":"YQ==","value":%q}`, base64.StdEncoding.EncodeToString([]byte(largeValue)))
		// A large body of no stated length counts as the largest, so three fill the budget, and three more wait for them.
		for range 6 {
			go post(h.ctx, gateway, "/v3/kv/put", strings.NewReader(large), -1)
			time.Sleep(100 * time.Millisecond)
		}
		require.Equal(h.t, http.StatusOK, post(h.ctx, gateway, "/v3/kv/put", strings.NewReader(`{"key":"Yg=="}`), -1).Code)

		// This one would be served at once if it were read.
		padded := strings.NewReader(fmt.Sprintf(`{"key":"Yw==","padding":%q}`, largeValue))
		refused := post(h.ctx, gateway, "/v3/kv/put", padded, padded.Len())
		require.Equal(h.t, http.StatusTooManyRequests, refused.Code)
		require.Contains(h.t, refused.Body.String(), `"error":"etcdserver: too many requests"`)
		require.Zero(h.t, padded.Len(), "its client can finish sending, and so reads the refusal")
		require.Equal(h.t, []string{"b"}, h.keys())

		taken.Release()
		require.Equal(h.t, http.StatusOK, post(h.ctx, gateway, "/v3/kv/put", strings.NewReader(large), len(large)).Code)
	})
}

func TestTheGatewayReadsLittleOfALargeRequestOnAStream(t *testing.T) {
	run(t, func(h harness) {
		gateway := http.NewServeMux()
		require.NoError(h.t, etcdapi.AddGateway(h.ctx, gateway, h.serve(h.first, nil).conn))
		body := strings.NewReader(fmt.Sprintf(`{"create_request":{"key":%q}}`, largeValue))
		require.Equal(h.t, http.StatusBadRequest, post(h.ctx, gateway, "/v3/watch", body, -1).Code)
		require.Greater(h.t, body.Len(), valueSize/2)
	})
}
