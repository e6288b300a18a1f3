// Package membership is a node's place among the others: who is live, whether this node is fit to be one of
// them, and whether it takes clients' requests.
//
// Nodes agree on nothing. Each lists the others' leases in the bucket, and hears from them directly, so two may see
// different memberships. That is harmless, since a membership decides only who contends for a lease.
package membership

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

// peerTimeout bounds one visit to all the peers.
const peerTimeout = time.Second

var errStarting = errors.New("it is starting")

// A Roster is what a node knows of the membership, and of its own place in it. It makes no request.
type Roster struct {
	self    placement.Node
	emptied context.Context

	revised wait.Broadcast
	// stale brings the next listing forward, and changed has the membership worked out again from the last.
	stale, changed wait.Signal

	mu    sync.Mutex
	known knowledge
}

type knowledge struct {
	// excluded says why this node is out of the membership. It is nil while the node is in, which is during tenure.
	excluded error
	tenure   *lease.Tenure
	listed   listing
	// seen is the nodes whose leases last, and members those of them that serve.
	seen, members placement.Membership
	// regulars are the members that are no standbys. They get the cells, if there are any of them.
	regulars placement.Membership
	// bolt is the addresses at which members serve Bolt.
	bolt []string
	// standby is set while this node is one.
	standby bool
	// replicated is set if a peer that was ready keeps commits on replicas.
	replicated bool
	// answering is the addresses of the peers that were ready when they were last greeted.
	answering map[string]bool
	// inTouch is set if any peer answered then, ready or not.
	inTouch bool
}

// A listing is the other nodes, as the bucket has shown them.
type listing struct {
	tenures []lease.Name
	// bolt has the key of each node lease that has been read, with the address that it gives for Bolt, if any.
	bolt map[string]string
	// old are those of format 1's release, which have heartbeats instead.
	old placement.Membership
}

// NewRoster returns the roster of a node that is starting. The node is out for good once emptied ends.
func NewRoster(emptied context.Context, self placement.Node) *Roster {
	return &Roster{self: self, emptied: emptied, stale: wait.NewSignal(), changed: wait.NewSignal(), known: knowledge{excluded: errStarting, standby: self.Joined()}}
}

// Self is this node, as its lease names it.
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
	}
	// The others count this node as dead: see TestANodeThatIsCutOffFromTheBucketGoesUnreadyAndClientsGoElsewhere.
	if err := r.known.tenure.Err(); err != nil {
		return nil, err
	}
	return r.known.members, nil
}

// BoltAddresses is Current for the addresses at which those nodes serve Bolt. The caller must not change them.
func (r *Roster) BoltAddresses() ([]string, error) {
	if _, err := r.Current(); err != nil {
		return nil, err
	}
	return r.snapshot().bolt, nil
}

// LastSeen returns the nodes of the last listing, however old that is, but for those that have been deposed. The caller must not change them.
func (r *Roster) LastSeen() placement.Membership { return r.snapshot().seen }

// LeaseLeft returns how long this node's lease lasts with no other renewal, or 0 if it has none.
func (r *Roster) LeaseLeft() time.Duration {
	if tenure := r.snapshot().tenure; tenure != nil && tenure.Err() == nil {
		return tenure.Left()
	}
	return 0
}

// NextRevision is closed when the membership has changed, and at each heartbeat.
func (r *Roster) NextRevision() <-chan struct{} { return r.revised.Next() }

// Revise has the membership worked out again soon, since something has been heard of a peer.
func (r *Roster) Revise() { r.changed.Raise() }

// LookAgain has the bucket listed soon.
func (r *Roster) LookAgain() { r.stale.Raise() }

// Candidate returns the node that should hold a cell, or the zero Node while this one is out of the membership.
func (r *Roster) Candidate(cell uint64) placement.Node {
	return r.Candidates().Candidate(cell)
}

// Candidates returns the nodes among which the cells are shared out. There are none while this one is out of the membership.
func (r *Roster) Candidates() placement.Membership {
	members, err := r.Current()
	if regulars := r.snapshot().regulars; err == nil && len(regulars) > 0 {
		return regulars
	}
	return members
}

// Rival returns a cell's candidate if that is another node and it answers, or else the zero Node.
// A lease alone is not enough: a cell that went to a node which no peer can reach would be out of service.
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

func (r *Roster) snapshot() knowledge {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.known
}

func (r *Roster) update(change func(*knowledge)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.known)
}
