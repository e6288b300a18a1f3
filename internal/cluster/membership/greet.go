package membership

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// clockSamples is how many hellos measure a peer's clock. The one with the shortest trip counts.
const clockSamples = 3

// A Greeter exchanges hellos with the other nodes. A hello says who a node is, which cells it serves, and what
// its clock reads. It moves no clock, so a node whose own is astray can send one, and find that out.
type Greeter struct {
	// holderID tells this process from another of the same name.
	holderID  string
	maxOffset time.Duration
	clock     *hlc.Clock
	logger    *slog.Logger
	network   peer.Network
	roster    *Roster
	admission *Admission
	layout    *host.Layout
	// learn is told which cells a peer says that it serves.
	learn func(address string, held []*pb.Hold)
	// suspect is told of a tenure that a peer says it has ended.
	suspect    func(tenure string)
	replicated bool
	// oldHello is when a node of an older release last sent one.
	oldHello atomic.Pointer[time.Time]
}

// heardOldNode reports whether one has said hello lately. It does so before it writes a heartbeat or takes a lease.
func (g *Greeter) heardOldNode(within time.Duration) bool {
	last := g.oldHello.Load()
	return last != nil && time.Since(*last) < within
}

// A greeting is a peer's answer to a hello.
type greeting struct {
	*pb.Hello
	offset hlc.Offset
}

// hello describes this node. With lookAgain, it asks the peer to list the nodes at once.
func (g *Greeter) hello(lookAgain bool) *pb.Hello {
	h := &pb.Hello{
		Name:                 g.roster.self.Name,
		Holder:               g.holderID,
		Address:              g.roster.self.Address,
		LookAgain:            lookAgain,
		Ready:                g.admission.Ready() == nil,
		MaxOffsetNanoseconds: int64(g.maxOffset),
		Format:               codec.Format,
		Replicated:           g.replicated,
	}
	for info, writer := range g.layout.Served() {
		h.Held = append(h.Held, &pb.Hold{Cell: info.ID, Generation: writer.Generation(), LagNanoseconds: int64(writer.Replication().Lag)})
	}
	now := g.clock.Read()
	h.PhysicalUnixNanoseconds = now.Physical.UnixNano()
	h.WallUnixNanoseconds = now.Wall.UnixNano()
	return h
}

// Answer takes a peer's hello, and returns this node's.
func (g *Greeter) Answer(h *pb.Hello) *pb.Reply {
	g.learn(h.GetAddress(), h.GetHeld())
	g.suspect(h.GetDeposed())
	if h.GetLookAgain() {
		g.roster.LookAgain()
		g.roster.revised.Wake() // a cell that is free need not wait for the listing
	}
	// A command that asks for the lags has no name.
	if h.GetName() != "" && h.GetFormat() < codec.Format {
		g.oldHello.Store(new(time.Now()))
	}
	return &pb.Reply{Hello: g.hello(false)}
}

func (g *Greeter) exchange(ctx context.Context, address string, hello *pb.Hello) (greeting, error) {
	request := &pb.Peer{Cells: g.layout.Version(), Body: &pb.Peer_Hello{Hello: hello}}
	sent := g.clock.Read().Physical
	reply, err := wire.Call(ctx, g.network, address, peer.Urgent, &pb.Request{Body: &pb.Request_Peer{Peer: request}})
	if err == nil {
		err = wire.Err(reply)
	}
	h := reply.GetHello()
	reading := hlc.Reading{Physical: time.Unix(0, h.GetPhysicalUnixNanoseconds()), Wall: time.Unix(0, h.GetWallUnixNanoseconds())}
	return greeting{h, hlc.Measure(sent, g.clock.Read().Physical, reading)}, err
}

// greetAll returns a greeting from each peer that is ready, and learns what those serve.
func (g *Greeter) greetAll(ctx context.Context) []greeting {
	var (
		mu        sync.Mutex
		greetings []greeting
		answering = map[string]bool{}
		inTouch   atomic.Bool
	)
	g.roster.EachPeer(ctx, func(ctx context.Context, address string) {
		best := g.measure(ctx, address)
		// An old lease may name another address of this very process.
		if best.Hello == nil || best.GetHolder() == g.holderID {
			return
		}
		inTouch.Store(true)
		if !best.GetReady() {
			return
		}
		g.learn(address, best.GetHeld())
		mu.Lock()
		defer mu.Unlock()
		greetings = append(greetings, best)
		answering[address] = true
	})
	g.roster.update(func(k *knowledge) {
		k.answering = answering
		k.inTouch = inTouch.Load()
		k.replicated = slices.ContainsFunc(greetings, greeting.GetReplicated)
	})
	return greetings
}

// measure returns the greeting with the shortest trip, or the zero greeting if the peer does not answer.
func (g *Greeter) measure(ctx context.Context, address string) (best greeting) {
	for range clockSamples {
		sample, err := g.exchange(ctx, address, g.hello(false))
		if err != nil {
			g.logger.Debug("a peer did not answer", "address", address, "error", err)
			break
		}
		if best.Hello == nil || sample.offset.Trip < best.offset.Trip {
			best = sample
		}
	}
	return best
}

// checkPeers fails if there is a peer that this node cannot run beside, and must give way to.
//
// A newcomer always gives way. Of two that started unseen by each other exactly one must: of namesakes the younger
// (TestNamesakesDoNotFenceEachOther), and otherwise the one with the smaller max offset, since the other does not
// keep the bound that it counts on (TestOfNodesThatStartedUnseenWithDifferentMaxOffsetsTheStricterLeaves).
func (g *Greeter) checkPeers(greetings []greeting, newcomer bool) error {
	name := g.roster.self.Name
	for _, other := range greetings {
		younger := g.holderID > other.GetHolder()
		if other.GetName() == name && (newcomer || younger) {
			return fmt.Errorf("%w: a node named %q is running at %s: give each its own name", kv.ErrConfig, name, other.GetAddress())
		}
		theirs := time.Duration(other.GetMaxOffsetNanoseconds())
		if theirs > g.maxOffset || newcomer && theirs != g.maxOffset {
			return &OffsetError{Own: g.maxOffset, Theirs: theirs, Node: other.GetName()}
		}
	}
	return nil
}

// An OffsetError reports a peer with another max offset. It is a kv.ErrConfig.
type OffsetError struct {
	Own, Theirs time.Duration
	Node        string
}

func (e *OffsetError) Error() string {
	return fmt.Sprintf("%v: the max offset is %s, and node %q has %s: all must agree", kv.ErrConfig, e.Own, e.Node, e.Theirs)
}

// Unwrap returns kv.ErrConfig.
func (*OffsetError) Unwrap() error { return kv.ErrConfig }

// TellDeposed says to every peer that this node has ended a tenure. Those that seldom beat it would take seconds to notice.
func (g *Greeter) TellDeposed(ctx context.Context, tenure string) {
	g.roster.EachPeer(ctx, func(ctx context.Context, address string) {
		hello := g.hello(false)
		hello.Deposed = tenure
		_, _ = g.exchange(ctx, address, hello) // a peer that does not hear it finds out from the silence
	})
}

// tellAll says to every peer what this node serves.
func (g *Greeter) tellAll(ctx context.Context, lookAgain bool) {
	g.roster.EachPeer(ctx, func(ctx context.Context, address string) {
		_, _ = g.exchange(ctx, address, g.hello(lookAgain)) // a peer that does not hear it finds out from the bucket
	})
}
