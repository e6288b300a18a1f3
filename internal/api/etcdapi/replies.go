package etcdapi

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/transport/wire"
)

const (
	// A response of up to freeReply counts against no budget, so it is never refused and never waits.
	freeReply = 64 << 10
	// replyBytes has room for the largest response beside others.
	replyBytes   = maxResponse + 64<<20
	sendingBytes = 128 << 20
	// sendLapse is how long a response counts once gRPC has it. gRPC does not say when it drops one with its
	// connection, and clients that do not read must not keep large responses from all others.
	sendLapse = 10 * time.Second
)

// errNoRoomForReply has the code on which etcd's client repeats a read.
var errNoRoomForReply = status.Error(codes.Unavailable, "picket: the node is sending too many large responses: try again")

// A replyShare is what one unary call's response takes of the node's budget. A nil one has no limit.
type replyShare struct {
	pool *semaphore.Weighted
	size int64
}

type replyShareKey struct{}

func withReplyShare(ctx context.Context, share *replyShare) context.Context {
	return context.WithValue(ctx, replyShareKey{}, share)
}

func replyShareOf(ctx context.Context) *replyShare {
	share, _ := ctx.Value(replyShareKey{}).(*replyShare)
	return share
}

// growTo reports whether there is room for a response of that size. It does not wait, or
// responses that each hold a part of the budget would wait for each other.
func (r *replyShare) growTo(size int) bool {
	if r == nil || size <= freeReply {
		return true
	}
	more := int64(min(size, maxResponse)) - r.size
	if more <= 0 {
		return true
	}
	if !r.pool.TryAcquire(more) {
		return false
	}
	r.size += more
	return true
}

func (r *replyShare) release() {
	if r.size > 0 {
		r.pool.Release(r.size)
	}
}

// holdUntilSent returns what to give gRPC in the place of a response.
func (r *replyShare) holdUntilSent(response any) any {
	if r.size == 0 {
		return response
	}
	release := sync.OnceFunc(r.release)
	lapse := time.AfterFunc(sendLapse, release)
	return heldResponse{response.(proto.Message), func() {
		lapse.Stop()
		release()
	}}
}

// awaitSending waits for room for a stream's message, and returns what to give gRPC in its place.
// Watchers share an event until it is encoded, and then each stream has a copy.
func (a *API) awaitSending(ctx context.Context, response any) (any, error) {
	size := proto.Size(response.(proto.Message))
	if size <= freeReply {
		return response, nil
	}
	share := &replyShare{pool: a.sending, size: int64(min(size, sendingBytes))}
	if err := share.pool.Acquire(ctx, share.size); err != nil {
		return nil, err
	}
	return share.holdUntilSent(response), nil
}

// A heldResponse has a share, which must outlast the handler: gRPC queues a message of any size without waiting.
type heldResponse struct {
	message proto.Message
	release func()
}

var serverCodec encoding.CodecV2 = releasingCodec{wire.GuardedCodec()}

// A releasingCodec encodes a heldResponse into a buffer that gives the share back when gRPC frees it.
type releasingCodec struct{ encoding.CodecV2 }

func (c releasingCodec) Marshal(v any) (mem.BufferSlice, error) {
	held, ok := v.(heldResponse)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	data, err := proto.Marshal(held.message)
	// gRPC does not report the end of a buffer that is too small to pool.
	if err != nil || mem.IsBelowBufferPoolingThreshold(cap(data)) {
		held.release()
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	return mem.BufferSlice{mem.NewBuffer(&data, onFree{release: held.release})}, nil
}

// onFree is a pool that only hears of its buffer's end.
type onFree struct {
	mem.NopBufferPool
	release func()
}

func (p onFree) Put(*[]byte) { p.release() }
