package etcdapi

import (
	"context"
	"errors"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// noWatch is the id in a response that is about no one watch.
	noWatch     = -1
	maxWatchers = 100_000 // of one stream
)

var errNoRequest = status.Error(codes.InvalidArgument, "picket: the stream had no request that could be read")

// A watcher gets its events from the hub, or while it is behind, from its stream's own reading.
type watcher struct {
	*pb.WatchCreateRequest
	stream *watchStream
	id     int64
	keys   span.Span
	// after is how far it has been served. While it is with the hub, that may be further.
	after hlc.Timestamp
	start hlc.Timestamp // what after was at first
	// busy is set if it has had an event since the last look at its progress.
	busy bool
	// group is nil unless it is with the hub.
	group    *group
	position int
}

func (w *watcher) wants(item kv.Item, after hlc.Timestamp) bool {
	filter := pb.WatchCreateRequest_NODELETE
	if item.Live() {
		filter = pb.WatchCreateRequest_NOPUT
	}
	return item.Revision > after && !slices.Contains(w.GetFilters(), filter)
}

// A watchStream is one call of Watch. The hub's mutex guards it.
type watchStream struct {
	*API
	outbox
	ctx  context.Context
	end  context.CancelCauseFunc
	work wait.Signal

	watchers map[int64]*watcher
	nextID   int64
	behind   []*watcher
	// asked is set by a request for progress, and due by the interval.
	asked, due bool
}

// Watch implements Watch.
func (a *API) Watch(stream pb.Watch_WatchServer) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	s := &watchStream{API: a, ctx: wait.Plain(ctx), end: end, work: wait.NewSignal(), watchers: map[int64]*watcher{}}
	s.ready = wait.NewSignal()
	leave, err := a.hub.open(ctx, s)
	if err != nil {
		return err
	}
	defer leave()
	defer s.close()

	// A client that has sent its last request goes on getting events. Only returning from here makes a Send return.
	go func() {
		heard := false
		err := receive(s.ctx, stream.Recv, func(r *pb.WatchRequest) error {
			heard = true
			return s.handle(r)
		})
		if err != nil {
			end(err)
		} else if !heard {
			end(errNoRequest)
		}
	}()
	go func() { end(s.send(stream)) }()
	go func() { end(s.tend()) }()
	go func() { end(a.awaitDenial(s.ctx, s.checkWatchers)) }()
	<-ctx.Done()
	return toStreamError(context.Cause(ctx))
}

func (s *watchStream) close() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for _, w := range s.watchers {
		s.hub.drop(w)
	}
	s.watchers = nil
	for len(s.queue) > 0 {
		s.pop()
	}
}

