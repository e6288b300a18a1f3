package etcdapi

import (
	"errors"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"golang.org/x/sync/errgroup"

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
	ready  wait.Signal
	sent   wait.Broadcast
	queue  []outgoing
	queued int
}

type outgoing struct {
	response *pb.WatchResponse
	// The events of a watcher are made as they are sent.
	watcher *watcher
	after   hlc.Timestamp
	events
}

// events may be shared, and are not changed once they are.
type events struct {
	items []kv.Item
	size  int
}

func (e *events) add(item kv.Item) { e.items, e.size = append(e.items, item), e.size+itemSize(item) }

func (o *outbox) crowded() bool { return o.queued > streamBacklog }

func (o *outbox) push(out outgoing) {
	out.size += responseSize
	o.queue, o.queued = append(o.queue, out), o.queued+out.size
	o.ready.Raise()
}

// pushEvents does nothing if the watcher wants none of them.
func (s *watchStream) pushEvents(w *watcher, e events, through hlc.Timestamp) {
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
		s.hub.mu.Lock()
		queue := s.queue
		s.queue = nil
		s.hub.mu.Unlock()
		for i, out := range queue {
			if err := s.sendOne(stream, out); err != nil {
				return err
			}
			queue[i] = outgoing{}
			s.hub.mu.Lock()
			s.queued -= out.size
			s.hub.mu.Unlock()
			s.sent.Wake()
		}
	}
}

// sendOne sends a long response in parts: between revisions, or anywhere to a watcher that takes fragments.
func (s *watchStream) sendOne(stream pb.Watch_WatchServer, out outgoing) error {
	response, size := out.response, 0
	for len(out.items) > 0 {
		next := out.items[:min(len(out.items), parallelPrevs)]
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
		out.items = out.items[len(next):]
	}
	return stream.Send(response)
}

func (s *watchStream) toEvents(w *watcher, items []kv.Item) ([]*mvccpb.Event, error) {
	events := make([]*mvccpb.Event, len(items))
	var group errgroup.Group
	for i, item := range items {
		events[i] = &mvccpb.Event{Kv: toKeyValue(item)}
		if !item.Live() {
			events[i].Type = mvccpb.Event_DELETE
		}
		if !w.GetPrevKv() || item.Count == 1 {
			continue
		}
		group.Go(func() error {
			prev, err := s.member.At(item.Revision-1).Get(s.ctx, item.Key)
			if err == nil {
				events[i].PrevKv = toKeyValue(prev)
			} else if errors.Is(err, kv.ErrTooOld) {
				return nil // as in etcd, one that has been compacted is left out
			}
			return err
		})
	}
	return events, group.Wait()
}
