package etcdapi

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.etcd.io/etcd/pkg/v3/adt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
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

	mu      sync.Mutex // guards what follows, and the streams and watchers
	streams int
	stop    func()
	// through is how far it has handed events out, and revision the last that a client may know of at or below that.
	through, revision hlc.Timestamp
	// wanted is how far a stream needs it to get, though nothing is written.
	wanted hlc.Timestamp
	wake   context.CancelFunc
	groups map[[2]string]group
	tree   adt.IntervalTree
}

// A group is the watchers of one span.
type group map[*watcher]struct{}

func newHub(member *cluster.Member) *hub {
	return &hub{member: member, groups: map[[2]string]group{}, tree: adt.NewIntervalTree()}
}

// open is called for each stream.
func (h *hub) open(ctx context.Context) (leave func(), err error) {
	latest, err := h.member.Latest(ctx)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.streams++; h.streams == 1 {
		life, cancel := context.WithCancel(context.Background())
		h.through, h.revision, h.wake, h.stop = latest, latest, func() {}, cancel
		h.member.Go(func() { h.run(life) })
	}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.streams--; h.streams == 0 {
			h.stop()
		}
	}, nil
}

func (h *hub) run(ctx context.Context) {
	for pause := time.Duration(0); wait.Sleep(ctx, pause) == nil; {
		if err := h.advance(ctx); err == nil {
			pause = hubGap
		} else if pause = hubPause; ctx.Err() == nil {
			h.member.Logger.Warn("watches are held up", "error", err)
		}
	}
}

func (h *hub) advance(ctx context.Context) error {
	waiting, wake := context.WithCancel(ctx)
	defer wake()
	h.mu.Lock()
	after := h.through
	if ctx.Err() == nil {
		h.wake = wake
	}
	if h.wanted > after {
		wake()
	}
	h.mu.Unlock()
	h.member.Await(waiting, allKeys, after)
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
		page.Writes, h.revision = nil, page.Through
	}
	h.deliver(page)
	h.advanced.Wake()
	return nil
}

// dropAll leaves each watcher to find out for itself whether its history is still there.
func (h *hub) dropAll() {
	for _, g := range h.groups {
		for w := range g {
			h.drop(w)
			w.stream.fallBehind(w)
		}
	}
}

func (h *hub) deliver(page kv.History) {
	// The watchers of one span share its events, which each stream filters as it sends them.
	matched := map[*group]*events{}
	for _, item := range page.Writes {
		h.revision = item.Revision
		h.tree.Visit(adt.NewStringAffinePoint(string(item.Key)), func(found *adt.IntervalValue) bool {
			g := found.Val.(*group)
			if matched[g] == nil {
				matched[g] = new(events)
			}
			matched[g].add(item)
			return true
		})
	}
	for g, shared := range matched {
		for w := range *g {
			if w.stream.crowded() {
				h.drop(w)
				w.stream.fallBehind(w)
			} else {
				w.stream.pushEvents(w, *shared, h.revision)
			}
		}
	}
	h.through = max(h.through, page.Through)
}

func interval(s span.Span) ([2]string, adt.Interval) {
	return [2]string{string(s.Start), string(s.End)}, adt.NewStringAffineInterval(string(s.Start), string(s.End))
}

// join takes a watcher on, if it lacks nothing that has been handed out. The caller holds mu.
func (h *hub) join(w *watcher) bool {
	if w.after < h.revision {
		return false
	}
	key, keys := interval(w.keys)
	if h.groups[key] == nil {
		g := group{}
		h.groups[key] = g
		h.tree.Insert(keys, &g)
	}
	h.groups[key][w] = struct{}{}
	return true
}

// drop lets a watcher go, if it had joined. The caller holds mu.
func (h *hub) drop(w *watcher) {
	key, keys := interval(w.keys)
	if _, joined := h.groups[key][w]; !joined {
		return
	}
	w.after = max(w.after, h.through)
	if delete(h.groups[key], w); len(h.groups[key]) == 0 {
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
			h.wanted = max(h.wanted, latest)
			h.wake()
		}
		h.mu.Unlock()
		if reached {
			break
		}
		err = wait.For(ctx, advanced)
	}
	return err
}
