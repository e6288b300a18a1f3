package peer

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/picketdb/picket/internal/base/wait"
)

// What a server takes on. Beyond it, a call gets ErrOverloaded.
const (
	// A watch is a call for each of its cells, and with replicas a delivery lasts for half a second.
	classCalls, idleCalls = 4096, 32_768
	classBytes            = 2 * MaxMessage
	// Above streamBacklog of replies that its client has not read, a stream is no longer read either.
	streamBacklog, serverBacklog = 16 << 20, 128 << 20
	// A reply this small is never dropped, so a commit's verdict is not.
	smallReply = 16 << 10

	maxStreams = 4096
	// sendTimeout ends the stream of a client that does not read.
	sendTimeout = 30 * time.Second
)

// window is fixed, since gRPC would otherwise answer each burst of data with a ping to size it.
const window = 4 << 20

// ServerOptions are what a gRPC server needs in order to carry the largest message.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.MaxRecvMsgSize(maxFrame), grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window)}
}

type server struct {
	handler Handler
	classes [classes]struct{ calls, bytes *semaphore.Weighted }

	mu      sync.Mutex
	streams map[*outbox]struct{} // only counted and summed, so their order has no effect
}

// Register has a gRPC server pass calls to handler.
func Register(registrar grpc.ServiceRegistrar, handler Handler) { register(registrar, handler) }

func register(registrar grpc.ServiceRegistrar, handler Handler) *server {
	s := &server{handler: handler, streams: map[*outbox]struct{}{}}
	for i := range s.classes {
		s.classes[i].calls, s.classes[i].bytes = semaphore.NewWeighted(classCalls), semaphore.NewWeighted(classBytes)
	}
	s.classes[Idle].calls, s.classes[Delivery].calls = semaphore.NewWeighted(idleCalls), semaphore.NewWeighted(idleCalls)
	method := exchange
	method.Handler = func(_ any, stream grpc.ServerStream) error { return s.serve(stream) }
	registrar.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Streams: []grpc.StreamDesc{method}}, nil)
	return s
}

func (s *server) admit(out *outbox) (leave func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.streams) == maxStreams {
		return nil, false
	}
	s.streams[out] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.streams, out)
	}, true
}

// reply drops a large one while too many wait to be read. A stream that has read all of its own always gets it.
func (s *server) reply(out *outbox, m message) {
	if len(m.body) > smallReply {
		s.mu.Lock()
		defer s.mu.Unlock()
		var total int64
		for other := range s.streams {
			total += other.queued.Load()
		}
		if own := out.queued.Load(); own > streamBacklog || own > smallReply && total > serverBacklog {
			m.kind, m.body = overloadedKind, nil
		}
	}
	out.push(m)
}

// A session is the server's end of one stream.
type session struct {
	*server
	ctx     context.Context
	out     *outbox
	cancels sync.Map // by id
}

func (s *server) serve(stream grpc.ServerStream) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	ss := &session{server: s, ctx: ctx, out: newOutbox()}
	leave, ok := s.admit(ss.out)
	if !ok {
		return status.Error(codes.ResourceExhausted, "the node has too many clients")
	}
	defer leave()
	ss.out.push(message{kind: pingKind})

	// Only returning from here makes the stream's own calls return.
	go func() {
		end(ss.out.drain(ctx, func(frame *wrapperspb.BytesValue) error {
			defer time.AfterFunc(sendTimeout, func() { end(status.Error(codes.ResourceExhausted, "the replies were not read")) }).Stop()
			return stream.SendMsg(frame)
		}))
	}()
	go func() {
		for ctx.Err() == nil {
			if err := receive(stream, ss.take); err != nil {
				end(status.Errorf(codes.InvalidArgument, "read a frame: %v", err))
			}
		}
	}()
	<-ctx.Done()
	return context.Cause(ctx)
}

func (ss *session) take(m message) {
	for ss.out.queued.Load() > streamBacklog {
		if sent := ss.out.sent.Next(); ss.out.queued.Load() > streamBacklog && wait.For(ss.ctx, sent) != nil {
			return
		}
	}
	switch m.kind {
	case callKind:
		ss.start(m)
	case cancelKind:
		if cancel, ok := ss.cancels.Load(m.id); ok {
			cancel.(context.CancelFunc)()
		}
	default:
		ss.out.push(message{kind: pingKind})
	}
}

func (ss *session) start(m message) {
	class, size := ss.classes[m.class], int64(len(m.body))
	admitted := class.calls.TryAcquire(1)
	if admitted && !class.bytes.TryAcquire(size) {
		class.calls.Release(1)
		admitted = false
	}
	if !admitted {
		ss.out.push(message{kind: overloadedKind, id: m.id})
		return
	}
	if m.timeout == 0 {
		m.timeout = 24 * time.Hour
	}
	ctx, cancel := context.WithTimeout(ss.ctx, m.timeout)
	ss.cancels.Store(m.id, cancel)
	// A call that waits must not keep the whole frame alive.
	m.body = append([]byte(nil), m.body...)
	go func() {
		defer class.calls.Release(1)
		defer class.bytes.Release(size)
		defer ss.cancels.Delete(m.id)
		defer cancel()
		wait.GrowStack()
		reply := ss.handler(ctx, m.body)
		if ss.ctx.Err() == nil {
			ss.reply(ss.out, message{kind: replyKind, id: m.id, body: reply})
		}
	}()
}
