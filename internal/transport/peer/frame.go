package peer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/transport/budget"
	"github.com/picketdb/picket/internal/transport/stream"
)

const (
	// frameBytes ends a frame, which is any number of messages. A larger message has one to itself.
	frameBytes = 1 << 20
	maxFrame   = stream.MaxFrame
	// callBacklog is how much may be waiting to be sent to a node, before large calls wait to join it.
	callBacklog = 16 << 20
	maxYields   = 4
)

// ErrRefused is an ErrOverloaded of a request that the server did not start.
var ErrRefused = fmt.Errorf("%w, and has refused the request", ErrOverloaded)

var errLinkEnded = errors.New("the connection has ended")

type kind byte

const (
	callKind       kind = 'C'
	cancelKind     kind = 'X'
	replyKind      kind = 'R'
	overloadedKind kind = 'O'
	refusedKind    kind = 'N' // a client that does not know it takes it for overloadedKind
	pingKind       kind = 'P' // a server returns it
)

type message struct {
	kind    kind
	id      uint64
	class   Class
	timeout time.Duration // 0 for none
	body    []byte
}

func (m message) encode(e *codec.Encoder) {
	e.Byte(byte(m.kind))
	e.Uint(m.id)
	e.Byte(byte(m.class))
	e.Int(int64(m.timeout))
	e.Bytes(m.body)
}

// result is what a call returns when the server has answered it with m.
func (m message) result() ([]byte, error) {
	switch m.kind {
	case replyKind:
		return m.body, nil
	case refusedKind:
		return nil, ErrRefused
	default:
		return nil, ErrOverloaded
	}
}

// decodeFrame visits each message up to the first that is malformed.
func decodeFrame(frame []byte, visit func(message)) error {
	d := codec.NewDecoder(frame)
	for d.More() {
		m := decodeHeader(d)
		m.body = d.Bytes()
		if d.Err() == nil {
			visit(m)
		}
	}
	return d.Finish()
}

func receive(from stream.Client, visit func(message)) error {
	frame, err := from.Receive()
	if err != nil {
		return err
	}
	return decodeFrame(frame, visit)
}

// An outbox gathers messages while the last frame is being sent.
type outbox struct {
	ready  wait.Signal
	queued atomic.Int64 // bytes
	sent   wait.Broadcast

	mu     sync.Mutex
	frames []codec.Encoder
	// lastSize is that of the last frame. The next is likely to be alike, and to grow by steps would copy it several times.
	lastSize int
}

func newOutbox() *outbox { return &outbox{ready: wait.NewSignal()} }

func (o *outbox) push(m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.add(m)
}

// pushCall is push, but a large call first waits for room. The outbox keeps a copy of a call whose caller has
// given up, so it would otherwise grow for as long as a node reads more slowly than it is sent to.
func (o *outbox) pushCall(ctx context.Context, linkEnded <-chan struct{}, m message) error {
	if len(m.body) <= budget.Small {
		o.push(m)
		return nil
	}
	for {
		sent := o.sent.Next()
		o.mu.Lock()
		room := o.queued.Load() < callBacklog
		if room {
			o.add(m)
		}
		o.mu.Unlock()
		if room {
			return nil
		}
		select {
		case <-sent:
		case <-linkEnded:
			return fmt.Errorf("%w: %w", ErrNotSent, errLinkEnded)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrNotSent, context.Cause(ctx))
		}
	}
}

// add is called with mu held.
func (o *outbox) add(m message) {
	if len(o.frames) == 0 || len(o.frames[len(o.frames)-1])+len(m.body) > frameBytes {
		o.frames = append(o.frames, make(codec.Encoder, 0, min(o.lastSize, pieceBytes)))
	}
	last := &o.frames[len(o.frames)-1]
	before := len(*last)
	m.encode(last)
	o.queued.Add(int64(len(*last) - before))
	o.ready.Raise()
}

// gather lets the goroutines that are ready to run add their messages. A frame costs both ends as much as several messages.
func (o *outbox) gather() {
	for size, yields := int64(0), 0; yields < maxYields && o.queued.Load() != size; yields++ {
		size = o.queued.Load()
		runtime.Gosched()
	}
}

// drain sends frames until that fails or ctx ends.
func (o *outbox) drain(ctx context.Context, send func(frame []byte) error) error {
	for wait.For(ctx, o.ready) == nil {
		o.gather()
		o.mu.Lock()
		frames := o.frames
		o.frames = nil
		if len(frames) > 0 {
			o.lastSize = len(frames[0])
		}
		o.mu.Unlock()
		for i, frame := range frames {
			if err := send(frame); err != nil {
				return err
			}
			size := len(frame)
			frames[i] = nil
			// gRPC takes one frame of any size without waiting, and the next only when that has nearly left.
			// So an empty one keeps a large one in the count for as long as it is in memory.
			if size > pieceBytes {
				if err := send(nil); err != nil {
					return err
				}
			}
			o.queued.Add(-int64(size))
			o.sent.Wake()
		}
	}
	return context.Cause(ctx)
}
