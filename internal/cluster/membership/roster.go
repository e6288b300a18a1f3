// Package membership is a node's place among the others: who is live, whether this node is fit to be one of
// them, and whether it takes clients' requests.
//
// Nodes agree on nothing. Each writes a heartbeat to the bucket and lists those of the others, so two may see
// different memberships. That is harmless, since a membership decides only who contends for a lease.
package membership

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/placement"
)

// peerTimeout bounds one visit to all the peers.
const peerTimeout = time.Second

var errStarting = errors.New("it is starting")

// A Roster is what a node knows of the membership, and of its own place in it. It makes no request.
type Roster struct {
	self     placement.Node
	clock    *hlc.Clock
	emptied  context.Context
	setPeers func(addresses []string)

	beaten wait.Broadcast
	// stale brings the next heartbeat forward.
	stale wait.Signal

	mu    sync.Mutex
	known knowledge
}

type knowledge struct {
	// excluded says why this node is out of the membership. It is nil while the node is in.
	excluded error
	members  placement.Membership
	// beatAt is when the last heartbeat that succeeded began, by the monotonic clock.
	beatAt  time.Duration
	beatErr error
	// answering is the addresses of the peers that were ready when they were last greeted.
	answering map[string]bool
}

// NewRoster returns the roster of a node that is starting. The node is out for good once emptied ends.
// After each change, setPeers gets the members' addresses. It must not call the roster.
func NewRoster(emptied context.Context, self placement.Node, clock *hlc.Clock, setPeers func(addresses []string)) *Roster {
	return &Roster{
		self:     self,
		clock:    clock,
		emptied:  emptied,
		setPeers: setPeers,
		stale:    wait.NewSignal(),
		known:    knowledge{excluded: errStarting},
	}
}

// Self is this node, as its heartbeat names it.
func (r *Roster) Self() placement.Node { return r.self }

// Current returns the live nodes, or why this one should not act on them.
func (r *Roster) Current() (placement.Membership, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.emptied.Err() != nil:
		return nil, context.Cause(r.emptied)
	case r.known.excluded != nil:
		return nil, r.known.excluded
	case r.clock.Monotonic()-r.known.beatAt > placement.LiveIntervals*r.self.Interval:
		// The others count this node as dead: see TestANodeThatIsCutOffFromTheBucketGoesUnreadyAndClientsGoElsewhere.
		return nil, errors.Join(errors.New("its heartbeat is overdue"), r.known.beatErr)
	}
	return r.known.members, nil
}

// LastSeen returns the nodes of the last listing, however old that is. The caller must not change them.
func (r *Roster) LastSeen() placement.Membership {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.known.members
}

// NextBeat is closed after the next heartbeat, whether or not that succeeds.
func (r *Roster) NextBeat() <-chan struct{} { return r.beaten.Next() }

// Candidate returns the node that should hold a cell, or the zero Node while this one is out of the membership.
func (r *Roster) Candidate(cell uint64) placement.Node {
	members, _ := r.Current()
	return members.Candidate(cell)
}

// Rival returns a cell's candidate if that is another node and it answers, or else the zero Node.
// A heartbeat alone is not enough: a cell that went to a node which no peer can reach would be out of service.
func (r *Roster) Rival(cell uint64) placement.Node {
	candidate := r.Candidate(cell)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.known.answering[candidate.Address] {
		return placement.Node{}
	}
	return candidate
}

// EachPeer calls fn in parallel for the other addresses that were last seen, and gives the calls a second.
func (r *Roster) EachPeer(ctx context.Context, fn func(ctx context.Context, address string)) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	var group sync.WaitGroup
	seen := map[string]bool{r.self.Address: true}
	for _, n := range r.LastSeen() {
		if !seen[n.Address] {
			seen[n.Address] = true
			group.Go(func() { fn(ctx, n.Address) })
		}
	}
	group.Wait()
}

func (r *Roster) update(change func(*knowledge)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.known)
	r.setPeers(r.known.members.Addresses())
}

func (r *Roster) exclude(why error) {
	r.update(func(k *knowledge) { k.excluded = why })
}

// recordBeat takes the result of a heartbeat. One that succeeds puts the node in the membership.
func (r *Roster) recordBeat(began time.Duration, members placement.Membership, err error) {
	r.update(func(k *knowledge) {
		k.beatErr = err
		if err == nil {
			k.members = members
			k.beatAt = began
			k.excluded = nil
		}
	})
}
