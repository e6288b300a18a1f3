package etcdapi

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/kv"
)

// previousBytes is how much a node keeps of what its last events have replaced.
const previousBytes = 32 << 20

// previous reads the version that an event has replaced, once for all the watches that ask for it.
type previous struct {
	member *cluster.Member

	mu    sync.Mutex
	reads *simplelru.LRU[eventID, *previousRead]
	bytes int
}

type eventID struct {
	key      string
	revision hlc.Timestamp
}

type previousRead struct {
	done chan struct{}
	// These are set before done is closed. The version is nil if it is older than the retention.
	version *mvccpb.KeyValue
	err     error
	// size is what it counts for. The mutex guards it.
	size int
}

func newPrevious(member *cluster.Member) *previous {
	p := &previous{member: member}
	// The only error is for a size below one.
	p.reads, _ = simplelru.NewLRU(math.MaxInt, func(_ eventID, r *previousRead) { p.bytes -= r.size })
	return p
}

// start returns the read for an event, which may be over or under way.
func (p *previous) start(event kv.Item) *previousRead {
	id := eventID{string(event.Key), event.Revision}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r, ok := p.reads.Get(id); ok {
		return r
	}
	r := &previousRead{done: make(chan struct{})}
	p.reads.Add(id, r)
	go p.read(id, r)
	return r
}

func (p *previous) read(id eventID, r *previousRead) {
	defer close(r.done)
	// No one stream may cancel it. The router's patience and the bucket's bound it.
	item, err := p.member.At(id.revision-1).Get(context.Background(), []byte(id.key))
	switch {
	case err == nil:
		r.version = toKeyValue(item)
	case !errors.Is(err, kv.ErrTooOld): // as in etcd, one that has been compacted is left out
		r.err = err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if kept, _ := p.reads.Peek(id); kept != r {
		return
	}
	if r.err != nil {
		p.reads.Remove(id)
		return
	}
	r.size = 2*itemSize(kv.Item{Key: []byte(id.key)}) + len(item.Value)
	p.bytes += r.size
	for p.bytes > previousBytes {
		p.reads.RemoveOldest()
	}
}

func (r *previousRead) await(ctx context.Context) (*mvccpb.KeyValue, error) {
	if err := wait.For(ctx, r.done); err != nil {
		return nil, err
	}
	return r.version, r.err
}