func (s *watchStream) handle(r *pb.WatchRequest) error {
	if err := s.awaitRoom(); err != nil {
		return err
	}
	if r.GetCreateRequest() != nil {
		return s.create(r.GetCreateRequest())
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if r.GetProgressRequest() != nil {
		s.asked = true
		s.work.Raise()
	} else if w := s.watchers[r.GetCancelRequest().GetWatchId()]; w != nil && r.GetCancelRequest() != nil {
		s.cancel(w, &pb.WatchResponse{Header: s.header(s.hub.revision)})
	}
	return nil
}

// cancel is called with the hub's mutex held.
func (s *watchStream) cancel(w *watcher, response *pb.WatchResponse) {
	s.hub.drop(w)
	delete(s.watchers, w.id)
	response.WatchId, response.Canceled = w.id, true
	s.push(outgoing{response: response})
}

func (s *watchStream) refusal(w *watcher, denial error) string {
	switch {
	case w.GetStartRevision() < 0:
		return rpctypes.ErrCompacted.Error()
	case denial != nil:
		return toAccountError(denial).Error()
	case w.keys.Empty():
		return "mvcc: watcher range is empty"
	case w.GetWatchId() != 0 && s.watchers[w.GetWatchId()] != nil:
		return "mvcc: duplicate watch ID provided on the WatchStream"
	case len(s.watchers) == maxWatchers:
		return "picket: a stream is limited to 100,000 watches"
	}
	return ""
}

func (s *watchStream) create(r *pb.WatchCreateRequest) error {
	if len(r.GetKey()) == 0 {
		r.Key = []byte{0}
	}
	latest, err := s.member.Latest(s.ctx)
	w := &watcher{WatchCreateRequest: r, stream: s, id: r.GetWatchId(), keys: keyspace.Range(r.GetKey(), r.GetRangeEnd()), after: latest}
	var compacted int64
	if err == nil && r.GetStartRevision() > 0 {
		w.after = min(hlc.Timestamp(r.GetStartRevision()-1), hlc.Max)
		compacted, err = s.compacted(s.ctx)
		if _, end, found := s.member.Lineage().GapAt(w.keys, w.after, hlc.Max); found {
			compacted = max(compacted, int64(end)+1)
		}
	}
	var denial error
	if err == nil {
		err = s.checkReadable(w.keys)
	}
	if errors.Is(err, kv.ErrDenied) {
		denial, err = err, nil
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if err != nil || s.watchers == nil {
		return err
	}
	if reason := s.refusal(w, denial); reason != "" {
		s.push(outgoing{response: &pb.WatchResponse{Header: s.header(latest), WatchId: noWatch, Created: true, Canceled: true, CancelReason: reason}})
		return nil
	}
	if w.id == 0 {
		for s.watchers[s.nextID] != nil {
			s.nextID++
		}
		w.id, s.nextID = s.nextID, s.nextID+1
	}
	s.watchers[w.id], w.start = w, w.after
	s.push(outgoing{response: &pb.WatchResponse{Header: s.header(latest), WatchId: w.id, Created: true}})
	if r.GetStartRevision() < compacted {
		s.cancel(w, &pb.WatchResponse{Header: s.header(0), CompactRevision: compacted})
	} else if !s.hub.join(w) {
		s.fallBehind(w)
	}
	return nil
}

// fallBehind is called with the hub's mutex held.
func (s *watchStream) fallBehind(w *watcher) {
	s.behind = append(s.behind, w)
	s.work.Raise()
}

// tend serves the watchers that are behind, a page each in turn, and then reports progress.
func (s *watchStream) tend() error {
	ticker := time.NewTicker(s.config.ProgressInterval)
	defer ticker.Stop()
	for {
		due := false
		select {
		case <-s.work:
		case <-ticker.C:
			due = true
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
		s.hub.mu.Lock()
		s.due = s.due || due
		behind := s.behind
		report := len(behind) == 0 && (s.asked || s.due)
		s.hub.mu.Unlock()

		var err error
		if len(behind) > 0 {
			err = s.catchUp(behind[0])
		} else if report {
			err = s.reportProgress()
		}
		if err != nil {
			return err
		}
	}
}

// catchUp serves the first watcher that is behind.
func (s *watchStream) catchUp(w *watcher) error {
	if err := s.awaitRoom(); err != nil {
		return err
	}
	done, err := s.hub.beginPage(s.ctx)
	if err != nil {
		return err
	}
	defer done()
	s.hub.mu.Lock()
	after, through := w.after, s.hub.through
	s.hub.mu.Unlock()
	page, err := s.member.At(through).History(s.ctx, w.keys, after)
	if err != nil && !errors.Is(err, kv.ErrTooOld) {
		return err
	}

	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.behind = s.behind[1:]
	s.work.Raise()
	switch {
	case s.watchers[w.id] != w:
	case errors.Is(err, kv.ErrGap):
		s.cancel(w, &pb.WatchResponse{Header: s.header(0), CompactRevision: int64(max(through, after+1) + 1)})
	case err != nil:
		kept := s.member.Clock().Physical().Add(-time.Duration(s.member.Catalog.Retention))
		s.cancel(w, &pb.WatchResponse{Header: s.header(0), CompactRevision: int64(max(kept, after+1) + 1)})
	default:
		e := new(events)
		for _, item := range page.Writes {
			e.add(item)
		}
		if len(e.items) > 0 {
			s.pushEvents(w, e, e.items[len(e.items)-1].Revision)
		}
		w.after = max(w.after, page.Through)
		if !s.hub.join(w) {
			s.fallBehind(w)
		}
	}
	return nil
}

func (s *watchStream) reportProgress() error {
	s.hub.mu.Lock()
	asked := s.asked
	s.asked = false
	s.hub.mu.Unlock()
	if err := errors.Join(s.awaitRoom(), s.hub.reach(s.ctx)); err != nil {
		return err
	}

	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if len(s.behind) > 0 {
		s.asked = s.asked || asked // it is reported once they have caught up
		return nil
	}
	// One that starts further on is told nothing, or its client would resume from before its start.
	begun := func(w *watcher) bool { return w.start <= s.hub.revision }
	all := len(s.watchers) > 0
	for _, w := range s.watchers {
		all = all && begun(w)
		if s.due {
			if w.GetProgressNotify() && !w.busy && begun(w) {
				s.push(outgoing{response: &pb.WatchResponse{Header: s.header(s.hub.revision), WatchId: w.id}})
			}
			w.busy = false
		}
	}
	s.due = false
	if asked && all {
		s.push(outgoing{response: &pb.WatchResponse{Header: s.header(s.hub.revision), WatchId: noWatch}})
	}
	return nil
}
