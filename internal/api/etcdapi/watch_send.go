package etcdapi

import (
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// A stream with streamBacklog unsent takes no more requests, and its watchers fall behind.
	streamBacklog = 4 << 20
	responseSize  = 256
	parallelPrevs = 16
)

// An outbox is the responses of a stream that are still to be sent.
type outbox struct {
	ready wait.Signal
	sent  wait.Broadcast
	// The first in the queue stays there while it is being sent.
	queue  []outgoing
	queued int
	// moved is when the first in the queue became that.
	moved time.Time
}

type outgoing struct {
	response *pb.WatchResponse
	// The events of a watcher are made as they are sent.
	watcher *watcher
	after   hlc.Timestamp
	events  *events
}

func (out outgoing) size() int {
	if out.events == nil {
		return responseSize
	}
	return responseSize + out.events.size
}

// events may be shared, and are not changed once they are.
type events struct {
	items []kv.Item
	size  int
	// holders is how many outboxes have them. The hub's mutex guards it.
	holders int
}

func (e *events) add(item kv.Item) { e.items, e.size = append(e.items, item), e.size+itemSize(item) }

func (o *outbox) crowded() bool { return o.queued > streamBacklog }

// push is called with the hub's mutex held. A stream that has closed takes nothing, since nothing would free it.
func (s *watchStream) push(out outgoing) {
	if s.watchers == nil {
		return
	}
	if len(s.queue) == 0 {
		s.moved = time.Now()
	}
	s.queue = append(s.queue, out)
	s.queued += out.size()
	s.hub.backlog.add(out.events)
	s.ready.Raise()
}

// pop is called with the hub's mutex held.
func (s *watchStream) pop() {
	out := s.queue[0]
	s.queue[0] = outgoing{}
	s.queue = s.queue[1:]
	s.queued -= out.size()
	s.moved = time.Now()
	s.hub.backlog.remove(out.events)
}

// pushEvents does nothing if the watcher wants none of them.
func (s *watchStream) pushEvents(w *watcher, e *events, through hlc.Timestamp) {
	if slices.ContainsFunc(e.items, func(item kv.Item) bool { return w.wants(item, w.after) }) {
		w.busy = true
		s.push(outgoing{&pb.WatchResponse{Header: s.header(through), WatchId: w.id}, w, w.after, e})
	}
}

func (s *watchStream) awaitRoom() error {
	for {
		sent := s.sent.Next()
		s.hub.mu.Lock()
		crowded := s.crowded()
		s.hub.mu.Unlock()
		if !crowded {
			return nil
		} else if err := wait.For(s.ctx, sent); err != nil {
			return err
		}
	}
}

func (s *watchStream) send(stream pb.Watch_WatchServer) error {
	for {
		if err := wait.For(s.ctx, s.ready); err != nil {
			return err
		}
		for out, ok := s.first(); ok; out, ok = s.first() {
			if err := s.sendOne(stream, out); err != nil {
				return err
			}
			s.hub.mu.Lock()
			// Closing the stream empties the queue.
			if len(s.queue) > 0 {
				s.pop()
			}
			s.hub.mu.Unlock()
			s.sent.Wake()
		}
	}
}

func (s *watchStream) first() (outgoing, bool) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if len(s.queue) == 0 {
		return outgoing{}, false
	}
	return s.queue[0], true
}

// sendOne sends a long response in parts: between revisions, or anywhere to a watcher that takes fragments.
func (s *watchStream) sendOne(stream pb.Watch_WatchServer, out outgoing) error {
	if out.events == nil {
		return stream.Send(out.response)
	}
	// The events have been read by now, so none can be from after a revocation that this misses.
	if err := s.checkReadable(out.watcher.keys); err != nil {
		return err
	}
	response, size := out.response, 0
	for next := range slices.Chunk(out.events.items, parallelPrevs) {
		wanted := slices.DeleteFunc(slices.Clone(next), func(item kv.Item) bool { return !out.watcher.wants(item, out.after) })
		events, err := s.toEvents(out.watcher, wanted)
		if err != nil {
			return err
		}
		for _, event := range events {
			if size >= chunkBytes {
				last := response.GetEvents()[len(response.GetEvents())-1].GetKv().GetModRevision()
				if whole := event.GetKv().GetModRevision() > last; whole || out.watcher.GetFragment() {
					part := &pb.WatchResponse{Header: s.header(hlc.Timestamp(last)), WatchId: response.GetWatchId(), Events: response.GetEvents(), Fragment: !whole}
					if err := stream.Send(part); err != nil {
						return err
					}
					response.Events, size = nil, 0
				}
			}
			response.Events = append(response.Events, event)
			size += len(event.GetKv().GetKey()) + len(event.GetKv().GetValue()) + len(event.GetPrevKv().GetValue())
			if size > maxResponse {
				return errResponseTooLarge
			}
		}
	}
	return stream.Send(response)
}

func (s *watchStream) toEvents(w *watcher, items []kv.Item) (_ []*mvccpb.Event, err error) {
	events := make([]*mvccpb.Event, len(items))
	var reads [parallelPrevs]*previousRead
	for i, item := range items {
		events[i] = &mvccpb.Event{Kv: toKeyValue(item)}
		if !item.Live() {
			events[i].Type = mvccpb.Event_DELETE
		}
		if w.GetPrevKv() && item.Count != 1 {
			reads[i] = s.previous.start(item)
		}
	}
	for i, read := range reads {
		if read != nil && err == nil {
			events[i].PrevKv, err = read.await(s.ctx)
		}
	}
	return events, err
}
