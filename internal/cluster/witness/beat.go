package witness

import (
	"context"
	"time"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// A node ends its own use of a grant driftMargin before its witness counts it as over.
	driftMargin = 20 * time.Millisecond
	// A peer that refuses connections is tried once in goneBeats.
	goneBeats = 5
	// beatGap is the least time between beats that are hurried.
	beatGap = 5 * time.Millisecond
)

// Run beats the peers and looks for silence, until the scope of its tasks ends.
func (n *Node) Run() {
	ctx := n.tasks.Context()
	for round := 0; ctx.Err() == nil; round++ {
		n.review()
		due, hasPeers := n.due(round)
		for _, b := range due {
			n.tasks.Go(func() { n.beat(ctx, b.peer, b.distant) })
		}
		if g := n.own.Load(); g != nil {
			g.changed.Raise()
		}
		if !hasPeers && !n.Witnessed() {
			n.strain.expect(0)
			_ = wait.For(ctx, n.hurry) // the loop looks at ctx
			continue
		}
		n.strain.expect(beatInterval)
		_ = wait.Sleep(ctx, beatGap)
		_ = wait.AtMost(ctx, n.hurry, beatInterval-beatGap)
	}
}

// A dueBeat is one to send. distant tells the peer not to expect the next soon.
type dueBeat struct {
	peer    *peer
	distant bool
}

// due returns the peers to beat in a round, and whether the node has any at all.
func (n *Node) due(round int) (due []dueBeat, _ bool) {
	witnesses := n.own.Load().bound()
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	n.chooseNear(witnesses, n.Holder.Clock.Monotonic())
	news := n.news.Swap(false)
	for _, p := range n.peers.byKey {
		every := distantRounds
		switch {
		case p.refused >= refusals:
			every = goneBeats
		case p.near || p.owesWord || news || p.refused > 0:
			every = 1
		}
		if round%every == 0 {
			p.owesWord = false
			due = append(due, dueBeat{peer: p, distant: !p.near})
		}
	}
	return due, len(n.peers.byKey) > 0
}

// beat does not wait for the last one's answer, so a slow or lost message costs one grant and no more.
func (n *Node) beat(ctx context.Context, p *peer, distant bool) {
	g, clock := n.lasting(), n.Holder.Clock
	pulse := n.pulse(g)
	pulse.Distant = distant
	length := time.Duration(pulse.GetGrantNanoseconds())
	// The window opens before the request is sent, so a slow reply can only shorten it.
	window := authority.Window{Until: clock.Monotonic() + length - driftMargin, Ceiling: clock.Now().Add(length)}
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	answer, err := n.Call(ctx, p.Address, &pb.Witness{Body: &pb.Witness_Beat{Beat: &pb.Beat{Pulse: pulse, Ceiling: int64(window.Ceiling)}}})
	switch {
	case err != nil && ctx.Err() != nil:
		return // silence is for review to judge
	case err != nil:
		n.noteRefusal(p)
		return
	case g == nil:
	case answer.GetStopped():
		g.tenure.Lose(lease.ErrDeposed)
	default:
		g.take(answer.GetHolder(), window)
	}
	if answer.GetHolder() != n.Holder.ID {
		n.hear(answer.GetPulse(), false)
	}
	if answer.GetPulse().GetTenure() == p.Key() {
		n.noteAnswer(p, answer.GetHolder())
	} else {
		n.noteRefusal(p)
	}
}

func (n *Node) noteAnswer(p *peer, holder string) {
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	p.holder = holder
	p.granted = n.Holder.Clock.Monotonic()
}

// noteRefusal has the peer tried again at once, until it is sure.
func (n *Node) noteRefusal(p *peer) {
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	p.refused++
	if p.refused <= refusals {
		n.hurry.Raise()
	}
}
