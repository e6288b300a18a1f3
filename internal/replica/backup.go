package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// A grant is the read lease that this node has given a cell's primary. It is not kept across a restart,
// so a node that has none says that it does not know. Its fields are under the disk's mu.
type grant struct {
	view    wal.ViewID
	given   time.Duration // monotonic
	ceiling hlc.Timestamp
	// watched is set while it is for this node to notice the primary's silence.
	watched bool
	alarm   *time.Timer
}

var errNoDisk, errOtherDisk = errors.New("the node has no replica file"), errors.New("the node has another disk now")

// Serve obeys another node's orders.
func (n *Node) Serve(ctx context.Context, request *pb.Replicate) (*pb.Replicated, error) {
	return n.serve(ctx, request, true)
}

func (n *Node) serve(ctx context.Context, request *pb.Replicate, foreign bool) (*pb.Replicated, error) {
	if n.disk == nil {
		return nil, errNoDisk
	}
	reply := &pb.Replicated{Node: n.Name, Disk: n.diskID}
	last, err := n.obeyAll(request, reply, foreign)
	if err != nil || last == nil {
		return reply, err
	}
	select {
	case <-last.done:
		return reply, last.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-n.life.Done():
		return nil, context.Cause(n.life)
	}
}

// obeyAll returns the round that must be synced before the reply leaves, if there is one. A reply that left sooner would
// acknowledge a commit that a power cut can take: see TestABackupAnswersOnlyOnceItHasSynced.
func (n *Node) obeyAll(request *pb.Replicate, reply *pb.Replicated, foreign bool) (last *round, err error) {
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	if err := errors.Join(n.disk.trouble(), context.Cause(n.life)); err != nil {
		return nil, err
	}
	for _, order := range request.GetOrders() {
		answer := new(pb.Answer)
		if r, err := n.obey(order, answer, foreign); err != nil {
			answer = &pb.Answer{Refusal: err.Error()}
		} else if r != nil {
			last = r
		}
		reply.Answers = append(reply.Answers, answer)
	}
	return last, nil
}

func (n *Node) obey(order *pb.Order, answer *pb.Answer, foreign bool) (*round, error) {
	if order.GetDisk() != n.diskID {
		return nil, errOtherDisk
	}
	cell, change := order.GetCell(), share{view: viewOf(order), stored: max(0, hlc.Timestamp(order.GetStored()))}
	g := n.grants[cell]
	if g != nil && g.view != change.view {
		g = nil
	}
	switch order.GetKind() {
	case pb.Order_BEAT:
		err := n.disk.share(cell).take(change)
		if err == nil {
			n.grant(cell, change.view, hlc.Timestamp(order.GetCeiling()), foreign)
		}
		return nil, err
	case pb.Order_APPEND:
		change.batches = toTail(order.GetBatches())
		return n.disk.write(cell, change)
	case pb.Order_CANVASS:
		answer.Heard = g != nil && n.Clock.Monotonic()-g.given < vouchTime
		return nil, nil
	case pb.Order_SEAL, pb.Order_SURRENDER:
		change.sealed = true
		if g != nil {
			answer.Ceiling = int64(g.ceiling)
			answer.GrantedNanoseconds = int64(g.given + grantTime - n.Clock.Monotonic())
		}
		if order.GetKind() == pb.Order_SURRENDER && n.disk.share(cell).view == change.view {
			answer.Batches = n.disk.share(cell).batches.messages()
		}
		return n.disk.write(cell, change)
	}
	return nil, errors.New("the node does not know that order")
}

// grant is called with the disk's mu held.
func (n *Node) grant(cell uint64, view wal.ViewID, ceiling hlc.Timestamp, watched bool) {
	if invariant.Enabled {
		// A successor waits out only the grants that the seal reported.
		s := n.disk.share(cell)
		invariant.Check(s.view == view && !s.sealed, "cell %d: a grant is given in view %s, which is sealed or over", cell, view)
	}
	g := n.grants[cell]
	if g == nil {
		g = &grant{alarm: time.AfterFunc(suspectAfter, func() { n.OnSilence(cell) })}
		n.grants[cell] = g
	}
	g.view = view
	g.given = n.Clock.Monotonic()
	g.ceiling = max(g.ceiling, ceiling)
	g.watched = watched
	g.alarm.Stop()
	if watched {
		g.alarm.Reset(suspectAfter)
	}
}

// suspicion is what a backup has against a primary.
type suspicion struct {
	view  wal.ViewID
	since time.Duration
	// installed is set if the view is known to have been in the manifest.
	installed bool
}

func (n *Node) suspect(cell uint64) (suspicion, bool) {
	if n.disk == nil {
		return suspicion{}, false
	}
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	g, s := n.grants[cell], n.disk.share(cell)
	if g == nil || !g.watched || n.Clock.Monotonic()-g.given < vouchTime {
		return suspicion{}, false
	}
	return suspicion{g.view, g.given, s.view == g.view && len(s.batches) > 0}, true
}

// Suspects reports whether this node is a backup of a cell whose primary has gone silent.
func (n *Node) Suspects(cell uint64) bool {
	_, ok := n.suspect(cell)
	return ok
}

// Cells returns those of which the node has a share.
func (n *Node) Cells() []uint64 {
	if n.disk == nil {
		return nil
	}
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	return slices.Collect(maps.Keys(n.disk.shares))
}

// Forget frees the batches of a cell that has been split, which the bucket has. Its views stay refused.
func (n *Node) Forget(cell uint64) {
	if n.disk == nil {
		return
	}
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	if s := n.disk.shares[cell]; s != nil {
		s.end()
	}
}

// dismiss stops watching a view that the manifest does not have. If it once did, the view's batches are of no more use.
func (n *Node) dismiss(cell uint64, old suspicion) {
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	if g := n.grants[cell]; g.given == old.since {
		g.watched = false
	}
	if s := n.disk.share(cell); old.installed && s.view == old.view {
		s.end()
	}
}
