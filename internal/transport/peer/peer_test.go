package peer

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/transport/grpcstream"
	"github.com/picketdb/picket/internal/transport/stream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() }) // a server may have closed it
	return listener
}

// ends say what carries a stream at each of its ends.
type ends struct {
	open     stream.Opener
	overHTTP bool // at the server
}

// eachWay runs a test for each kind of client with the other kind of server.
func eachWay(t *testing.T, test func(*testing.T, ends)) {
	for name, e := range map[string]ends{"node to program": {grpcstream.Open, true}, "program to node": {stream.Open, false}} {
		t.Run(name, func(t *testing.T) { test(t, e) })
	}
}

func (e ends) serve(t *testing.T, handler Handler) (*server, string) {
	listener, s := listen(t), newServer(handler)
	if e.overHTTP {
		h := stream.NewHTTPServer(s.serve, slog.New(slog.DiscardHandler))
		go h.Serve(listener)                //nolint:errcheck // a failure shows in the calls
		t.Cleanup(func() { _ = h.Close() }) // the listener may be closed already
		return s, listener.Addr().String()
	}
	g := grpc.NewServer(grpcstream.ServerOptions()...)
	grpcstream.Register(g, s.serve)
	go g.Serve(listener) //nolint:errcheck // a failure shows in the calls
	t.Cleanup(g.Stop)
	return s, listener.Addr().String()
}

func (e ends) client(t *testing.T) *Client {
	c := NewClient(e.open, nil)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func echo(_ context.Context, request []byte) []byte { return request }

func (e ends) rawStream(t *testing.T, address string) stream.Client {
	frames, err := e.open(t.Context(), stream.Target{Address: address, Dial: dialTCP})
	require.NoError(t, err)
	t.Cleanup(func() { _ = frames.Close() }) // the server may have ended it
	return frames
}

func TestCallsOfEverySizeShareAStream(t *testing.T) {
	eachWay(t, func(t *testing.T, e ends) {
		_, address := e.serve(t, echo)
		c := e.client(t)
		for _, size := range []int{0, 1, frameBytes, MaxMessage} {
			request := bytes.Repeat([]byte{byte(size)}, size)
			reply, err := c.Call(t.Context(), address, Work, request)
			require.NoError(t, err)
			require.True(t, bytes.Equal(request, reply))
		}
		_, err := c.Call(t.Context(), address, Work, make([]byte, MaxMessage+1))
		require.ErrorIs(t, err, ErrTooLarge)
	})
}

func TestAMalformedOrOversizedFrameEndsOnlyItsOwnStream(t *testing.T) {
	eachWay(t, func(t *testing.T, e ends) {
		_, address := e.serve(t, echo)
		for _, frame := range [][]byte{{byte(callKind), 1, 99}, {byte(callKind), 1, 0, 0, 200}, make([]byte, maxFrame+1)} {
			frames := e.rawStream(t, address)
			_ = frames.Send(frame) // it is the receiving side that is told why
			err := receive(frames, func(message) {})
			for err == nil {
				err = receive(frames, func(message) {})
			}
			require.Regexp(t, "^read a frame: ", err.Error())
		}
		_, err := e.client(t).Call(t.Context(), address, Work, nil)
		require.NoError(t, err)
	})
}

func TestOfTenThousandWaitingCallsTheExcessIsRefusedAndUrgentOnesStillPass(t *testing.T) {
	eachWay(t, func(t *testing.T, e ends) {
		const calls = 10_000
		var entered, left sync.WaitGroup
		entered.Add(classCalls)
		left.Add(classCalls)
		_, address := e.serve(t, func(ctx context.Context, request []byte) []byte {
			if len(request) == 0 {
				entered.Done()
				<-ctx.Done()
				left.Done()
			}
			return nil
		})
		c, results := e.client(t), make(chan error, calls)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range calls {
			go func() { _, err := c.Call(ctx, address, Work, nil); results <- err }()
		}
		entered.Wait()
		for range calls - classCalls {
			require.ErrorIs(t, <-results, ErrOverloaded)
		}
		_, err := c.Call(t.Context(), address, Urgent, []byte("let me by"))
		require.NoError(t, err)

		cancel()
		left.Wait()
	})
}

func TestRepliesThatAreNeverReadDoNotPileUp(t *testing.T) {
	eachWay(t, func(t *testing.T, e ends) {
		const calls, size = 500, 1 << 20
		var answered sync.WaitGroup
		answered.Add(calls)
		large, admitted := make([]byte, size), make(chan struct{})
		var count atomic.Int64
		s, address := e.serve(t, func(context.Context, []byte) []byte {
			defer answered.Done()
			if count.Add(1) == calls {
				close(admitted)
			}
			<-admitted
			return large
		})
		var frame codec.Encoder
		for id := range uint64(calls) {
			message{kind: callKind, id: id + 1}.encode(&frame)
		}
		require.NoError(t, e.rawStream(t, address).Send(frame))
		answered.Wait()
		// Each call gives its place back once its reply has been queued or dropped.
		require.NoError(t, s.classes[Work].calls.Acquire(t.Context(), classCalls))

		s.mu.Lock()
		defer s.mu.Unlock()
		require.Len(t, s.streams, 1)
		for out := range s.streams {
			require.Less(t, out.queued.Load(), int64(streamBacklog+2*size))
		}
	})
}

func TestANodeThatIsDownOrSilentIsGivenUp(t *testing.T) {
	eachWay(t, func(t *testing.T, e ends) {
		down, silent := listen(t), listen(t)
		require.NoError(t, down.Close())
		_, err := e.client(t).Call(t.Context(), down.Addr().String(), Work, nil)
		require.ErrorIs(t, err, ErrNotSent)
		require.ErrorContains(t, err, "connection refused")

		_, err = e.client(t).Call(t.Context(), silent.Addr().String(), Work, nil)
		require.True(t, errors.Is(err, ErrNotSent) && errors.Is(err, errSilent), err)
	})
}

func FuzzFrames(f *testing.F) {
	var seed codec.Encoder
	message{callKind, 1, Idle, 5, []byte("body")}.encode(&seed)
	f.Add([]byte(seed))
	f.Fuzz(func(t *testing.T, frame []byte) {
		_ = decodeFrame(frame, func(m message) { require.Less(t, m.class, classes) }) // most are malformed
	})
}
