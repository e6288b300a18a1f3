package etcdapi

import (
	"context"
	"errors"
	"io"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/budget"
	"github.com/picketdb/picket/internal/transport/grpcstream"
	"github.com/picketdb/picket/internal/transport/peer"
)

// maxStreamRequest has room for two of the longest keys, also as JSON. No request on a stream has a value, so those need no budget.
const maxStreamRequest = 64 << 10

// A meteredRegistrar has each unary call take its share of the node's memory.
// An interceptor could not, since it runs when the request has been read.
type meteredRegistrar struct {
	server grpc.ServiceRegistrar
	api    *API
}

func (r meteredRegistrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	metered := *service
	metered.Methods = slices.Clone(service.Methods)
	for i, method := range metered.Methods {
		metered.Methods[i].Handler = r.api.meter(method.Handler)
	}
	r.server.RegisterService(&metered, implementation)
}

func (a *API) meter(handle grpc.MethodHandler) grpc.MethodHandler {
	return func(server any, ctx context.Context, _ func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		stream, size, err := nextRequest(ctx, peer.MaxMessage)
		if err != nil {
			return nil, toReceiveError(err)
		}
		share, err := a.config.Requests.Await(ctx, size)
		if err != nil {
			return nil, toReceiveError(err)
		}
		defer share.Release()

		reply := &replyShare{pool: a.replies}
		response, err := handle(server, withReplyShare(ctx, reply), func(request any) error {
			data, err := budget.Receive(share, func() (mem.BufferSlice, error) { return stream.Read(size) })
			if err != nil {
				return toReceiveError(err)
			}
			return decode(data, request)
		}, interceptor)
		if err != nil {
			reply.release()
			return nil, err
		}
		return reply.holdUntilSent(response), nil
	}
}

// nextRequest returns the size of a call's next request, which is still to be read.
func nextRequest(ctx context.Context, limit int64) (grpcstream.Requests, int, error) {
	stream, err := grpcstream.RequestsOf(ctx)
	if err != nil {
		return stream, 0, err
	}
	size, err := stream.Next()
	if size > limit {
		return stream, 0, rpctypes.ErrGRPCRequestTooLarge
	}
	return stream, int(size), err
}

func decode(data mem.BufferSlice, request any) error {
	defer data.Free()
	var err error
	if _, isTxn := request.(*pb.TxnRequest); isTxn {
		err = checkEncodedTxn(data)
	}
	if err == nil {
		err = serverCodec.Unmarshal(data, request)
	}
	switch {
	case errors.Is(err, kv.ErrTooLarge):
		return rpctypes.ErrGRPCRequestTooLarge
	case err != nil:
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

// toReceiveError refuses a request as etcd does when it is behind. Unavailable would leave a client in doubt of whether it had committed.
func toReceiveError(err error) error {
	switch {
	case errors.Is(err, budget.ErrFull), errors.Is(err, budget.ErrSlow):
		return rpctypes.ErrGRPCRequestTooManyRequests
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errNoRequest
	}
	return err
}

// A boundStream is a stream that has been admitted, and whose messages are bounded.
type boundStream struct {
	grpc.ServerStream
	api *API
	ctx context.Context
}

func (a *API) bind(ctx context.Context, stream grpc.ServerStream, method string) grpc.ServerStream {
	if !isEtcd(method) {
		return stream
	}
	return boundStream{stream, a, ctx}
}

func (s boundStream) Context() context.Context { return s.ctx }

func (s boundStream) RecvMsg(request any) error {
	stream, size, err := nextRequest(s.ServerStream.Context(), maxStreamRequest)
	if err != nil {
		return err
	}
	data, err := stream.Read(size)
	if err != nil {
		return err
	}
	if err := decode(data, request); err != nil {
		return err
	}
	return passOf(s.ctx).admit(s.ctx, request)
}

func (s boundStream) SendMsg(response any) error {
	if err := passOf(s.ctx).check(s.ctx); err != nil {
		return err
	}
	held, err := s.api.awaitSending(s.ctx, response)
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(held)
}
