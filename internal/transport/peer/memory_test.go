package peer

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/transport/budget"
	"github.com/picketdb/picket/internal/transport/grpcstream"
	"github.com/picketdb/picket/internal/transport/stream"
)

// serveInMemory is a server for clients that runs on virtual time.
func serveInMemory(t *testing.T, handler Handler) (*server, *bufconn.Listener) {
	listener, g := bufconn.Listen(pieceBytes), grpc.NewServer(grpcstream.ClientServerOptions()...)
	s := newServer(handler)
	grpcstream.Register(g, s.serve)
	go g.Serve(listener) //nolint:errcheck // a failure shows in the calls
	t.Cleanup(g.Stop)
	return s, listener
}

// openStream returns one that takes only 64 KiB beyond what is read from it.
func openStream(t *testing.T, dial func(context.Context, string) (net.Conn, error)) grpc.ClientStream {
	conn, err := grpc.NewClient("passthrough:///node", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(dial), grpc.WithStaticStreamWindowSize(pieceBytes))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	call, err := conn.NewStream(t.Context(), &grpcstream.Exchange, "/"+stream.Service+"/"+stream.Method)
	require.NoError(t, err)
	return call
}

func dialer(listener *bufconn.Listener) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
}

func TestALargeCallWithoutRoomIsRefusedAndSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large, finish := make([]byte, 2*frameBytes), make(chan struct{})
		var started atomic.Int64
		s, listener := serveInMemory(t, func(_ context.Context, request []byte) []byte {
			if len(request) == len(large) {
				started.Add(1)
				<-finish
			}
			return nil
		})
		s.classes[Work].bytes = budget.New(int64(len(large)))
		c, results := ends{open: grpcstream.Open}.client(t), make(chan error)
		c.Dial = dialer(listener)
		call := func(request []byte) error {
			_, err := c.Call(t.Context(), "node", Work, request)
			return err
		}
		for range 3 {
			go func() { results <- call(large) }()
		}
		synctest.Wait()
		admitted, small := started.Load(), call(make([]byte, budget.Small))
		close(finish)
		require.ElementsMatch(t, []error{nil, ErrRefused, ErrRefused}, []error{cause(<-results), cause(<-results), cause(<-results)})
		require.EqualValues(t, 1, admitted)
		require.NoError(t, small)
		synctest.Wait()
		require.NoError(t, call(large))
	})
}

// cause strips the address that Call adds.
func cause(err error) error {
	if wrapper, ok := err.(interface{ Unwrap() error }); ok {
		return wrapper.Unwrap()
	}
	return err
}

func TestLargeCallsDoNotPileUpForANodeThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{life: t.Context(), out: newOutbox(), calls: map[uint64]chan message{}}
		call := func(size int) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := l.call(ctx, message{kind: callKind, body: make([]byte, size)})
			return err
		}
		require.NotErrorIs(t, call(callBacklog), ErrNotSent)
		require.ErrorIs(t, call(frameBytes), ErrNotSent)
		require.NotErrorIs(t, call(budget.Small), ErrNotSent)
		require.Less(t, l.out.queued.Load(), int64(callBacklog+frameBytes))
		require.Empty(t, l.calls)
	})
}

func TestOneUnreadReplyOnEachOfManyStreamsIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := make([]byte, streamBacklog/2)
		s, listener := serveInMemory(t, func(context.Context, []byte) []byte { return large })
		var frame codec.Encoder
		message{kind: callKind, id: 1}.encode(&frame)
		for range maxBacklog/len(large) + 3 {
			require.NoError(t, openStream(t, dialer(listener)).SendMsg(wrapperspb.Bytes(frame)))
			synctest.Wait()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		var total int64
		for out := range s.streams {
			total += out.queued.Load()
		}
		require.InDelta(t, maxBacklog, total, float64(len(large)))
	})
}

// A freezable connection drops what it is given to write once it is frozen.
type freezable struct {
	net.Conn
	frozen *atomic.Bool
}

func (c freezable) Write(data []byte) (int, error) {
	if c.frozen.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func TestAClientThatIsFrozenIsDisconnected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, listener := serveInMemory(t, echo)
		var frozen atomic.Bool
		openStream(t, func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := listener.DialContext(ctx)
			return freezable{conn, &frozen}, err
		})
		streamsAfter := func(d time.Duration) int {
			time.Sleep(d)
			s.mu.Lock()
			defer s.mu.Unlock()
			return len(s.streams)
		}
		require.Equal(t, 1, streamsAfter(time.Hour), "one that is only idle stays")
		frozen.Store(true)
		require.Zero(t, streamsAfter(2*sendTimeout))
	})
}

// oneFrame is a stream.Source that has only one.
type oneFrame struct {
	data  *bytes.Buffer
	begun bool
}

func (f *oneFrame) Next() (int64, error) {
	if f.begun {
		return 0, io.EOF
	}
	f.begun = true
	return int64(f.data.Len()), nil
}

func (f *oneFrame) Read(n int) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(f.data.Next(n))}, nil
}

// The padding is the body of a first call, which moves the rest over the end of a piece.
func FuzzAFrameInPiecesReadsAsAWholeOne(f *testing.F) {
	var seed codec.Encoder
	message{callKind, 1 << 40, Idle, time.Hour, []byte("body")}.encode(&seed)
	message{kind: pingKind}.encode(&seed)
	for short := range uint32(2 * maxHeader) {
		f.Add([]byte(seed), pieceBytes-short, short%2 == 0)
	}
	f.Add([]byte(seed[:len(seed)-8]), uint32(3*pieceBytes), true)
	f.Fuzz(func(t *testing.T, rest []byte, padding uint32, skipFirst bool) {
		var frame codec.Encoder
		message{kind: callKind, body: make([]byte, padding%frameBytes)}.encode(&frame)
		frame = append(frame, rest...)
		var want, got []message
		malformed := decodeFrame(frame, func(m message) { want = append(want, m) })
		wrapped, err := proto.Marshal(wrapperspb.Bytes(frame))
		require.NoError(t, err)

		in := incoming{source: &oneFrame{data: bytes.NewBuffer(wrapped)}}
		m, size, err := in.next()
		for ; err == nil; m, size, err = in.next() {
			if skipFirst && got == nil {
				m.body = want[0].body
				err = in.skip(size)
			} else {
				m.body, err = in.body(size)
			}
			require.NoError(t, err)
			got = append(got, m)
		}
		require.Equal(t, want, got)
		if malformed == nil {
			require.ErrorIs(t, err, io.EOF)
		} else {
			require.ErrorIs(t, err, errMalformedFrame)
		}
	})
}
