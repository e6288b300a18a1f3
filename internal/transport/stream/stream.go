// Package stream is the one gRPC method by which Picket's processes talk: a stream of frames each way.
//
// It carries that over net/http, and package grpcstream over grpc-go, and either end may be of either kind. A node has grpc-go
// for etcd's protocol in any case. A program that imports Picket must not get it: its tracing uses templates, which keep the
// linker from dropping any unused method, and nearly double the program. TestTheLibraryBringsInNoDoor sees to that.
package stream

import (
	"context"
	"crypto/tls"
	"net"

	"google.golang.org/grpc/mem"
)

const (
	// Service has the one method.
	Service = "picket.v1.Picket"
	// Method takes and gives google.protobuf.BytesValue, whose one field is a frame.
	Method = "Exchange"
	// MaxFrame is the size of the largest, with what wraps it.
	MaxFrame = 97 << 20
	// Window is how much either end may send that the other has not read.
	Window = 4 << 20
)

// A Target says how to reach a server.
type Target struct {
	Address string
	Dial    func(ctx context.Context, address string) (net.Conn, error)
	// TLS is nil for plain text.
	TLS *tls.Config
}

// An Opener makes a connection with one stream on it, which ends with ctx.
type Opener func(ctx context.Context, to Target) (Client, error)

// A Client is the caller's end of a stream. One goroutine may send while another receives.
type Client interface {
	Send(frame []byte) error
	// Receive also says why sending has failed.
	Receive() (frame []byte, err error)
	Close() error
}

// A Source is the requests of a stream, as they are wrapped. Until Read is called, the sender can send only the window.
type Source interface {
	// Next returns the length of the next message, or io.EOF after the last. All of the one before must have been read.
	Next() (size int64, err error)
	// Read returns the next n bytes of the message. The caller frees them.
	Read(n int) (mem.BufferSlice, error)
}

// A Server serves one stream. Only its return makes the calls of requests and send return. Its error may be a gRPC status.
type Server func(ctx context.Context, requests Source, send func(frame []byte) error) error
