package peer

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/wait"
)

// The one method is a stream of frames each way. A frame is any number of messages.
const serviceName, methodName = "picket.v1.Picket", "Exchange"

var exchange = grpc.StreamDesc{StreamName: methodName, ClientStreams: true, ServerStreams: true}

const (
	// frameBytes ends a frame. A larger message has one to itself.
	frameBytes = 1 << 20
	maxFrame   = MaxMessage + frameBytes
)

type kind byte

const (
	callKind       kind = 'C'
	cancelKind     kind = 'X'
	replyKind      kind = 'R'
	overloadedKind kind = 'O'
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

// decodeFrame visits each message up to the first that is malformed.
func decodeFrame(frame []byte, visit func(message)) error {
	d := codec.NewDecoder(frame)
	for d.More() {
		m := message{kind(d.Byte()), d.Uint(math.MaxUint64), Class(d.Uint(uint64(classes - 1))), time.Duration(d.Int()), d.Bytes()}
		if d.Err() == nil {
			visit(m)
		}
	}
	return d.Finish()
}

func receive(stream interface{ RecvMsg(any) error }, visit func(message)) error {
	var frame wrapperspb.BytesValue
	if err := stream.RecvMsg(&frame); err != nil {
		return err
	}
	return decodeFrame(frame.GetValue(), visit)
}

// An outbox gathers messages while the last frame is being sent.
type outbox struct {
	ready  wait.Signal
	queued atomic.Int64 // bytes
	sent   wait.Broadcast

	mu     sync.Mutex
	frames []codec.Encoder
}

func newOutbox() *outbox { return &outbox{ready: wait.NewSignal()} }

func (o *outbox) push(m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.frames) == 0 || len(o.frames[len(o.frames)-1])+len(m.body) > frameBytes {
		o.frames = append(o.frames, nil)
	}
	last := &o.frames[len(o.frames)-1]
	before := len(*last)
	m.encode(last)
	o.queued.Add(int64(len(*last) - before))
	o.ready.Raise()
}

// drain sends frames until that fails or ctx ends.
func (o *outbox) drain(ctx context.Context, send func(*wrapperspb.BytesValue) error) error {
	for wait.For(ctx, o.ready) == nil {
		o.mu.Lock()
		frames := o.frames
		o.frames = nil
		o.mu.Unlock()
		for i, frame := range frames {
			if err := send(wrapperspb.Bytes(frame)); err != nil {
				return err
			}
			frames[i] = nil
			o.queued.Add(-int64(len(frame)))
			o.sent.Wake()
		}
	}
	return context.Cause(ctx)
}
