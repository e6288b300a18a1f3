// Package witness lets the nodes of a cluster end the lease of one that has died, long before it runs out.
//
// Each node beats its peers ten times a second, and each answer is a grant: a promise to let no successor start for half a
// second, nor below a ceiling. A node names a few peers in its lease as its witnesses, and acts only under the grants of a quorum
// of them. To depose it, a peer marks its lease as closing, stops enough witnesses to meet every quorum, waits out their
// grants, and ends the lease. None of this costs the bucket a request while all is well.
//
// The rules are modelled in the folder "model".
package witness

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const beatInterval = 100 * time.Millisecond

// Config is what a Node needs of the process that it is part of.
type Config struct {
	Holder *lease.Holder
	// Call passes a request to the Serve of another node, ahead of all data.
	Call func(ctx context.Context, address string, request *pb.Witness) (*pb.Testimony, error)
	// LeastQuorum is how many grants the node needs, if that is more than half. It can then be deposed by fewer peers.
	LeastQuorum int
	// Absence is how long a peer must have been silent to count as Absent.
	Absence time.Duration
	Hooks
}

// Hooks tell the process what its Node finds out. None may block.
type Hooks struct {
	// OnChange is called when a peer's Standing may have changed, and OnStranger when a beat comes from a tenure that is not watched.
	OnChange, OnStranger func()
	// OnSilence is called when a peer has become suspect, and OnDeposed when this node has ended its lease.
	OnSilence func(lease.Name)
	OnDeposed func(lease.Name)
	// OnResume is called when this node's grants, which had lapsed, are back.
	OnResume func()
}

// A Node is one process's part in all of it: it asks for grants, gives them, and deposes.
type Node struct {
	Config
	tasks  *wait.Scope
	ledger *ledger
	strain *strain
	peers  *peers
	// hurry brings the next beats forward.
	hurry wait.Signal

	own             atomic.Pointer[grants] // nil before the first tenure
	member, standby atomic.Bool
	// news is set when either has changed, until all peers have been sent a beat.
	news   atomic.Bool
	logged atomic.Int64 // the highest timestamp that any node is known to have logged
}

// New returns a node that answers at once, and asks for nothing before Run.
func New(config Config, tasks *wait.Scope) *Node {
	clock := config.Holder.Clock
	return &Node{Config: config, tasks: tasks, ledger: newLedger(clock), strain: newStrain(clock.Monotonic), peers: newPeers(), hurry: wait.NewSignal()}
}

// Bind gives a new tenure witnesses, for as long as it lasts.
func (n *Node) Bind(tenure *lease.Tenure) {
	g := newGrants(n, tenure)
	tenure.RequireGrants(g)
	n.own.Store(g)
	n.tasks.Go(g.keepWitnesses)
	n.hurry.Raise()
}

// SetMember tells the peers whether to give this node cells, and to name it as a witness.
func (n *Node) SetMember(member bool) {
	n.member.Store(member)
	n.news.Store(true)
	n.hurry.Raise()
}

// SetStandby tells the peers whether to give this node cells only if there is no other member.
func (n *Node) SetStandby(standby bool) {
	was := n.standby.Swap(standby)
	if was != standby {
		n.news.Store(true)
		n.hurry.Raise()
	}
}

// NoteLogged takes a timestamp at or above a record that some node has logged.
func (n *Node) NoteLogged(t hlc.Timestamp) {
	for old := n.logged.Load(); int64(t) > old && !n.logged.CompareAndSwap(old, int64(t)); {
		old = n.logged.Load()
	}
}

// Logged returns the highest timestamp that was noted, here or by a peer.
func (n *Node) Logged() hlc.Timestamp { return hlc.Timestamp(n.logged.Load()) }

// Witnessed reports whether a peer could take this node's cells over at any moment.
func (n *Node) Witnessed() bool {
	g := n.own.Load()
	return g != nil && g.window.Load() != nil
}

// Tenure returns the key of this node's latest, or "".
func (n *Node) Tenure() string {
	if g := n.own.Load(); g != nil {
		return g.tenure.Key()
	}
	return ""
}

// SureTenure is Tenure, and whether the node still has its lease's window and its witnesses' grants. While it does, no other can have ended the lease.
func (n *Node) SureTenure() (key string, sure bool) {
	g := n.own.Load()
	if g == nil {
		return "", false
	}
	return g.tenure.Key(), g.tenure.Err() == nil && g.covers(0)
}

// lasting returns the grants of the node's tenure, or nil if it has none.
func (n *Node) lasting() *grants {
	if g := n.own.Load(); g != nil && g.tenure.Err() == nil {
		return g
	}
	return nil
}

func (n *Node) pulse(g *grants) *pb.Pulse {
	p := &pb.Pulse{GrantNanoseconds: int64(n.strain.grant()), Logged: n.logged.Load(), Standby: n.standby.Load()}
	if g != nil {
		p.Tenure = g.tenure.Key()
		p.Member = n.member.Load()
	}
	return p
}

// Serve answers a peer. It moves no clock.
func (n *Node) Serve(request *pb.Witness) *pb.Testimony {
	t := &pb.Testimony{Holder: n.Holder.ID}
	switch body := request.GetBody().(type) {
	case *pb.Witness_Beat:
		pulse := body.Beat.GetPulse()
		t.Stopped = !n.ledger.grant(pulse.GetTenure(), time.Duration(pulse.GetGrantNanoseconds()), hlc.Timestamp(body.Beat.GetCeiling()))
		t.Pulse = n.pulse(n.lasting())
		n.hear(pulse, true)
	case *pb.Witness_Canvass:
		t.Silent = n.seconds(body.Canvass)
	case *pb.Witness_Stop:
		ceiling, left := n.ledger.stop(body.Stop)
		t.Ceiling = int64(ceiling)
		t.GrantedNanoseconds = int64(left)
	}
	return t
}

func (n *Node) call(ctx context.Context, address string, request *pb.Witness) (*pb.Testimony, error) {
	if address == n.Holder.Address {
		return n.Serve(request), nil
	}
	return n.Call(ctx, address, request)
}
