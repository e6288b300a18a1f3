package etcdapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/transport/budget"
)

const (
	// gatewayBytes is small because decoding JSON makes several copies. The gateway has a budget of its own,
	// since it passes its requests on to the gRPC server, where they would wait for shares that they hold themselves.
	gatewayBytes = 48 << 20
	// drainTimeout is how long the body of a refused request is read and dropped.
	drainTimeout = 30 * time.Second
)

func takesManyRequests(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, "/watch") || strings.HasSuffix(r.URL.Path, "/lease/keepalive")
}

// meterBodies reads a request's body only once it has a share. The bodies of streams have no end: see NewDecoder.
func meterBodies(next http.Handler) http.Handler {
	bodies := budget.New(gatewayBytes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if takesManyRequests(r) {
			next.ServeHTTP(w, r)
			return
		}
		start, size, err := measureBody(r)
		if err != nil {
			writeError(w, status.Error(codes.InvalidArgument, err.Error()))
			return
		}
		share, err := bodies.Await(r.Context(), size)
		if err != nil {
			// A client that is still sending would see its connection reset, and could not tell that it was refused.
			// If any of this fails, that is what it sees.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTimeout))
			_, _ = io.Copy(io.Discard, r.Body)
			writeError(w, rpctypes.ErrGRPCRequestTooManyRequests)
			return
		}
		defer share.Release()

		body, err := receiveBody(w, io.MultiReader(bytes.NewReader(start), r.Body), share, r.ContentLength)
		if err != nil {
			w.Header().Set("Connection", "close")
			writeError(w, err)
			return
		}
		r.Body = io.NopCloser(body)
		next.ServeHTTP(w, r)
	})
}

// measureBody returns the most that a body can hold. Of one whose length is not given, it reads enough to tell whether it is small.
func measureBody(r *http.Request) (start []byte, size int, err error) {
	if r.ContentLength >= 0 {
		return nil, int(min(r.ContentLength, maxJSON)), nil
	}
	start, err = io.ReadAll(io.LimitReader(r.Body, budget.Small+1))
	if len(start) > budget.Small {
		return start, maxJSON, err
	}
	return start, len(start), err
}

// receiveBody returns an error that is fit for the client.
func receiveBody(w http.ResponseWriter, body io.Reader, share *budget.Share, length int64) (*bytes.Buffer, error) {
	ended := make(chan struct{})
	buffer, err := budget.Receive(share, func() (*bytes.Buffer, error) {
		defer close(ended)
		buffer := bytes.NewBuffer(make([]byte, 0, min(length, maxJSON)+bytes.MinRead))
		_, err := buffer.ReadFrom(body)
		return buffer, err
	})
	switch {
	case errors.Is(err, budget.ErrFull), errors.Is(err, budget.ErrSlow):
		// No read may outlast the handler. This fails only on a connection that is closed, which ends the read too.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now())
		<-ended
		return nil, rpctypes.ErrGRPCRequestTooManyRequests
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return buffer, nil
}

func writeError(w http.ResponseWriter, err error) {
	answer := toJSONError(status.Convert(err).Proto())
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(answer.HTTPCode)
	_ = json.NewEncoder(w).Encode(answer) // a failure is the client's to notice
}

// NewDecoder ends a stream at a request that is over maxStreamRequest.
func (m marshaler) NewDecoder(body io.Reader) runtime.Decoder {
	limited := &io.LimitedReader{R: body}
	decoder := m.JSONPb.NewDecoder(limited)
	return runtime.DecoderFunc(func(request any) error {
		switch request.(type) {
		case *pb.WatchRequest, *pb.LeaseKeepAliveRequest:
			limited.N = maxStreamRequest
		default:
			limited.N = maxJSON
		}
		return decoder.Decode(request)
	})
}
