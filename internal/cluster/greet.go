package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// Of this many exchanges with a peer, the one with the shortest trip counts.
	clockSamples = 3
	helloTimeout = time.Second
	// announceGap lets cells that move together share an announcement.
	announceGap = 20 * time.Millisecond
)

// A greeting is a peer's answer to a hello.
type greeting struct {
	*pb.Hello
	offset hlc.Offset
}

func (m *Member) hello(lookAgain bool) *pb.Hello {
	h := &pb.Hello{
		Name: m.Name, Holder: m.Holder.ID, Address: m.self.Address, LookAgain: lookAgain,
		Ready: m.Ready() == nil, MaxOffsetNanoseconds: int64(m.epsilon / 2),
	}
	for _, s := range m.LocalCells() {
		if writer, err := s.Serving(); err == nil {
			h.Held = append(h.Held, &pb.Hold{Cell: s.Info.ID, Generation: writer.Generation(), LagNanoseconds: int64(writer.Replication().Lag)})
		}
	}
	now := m.Clock().Read()
	h.PhysicalUnixNanoseconds, h.WallUnixNanoseconds = now.Physical.UnixNano(), now.Wall.UnixNano()
	return h
}

func (m *Member) answerHello(h *pb.Hello) *pb.Reply {
	if m.routes.learn(h.GetAddress(), h.GetHeld()); h.GetLookAgain() {
		m.lookAgain.Raise()
	}
	return &pb.Reply{Hello: m.hello(false)}
}

func (m *Member) sayHello(ctx context.Context, address string, lookAgain bool) (greeting, error) {
	request := &pb.Request{Body: &pb.Request_Peer{Peer: &pb.Peer{Cells: m.cellCount(), Body: &pb.Peer_Hello{Hello: m.hello(lookAgain)}}}}
	sent := m.Clock().Read().Physical
	reply, err := wire.Call(ctx, m.network, address, peer.Urgent, request)
	if err == nil {
		err = wire.Err(reply)
	}
	h := reply.GetHello()
	reading := hlc.Reading{Physical: time.Unix(0, h.GetPhysicalUnixNanoseconds()), Wall: time.Unix(0, h.GetWallUnixNanoseconds())}
	return greeting{h, hlc.Measure(sent, m.Clock().Read().Physical, reading)}, err
}

// eachPeer calls fn in parallel for the other addresses of the last view, however old that is.
func (m *Member) eachPeer(ctx context.Context, fn func(ctx context.Context, address string)) {
	m.mu.Lock()
	view := m.standing.view
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	var group sync.WaitGroup
	seen := map[string]bool{m.self.Address: true}
	for _, n := range view {
		if !seen[n.Address] {
			seen[n.Address] = true
			group.Go(func() { fn(ctx, n.Address) })
		}
	}
	group.Wait()
}

// greet measures the clocks of the peers that are ready, and learns what they hold.
func (m *Member) greet(ctx context.Context) (greetings []greeting) {
	var mu sync.Mutex
	answering := map[string]bool{}
	m.eachPeer(ctx, func(ctx context.Context, address string) {
		var best greeting
		for range clockSamples {
			g, err := m.sayHello(ctx, address, false)
			if err != nil {
				m.Logger.Debug("a peer did not answer", "address", address, "error", err)
				break
			}
			if best.Hello == nil || g.offset.Trip < best.offset.Trip {
				best = g
			}
		}
		if best.GetReady() && best.GetHolder() != m.Holder.ID {
			m.routes.learn(address, best.GetHeld())
			mu.Lock()
			defer mu.Unlock()
			greetings, answering[address] = append(greetings, best), true
		}
	})
	m.update(func(s *standing) { s.answering = answering })
	return greetings
}

// checkPeers finds a peer that this node cannot run beside. A newcomer gives way. Of two
// that started unseen by each other, it is the younger, or the one with the smaller max offset.
func (m *Member) checkPeers(greetings []greeting, newcomer bool) error {
	for _, g := range greetings {
		if g.GetName() == m.Name && (newcomer || m.Holder.ID > g.GetHolder()) {
			return fmt.Errorf("%w: a node named %q is running at %s: give each its own name", kv.ErrConfig, m.Name, g.GetAddress())
		}
		if theirs := time.Duration(g.GetMaxOffsetNanoseconds()); theirs > m.epsilon/2 || newcomer && theirs != m.epsilon/2 {
			return fmt.Errorf("%w: the max offset is %s, and node %q has %s: all must agree", kv.ErrConfig, m.epsilon/2, g.GetName(), theirs)
		}
	}
	return nil
}

// checkAddress only warns, since some networks do not let a machine reach its own public address.
func (m *Member) checkAddress() {
	g, err := m.sayHello(m.life, m.self.Address, false)
	if m.life.Err() == nil && (err != nil || g.GetHolder() != m.Holder.ID) {
		m.Logger.Warn("this node does not answer at the address that it gives to others: check --advertise", "address", m.self.Address, "error", err)
	}
}

// tellAll says what this member holds. One that does not hear it finds out from the bucket.
func (m *Member) tellAll(lookAgain bool) {
	m.eachPeer(m.reach, func(ctx context.Context, address string) { _, _ = m.sayHello(ctx, address, lookAgain) })
}

func (m *Member) runAnnouncer() {
	for wait.For(m.reach, m.announce) == nil {
		m.mu.Lock()
		released := m.released
		m.released = false
		m.mu.Unlock()
		m.tasks.Go(func() { m.tellAll(released) })
		_ = wait.Sleep(m.reach, announceGap) // the loop looks at the context
	}
}
