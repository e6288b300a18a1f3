package etcdapi

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/pkg/v3/adt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
)

const (
	hubPause = 500 * time.Millisecond
	// hubGap lets commits that come close together share a page.
	hubGap = 2 * time.Millisecond
)

var allKeys = keyspace.Span(span.Span{})

// A hub follows all keys once, for all of a node's watchers that have caught up. It runs while a stream is open.
type hub struct {
	member   *cluster.Member
	advanced wait.Broadcast
	backlog  backlog

	mu sync.Mutex // guards what follows, and the streams and watchers
	// streams are in the order of their opening.
	streams []*watchStream
	stop    func()
	// through is how far it has handed events out, and revision the last that a client may know of at or below that.
	through, revision hlc.Timestamp
	// due brings on the next page. Each run has its own.
	due    wait.Signal
	groups map[[2]string]*group
	tree   adt.IntervalTree
}

// A group is the watchers of one span.
type group struct {
	// watchers are in an order that follows from who joined and left, so that a run can be replayed. Each knows its position.
	watchers []*watcher
	// matched gathers the span's events while a page is being delivered.
	matched *events
}

func (g *group) add(w *watcher) {
	w.group = g
	w.position = len(g.watchers)
	g.watchers = append(g.watchers, w)
}

// remove moves the last watcher into w's position. So a loop that may remove the watcher in hand goes backward.
func (g *group) remove(w *watcher) {
	last := len(g.watchers) - 1
	g.watchers[w.position] = g.watchers[last]
	g.watchers[w.position].position = w.position
	g.watchers = slices.Delete(g.watchers, last, last+1)
	w.group = nil
}

func newHub(member *cluster.Member) *hub {
	return &hub{member: member, backlog: newBacklog(), groups: map[[2]string]*group{}, tree: adt.NewIntervalTree()}
}

// open is called for each stream.
func (h *hub) open(ctx context.Context, s *watchStream) (leave func(), err error) {
	latest, err := h.member.Latest(ctx)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.streams = append(h.streams, s)
	if len(h.streams) == 1 {
		life, cancel := context.WithCancel(context.Background())
		h.through = latest
		h.revision = latest
		due := wait.NewSignal()
		h.due = due
		h.stop = cancel
		h.member.Go(func() { h.run(life, due) })
		h.member.Go(func() {
			h.member.EachCell(life, func(ctx context.Context, local *host.LocalCell) { h.listen(ctx, local.Info.Span, due) })
		})
	}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.streams = slices.DeleteFunc(h.streams, func(other *watchStream) bool { return other == s })
		if len(h.streams) == 0 {
			h.stop()
		}
	}, nil
}

// listen raises due when a cell has a write that has not been handed out. Its wait outlasts the pages of other cells' writes.
func (h *hub) listen(ctx context.Context, cell span.Span, due wait.Signal) {
	for keys := allKeys.Intersect(cell); !keys.Empty() && ctx.Err() == nil; {
		woken := h.member.Await(ctx, keys, h.handedOut())
		if woken {
			advanced := h.advanced.Next()
			due.Raise()
			_ = wait.For(ctx, advanced) // the loop looks at ctx
		}
	}
}

func (h *hub) handedOut() hlc.Timestamp {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.through
}

func (h *hub) run(ctx context.Context, due wait.Signal) {
	for pause := time.Duration(0); wait.Sleep(ctx, pause) == nil; {
		_ = wait.AtMost(ctx, due, h.member.PollInterval()) // advance looks at ctx
		err := h.advance(ctx)
		if err == nil {
			pause = hubGap
			continue
		}
		pause = hubPause
		due.Raise()
		if ctx.Err() == nil {
			h.member.Logger.Warn("watches are held up", "error", err)
		}
	}
}

// advance reads the next page of history, and hands it out.
func (h *hub) advance(ctx context.Context) error {
	after := h.handedOut()
	page, err := h.member.History(ctx, allKeys, after)
	// A watcher may have joined from a revision that this node never read, and that a cell has since lost.
	behind := errors.Is(err, kv.ErrTooOld) || page.CrossesGap
	if behind {
		page.Through, err = h.member.Latest(ctx)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil || ctx.Err() != nil {
		return err
	}
	if behind {
		h.dropAll()
		page.Writes = nil
		h.revision = page.Through
	}
	h.deliver(page)
	h.advanced.Wake()
	return nil
}

// dropAll leaves each watcher to find out for itself whether its history is still there.
func (h *hub) dropAll() {
	for _, g := range h.groups {
		for _, w := range slices.Backward(g.watchers) {
			h.drop(w)
			w.stream.fallBehind(w)
		}
	}
}

// deliver hands a page out. The watchers of one span share its events, which each stream filters as it sends them.
func (h *hub) deliver(page kv.History) {
	var touched []*group
	for _, item := range page.Writes {
		h.revision = item.Revision
		h.tree.Visit(adt.NewStringAffinePoint(string(item.Key)), func(found *adt.IntervalValue) bool {
			g := found.Val.(*group)
			if len(g.matched.items) == 0 {
				touched = append(touched, g)
			}
			g.matched.add(item)
			return true
		})
	}
	for _, g := range touched {
		for _, w := range slices.Backward(g.watchers) {
			if !w.stream.hasRoomFor(g.matched) {
				// Its client is not reading, or too many others are not. It goes on from the history later, and holds up no other.
				h.drop(w)
				w.stream.fallBehind(w)
			} else {
				w.stream.pushEvents(w, g.matched, h.revision)
			}
		}
		g.matched = new(events)
	}
	// This comes last, since drop takes it for what a watcher has been given.
	h.through = max(h.through, page.Through)
}

func interval(s span.Span) ([2]string, adt.Interval) {
	return [2]string{string(s.Start), string(s.End)}, adt.NewStringAffineInterval(string(s.Start), string(s.End))
}

// join takes on a watcher that is in no group, if it lacks nothing that has been handed out. The caller holds mu.
func (h *hub) join(w *watcher) bool {
	if w.after < h.revision {
		return false
	}
	key, keys := interval(w.keys)
	g := h.groups[key]
	if g == nil {
		g = &group{matched: new(events)}
		h.groups[key] = g
		h.tree.Insert(keys, g)
	}
	g.add(w)
	return true
}

// drop lets a watcher go, if it had joined. The caller holds mu.
func (h *hub) drop(w *watcher) {
	g := w.group
	if g == nil {
		return
	}
	w.after = max(w.after, h.through)
	g.remove(w)
	if len(g.watchers) == 0 {
		key, keys := interval(w.keys)
		delete(h.groups, key)
		h.tree.Delete(keys)
	}
}

// reach returns once all events up to the latest revision have been handed out.
func (h *hub) reach(ctx context.Context) error {
	latest, err := h.member.Latest(ctx)
	for err == nil {
		advanced := h.advanced.Next()
		h.mu.Lock()
		reached := h.through >= latest
		if reached {
			h.revision = max(h.revision, latest)
		} else {
			h.due.Raise()
		}
		h.mu.Unlock()
		if reached {
			break
		}
		err = wait.For(ctx, advanced)
	}
	return err
}
