// Package grpcstream carries package stream's frames over grpc-go. It is for nodes, which serve etcd's protocol on the same server.
package grpcstream

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/picketdb/picket/internal/transport/stream"
)

const (
	// clientWindow is what a client can send on each stream before the node has found room for it.
	clientWindow = 128 << 10
	// A client that is silent for keepaliveTime is pinged, and has as long again to answer.
	keepaliveTime = 15 * time.Second
)

// Exchange describes the method.
var Exchange = grpc.StreamDesc{StreamName: stream.Method, ClientStreams: true, ServerStreams: true}

// ServerOptions are what a server needs in order to carry the largest frame. The window
// is fixed, since gRPC would otherwise answer each burst of data with a ping to size it.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.MaxRecvMsgSize(stream.MaxFrame), grpc.StaticStreamWindowSize(stream.Window), grpc.StaticConnWindowSize(stream.Window)}
}

// ClientServerOptions are ServerOptions for a server with thousands of callers, which may stop reading at any time.
func ClientServerOptions() []grpc.ServerOption {
	return append(ServerOptions(),
		grpc.StaticStreamWindowSize(clientWindow),
		// Only closing its connection frees what gRPC has queued for a client that is frozen or cut off.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: keepaliveTime, Timeout: keepaliveTime}),
	)
}

// Register has a gRPC server pass the streams to serve.
func Register(registrar grpc.ServiceRegistrar, serve stream.Server) {
	method := Exchange
	method.Handler = func(_ any, call grpc.ServerStream) error {
		requests, err := RequestsOf(call.Context())
		if err != nil {
			return err
		}
		return serve(call.Context(), requests, func(frame []byte) error { return call.SendMsg(wrapperspb.Bytes(frame)) })
	}
	registrar.RegisterService(&grpc.ServiceDesc{ServiceName: stream.Service, Streams: []grpc.StreamDesc{method}}, nil)
}

// Open is a stream.Opener.
func Open(ctx context.Context, to stream.Target) (stream.Client, error) {
	security := insecure.NewCredentials()
	if to.TLS != nil {
		security = credentials.NewTLS(to.TLS)
	}
	conn, err := grpc.NewClient("passthrough:///"+to.Address, grpc.WithTransportCredentials(security), grpc.WithContextDialer(to.Dial),
		grpc.WithStaticStreamWindowSize(stream.Window), grpc.WithStaticConnWindowSize(stream.Window))
	if err != nil {
		return nil, err
	}
	call, err := conn.NewStream(ctx, &Exchange, "/"+stream.Service+"/"+stream.Method, grpc.MaxCallRecvMsgSize(stream.MaxFrame))
	if err != nil {
		return nil, errors.Join(plain(err), conn.Close())
	}
	return client{conn, call}, nil
}

type client struct {
	*grpc.ClientConn
	call grpc.ClientStream
}

func (c client) Send(frame []byte) error { return c.call.SendMsg(wrapperspb.Bytes(frame)) }

func (c client) Receive() ([]byte, error) {
	var frame wrapperspb.BytesValue
	if err := c.call.RecvMsg(&frame); err != nil {
		return nil, plain(err)
	}
	return frame.GetValue(), nil
}

// plain leaves out gRPC's code, which tells a user nothing.
func plain(err error) error { return errors.New(status.Convert(err).Message()) }
