package etcdapi

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/wait"
)

const (
	// With nodeBacklog unsent in all its streams, a node queues no more than spareBacklog for each.
	nodeBacklog, spareBacklog = 128 << 20, 16 << 10
	// stuckTime is how long a stream may then take over one response, before it is ended to make room.
	stuckTime = 5 * time.Second
	// pageReaders is how many watchers that are behind read a page at once. A page counts only once it has been read.
	pageReaders = 8
)

// errStuck has the code on which etcd's client resumes its watches.
var errStuck = status.Error(codes.Unavailable, "picket: the watch's events were not read, and the node needs their memory")

// A backlog is what all of a node's watch streams have yet to send.
type backlog struct {
	readers *semaphore.Weighted
	eased   wait.Broadcast
	limit   int
	// bytes counts events once, however many streams share them. The hub's mutex guards it.
	bytes int
}

func newBacklog() backlog {
	return backlog{readers: semaphore.NewWeighted(pageReaders), limit: nodeBacklog}
}

func (b *backlog) full() bool { return b.bytes > b.limit }

// add counts a response, whose events are nil if it has none.
func (b *backlog) add(e *events) {
	b.bytes += responseSize
	if e == nil {
		return
	}
	e.holders++
	if e.holders == 1 {
		b.bytes += e.size
	}
}

func (b *backlog) remove(e *events) {
	wasFull := b.full()
	b.bytes -= responseSize
	if e != nil {
		e.holders--
		if e.holders == 0 {
			b.bytes -= e.size
		}
	}
	if wasFull && !b.full() {
		b.eased.Wake()
	}
}

// hasRoomFor is called with the hub's mutex held.
func (s *watchStream) hasRoomFor(e *events) bool {
	if s.hub.backlog.full() {
		return s.queued+e.size <= spareBacklog
	}
	return !s.crowded()
}

// beginPage waits until a watcher that is behind may read a page. The caller calls done once it has queued that.
func (h *hub) beginPage(ctx context.Context) (done func(), err error) {
	if err := h.backlog.readers.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	done = func() { h.backlog.readers.Release(1) }
	for {
		eased := h.backlog.eased.Next()
		h.mu.Lock()
		full := h.backlog.full()
		if full {
			h.endStuckStreams()
		}
		h.mu.Unlock()
		if !full {
			return done, nil
		}
		if err := wait.AtMost(ctx, eased, time.Second); err != nil {
			done()
			return nil, err
		}
	}
}

// endStuckStreams keeps clients that do not read from holding up those that do. The caller holds mu.
func (h *hub) endStuckStreams() {
	for _, s := range h.streams {
		if s.queued > spareBacklog && time.Since(s.moved) >= stuckTime {
			s.end(errStuck)
		}
	}
}
