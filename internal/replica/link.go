package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// restTime is how often a node that is in no view is tried, and so how long one that has failed stays out.
const restTime = time.Second

// A link carries the beats of all this node's views to one node, which may be this one.
type link struct {
	address string
	end     context.CancelFunc
	hurry   wait.Signal

	// Under the node's mu:
	up       wal.Member // the zero Member while it is down
	trackers []*tracker // in the order in which they were attached
}

var errLeft = errors.New("it has left the cluster")

func (n *Node) startLink(address string) *link {
	ctx, end := context.WithCancel(n.life)
	l := &link{address: address, end: end, hurry: wait.NewSignal()}
	n.tasks.Go(func() {
		defer n.setLink(l, wal.Member{}, errLeft)
		for ctx.Err() == nil {
			began := time.Now()
			switch busy, err := n.beat(ctx, l); {
			case err != nil:
				_ = wait.Sleep(ctx, restTime) // the loop looks at ctx
			case busy:
				_ = wait.AtMost(ctx, l.hurry, beatInterval-time.Since(began))
			default:
				_ = wait.AtMost(ctx, l.hurry, restTime)
			}
		}
	})
	return l
}

// beat renews the grants of the link's trackers, and reports whether it has any.
func (n *Node) beat(ctx context.Context, l *link) (busy bool, err error) {
	n.mu.Lock()
	trackers := slices.Clone(l.trackers)
	n.mu.Unlock()
	// The window opens before the request is sent, so a slow reply can only shorten it.
	granted := authority.Window{Until: n.Clock.Monotonic() + grantTime - driftMargin, Ceiling: n.Clock.Now().Add(grantTime)}
	var orders []*pb.Order
	for _, tr := range trackers {
		orders = append(orders, tr.beat(granted.Ceiling))
	}
	ctx, cancel := context.WithTimeout(ctx, grantTime)
	defer cancel()
	reply, err := n.call(ctx, l.address, orders...)
	if err != nil {
		n.setLink(l, wal.Member{}, err)
		return false, err
	}
	n.setLink(l, wal.Member{Node: reply.GetNode(), Address: l.address, Disk: reply.GetDisk()}, nil)
	for i, tr := range trackers {
		if err := refusal(reply.GetAnswers()[i]); err != nil {
			tr.fail(err)
		} else {
			tr.renew(granted)
		}
	}
	return len(trackers) > 0, nil
}

// setLink fails the link's trackers if there is a cause.
func (n *Node) setLink(l *link, up wal.Member, cause error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.up != up {
		l.up = up
		n.changed.Wake()
	}
	if cause != nil {
		for _, tr := range l.trackers {
			tr.fail(cause)
		}
	}
}

// candidates returns the members of the best view that a cell can have now, this node first.
func (n *Node) candidates(cell uint64) []wal.Member {
	n.mu.Lock()
	defer n.mu.Unlock()
	self := n.links[n.Address]
	if self == nil || self.up.Disk == "" {
		return nil
	}
	// One node may answer at two addresses, and must not count twice.
	others := map[string]wal.Member{}
	for _, l := range n.links {
		if l.up.Disk != "" && l.up.Disk != self.up.Disk {
			others[l.up.Disk] = l.up
		}
	}
	score := func(m wal.Member) uint64 { return xxhash.Sum64(fmt.Appendf(nil, "%d/%s", cell, m.Node)) }
	ranked := slices.SortedFunc(maps.Values(others), func(a, b wal.Member) int { return cmp.Compare(score(b), score(a)) })
	return append([]wal.Member{self.up}, ranked[:min(len(ranked), n.Replicas-1)]...)
}

// attach has a tracker's link beat for it until ctx ends.
func (n *Node) attach(ctx context.Context, tr *tracker) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.links[tr.Address]
	if l == nil || l.up != tr.Member {
		tr.fail(errLeft)
		return
	}
	l.trackers = append(l.trackers, tr)
	tr.hurry = l.hurry
	l.hurry.Raise()
	context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		l.trackers = slices.DeleteFunc(l.trackers, func(other *tracker) bool { return other == tr })
	})
}
