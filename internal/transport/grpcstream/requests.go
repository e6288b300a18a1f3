package grpcstream

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
)

// transportStream is what grpc-go's own RecvMsg reads from. Its type is internal to that module, so a new
// version may change it. Every test that calls a gRPC server then fails with errNoStream.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

var (
	errNoStream   = status.Error(codes.Internal, "picket: it was built with a version of gRPC whose streams it cannot read")
	errCompressed = status.Error(codes.Unimplemented, "picket: compressed requests are not supported")
)

// Requests are those of one gRPC call. They take the place of RecvMsg, which reads a message
// whole before it tells its length. Until Read is called, the sender can send only the stream's window.
type Requests struct{ transport transportStream }

// RequestsOf returns those of the call that a handler's context belongs to.
func RequestsOf(ctx context.Context) (Requests, error) {
	transport, ok := grpc.ServerTransportStreamFromContext(ctx).(transportStream)
	if !ok {
		return Requests{}, errNoStream
	}
	return Requests{transport}, nil
}

// Next returns the length of the next message, or io.EOF after the last. All of the one before must have been read.
func (s Requests) Next() (size int64, err error) {
	var header [5]byte // whether it is compressed, and its length
	if err := s.transport.ReadMessageHeader(header[:]); err != nil {
		return 0, err
	}
	if header[0] != 0 {
		return 0, errCompressed
	}
	return int64(binary.BigEndian.Uint32(header[1:])), nil
}

// Read returns the next n bytes of the message, and widens the window for them. The caller frees them.
func (s Requests) Read(n int) (mem.BufferSlice, error) {
	data, err := s.transport.Read(n)
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	}
	return data, err
}
