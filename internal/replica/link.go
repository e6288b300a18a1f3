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

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// restTime is how often a node that is in no view is tried, and so how long one that has failed stays out.
	restTime = time.Second
	// A member of a view is tried every checkInterval, and has checkTimeout to answer.
	checkInterval, checkTimeout = 250 * time.Millisecond, 2 * time.Second
)

// A link finds out whether one node, which may be this one, can be a replica. It also tells it how far the bucket has the logs.
type link struct {
	address string
	end     context.CancelFunc

	// Under the node's mu:
	up       wal.Member // the zero Member while it is down
	trackers []*tracker // in the order in which they were attached
}

var errLeft = errors.New("it has left the cluster")

func (n *Node) startLink(address string) *link {
	ctx, end := context.WithCancel(n.life)
	l := &link{address: address, end: end}
	n.tasks.Go(func() {
		defer n.setLink(l, wal.Member{}, errLeft)
		for ctx.Err() == nil {
			pause := restTime
			if n.check(ctx, l) {
				pause = checkInterval
			}
			_ = wait.Sleep(ctx, pause) // the loop looks at ctx
		}
	})
	return l
}

// check reports whether the node is up, and in some view.
func (n *Node) check(ctx context.Context, l *link) (busy bool) {
	n.mu.Lock()
	trackers := slices.Clone(l.trackers)
	n.mu.Unlock()
	var (
		orders []*pb.Order
		behind []*tracker
	)
	for _, tr := range trackers {
		if order := tr.nextTrim(); order != nil {
			orders = append(orders, order)
			behind = append(behind, tr)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	reply, err := n.call(ctx, l.address, orders...)
	if err != nil {
		n.setLink(l, wal.Member{}, err)
		return false
	}
	up := wal.Member{Node: reply.GetNode(), Address: l.address, Disk: reply.GetDisk()}
	n.setLink(l, up, nil)
	for _, tr := range trackers {
		if tr.Member != up {
			tr.fail(errOtherDisk)
		}
	}
	for i, tr := range behind {
		if err := refusal(reply.GetAnswers()[i]); err != nil {
			tr.fail(err)
		}
	}
	return len(trackers) > 0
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

// attach has a tracker's link check on its member until ctx ends.
func (n *Node) attach(ctx context.Context, tr *tracker) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.links[tr.Address]
	if l == nil || l.up != tr.Member {
		tr.fail(errLeft)
		return
	}
	l.trackers = append(l.trackers, tr)
	context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		l.trackers = slices.DeleteFunc(l.trackers, func(other *tracker) bool { return other == tr })
	})
}
