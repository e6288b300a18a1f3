package peer

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/transport/budget"
	"github.com/picketdb/picket/internal/transport/stream"
)

// What a server takes on. Beyond it, a call gets ErrRefused, or ErrOverloaded if it is its reply that has no room.
const (
	// A watch is a call for each of its cells, and with replicas a delivery lasts for half a second.
	classCalls, idleCalls = 4096, 32_768
	classBytes            = 2 * MaxMessage
	// Above streamBacklog of replies that its client has not read, a stream is no longer read either.
	streamBacklog, serverBacklog = 16 << 20, 128 << 20
	// Above maxBacklog for all streams, even one that has read all of its own gets no large reply.
	maxBacklog = 2 * serverBacklog
	// A reply this small is never dropped, so a commit's verdict is not.
	smallReply = 16 << 10

	maxStreams = 4096
	// sendTimeout ends the stream of a client that does not read.
	sendTimeout = 30 * time.Second
)

// A capacity is one class's part of a server.
type capacity struct {
	calls *semaphore.Weighted
	bytes *budget.Budget
}

// admit never waits, since all that is behind the call on its stream would wait too.
func (c capacity) admit(size int) (*budget.Share, error) {
	if !c.calls.TryAcquire(1) {
		return nil, budget.ErrFull
	}
	share, err := c.bytes.Try(size)
	if err != nil {
		c.calls.Release(1)
	}
	return share, err
}

func (c capacity) release(share *budget.Share) {
	share.Release()
	c.calls.Release(1)
}

type server struct {
	handler Handler
	classes [classes]capacity

	mu      sync.Mutex
	streams map[*outbox]struct{} // only counted and summed, so their order has no effect
}

// NewServer returns what serves the streams of callers, and passes their calls to handler.
func NewServer(handler Handler) stream.Server { return newServer(handler).serve }

// NewServerWithin is NewServer for one whose reads and commits share a budget with other protocols.
func NewServerWithin(handler Handler, work *budget.Budget) stream.Server {
	s := newServer(handler)
	s.classes[Work].bytes = work
	return s.serve
}

func newServer(handler Handler) *server {
	s := &server{handler: handler, streams: map[*outbox]struct{}{}}
	for i := range s.classes {
		s.classes[i] = capacity{calls: semaphore.NewWeighted(classCalls), bytes: budget.New(classBytes)}
	}
	s.classes[Idle].calls, s.classes[Delivery].calls = semaphore.NewWeighted(idleCalls), semaphore.NewWeighted(idleCalls)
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

// reply drops a large one while too many wait to be read. A stream that has read all of its own is the last to lose one.
func (s *server) reply(out *outbox, m message) {
	if len(m.body) > smallReply {
		s.mu.Lock()
		defer s.mu.Unlock()
		var total int64
		for other := range s.streams {
			total += other.queued.Load()
		}
		if own := out.queued.Load(); own > streamBacklog || own > smallReply && total > serverBacklog || total > maxBacklog {
			m.kind, m.body = overloadedKind, nil
		}
	}
	out.push(m)
}

// A session is the server's end of one stream.
type session struct {
	*server
	ctx     context.Context
	in      incoming
	out     *outbox
	cancels sync.Map // by id
}

func (s *server) serve(ctx context.Context, frames stream.Source, send func(frame []byte) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	ss := &session{server: s, ctx: ctx, in: incoming{source: frames}, out: newOutbox()}
	leave, ok := s.admit(ss.out)
	if !ok {
		return status.Error(codes.ResourceExhausted, "the node has too many clients")
	}
	defer leave()
	ss.out.push(message{kind: pingKind})

	// Only returning from here makes the stream's own calls return.
	go func() {
		end(ss.out.drain(ctx, func(frame []byte) error {
			defer time.AfterFunc(sendTimeout, func() { end(status.Error(codes.ResourceExhausted, "the replies were not read")) }).Stop()
			return send(frame)
		}))
	}()
	go func() {
		for ctx.Err() == nil {
			err := ss.take()
			if errors.Is(err, budget.ErrFull) || errors.Is(err, budget.ErrSlow) {
				end(status.Error(codes.ResourceExhausted, err.Error()))
			} else if err != nil {
				end(status.Errorf(codes.InvalidArgument, "read a frame: %v", err))
			}
		}
	}()
	<-ctx.Done()
	return context.Cause(ctx)
}

// take reads one message, and acts on it. An error ends the stream.
func (ss *session) take() error {
	m, size, err := ss.in.next()
	if err != nil {
		return err
	}
	for ss.out.queued.Load() > streamBacklog {
		if sent := ss.out.sent.Next(); ss.out.queued.Load() > streamBacklog && wait.For(ss.ctx, sent) != nil {
			return context.Cause(ss.ctx)
		}
	}
	switch m.kind {
	case callKind:
		return ss.takeCall(m, size)
	case cancelKind:
		if cancel, ok := ss.cancels.Load(m.id); ok {
			cancel.(context.CancelFunc)()
		}
	default:
		ss.out.push(message{kind: pingKind})
	}
	return ss.in.skip(size)
}

// takeCall reads a call's body only if there is room for it.
func (ss *session) takeCall(m message, size int) error {
	class := ss.classes[m.class]
	share, err := class.admit(size)
	if err != nil {
		// The refusal comes after the body, or the client would queue a second copy behind the first.
		err = ss.in.skip(size)
		ss.out.push(message{kind: refusedKind, id: m.id})
		return err
	}
	m.body, err = budget.Receive(share, func() ([]byte, error) { return ss.in.body(size) })
	if err != nil {
		class.release(share)
		return err
	}
	ss.start(m, share)
	return nil
}

func (ss *session) start(m message, share *budget.Share) {
	if m.timeout == 0 {
		m.timeout = 24 * time.Hour
	}
	ctx, cancel := context.WithTimeout(ss.ctx, m.timeout)
	ss.cancels.Store(m.id, cancel)
	go func() {
		defer ss.classes[m.class].release(share)
		defer ss.cancels.Delete(m.id)
		defer cancel()
		wait.GrowStack()
		// The handler has decoded the body by the time that it waits, and one copy is enough.
		body := m.body
		m.body = nil
		reply := ss.handler(ctx, body)
		if ss.ctx.Err() == nil {
			ss.reply(ss.out, message{kind: replyKind, id: m.id, body: reply})
		}
	}()
}
