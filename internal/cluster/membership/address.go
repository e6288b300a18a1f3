package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// callBacks is how many peers are asked to call a newcomer, of whom one has to get through.
	callBacks = 3
	// callBackTimeout outlasts the transport's own wait for an address that drops all that is sent to it.
	callBackTimeout = peer.Silence + 2*time.Second
)

// call returns nil if the process that has sent a hello answers at the address in it.
func (g *Greeter) call(ctx context.Context, sender *pb.Hello) error {
	answer, err := g.exchange(ctx, sender.GetAddress(), g.hello(false))
	if err == nil && answer.GetHolder() != sender.GetHolder() {
		return fmt.Errorf("another process, %q, answers there", answer.GetName())
	}
	return err
}

// CheckAddress warns if this node does not answer at the address that it gives to others.
// It only warns, since some networks do not let a machine reach its own public address.
func (g *Greeter) CheckAddress(ctx context.Context) {
	if err := g.call(ctx, g.hello(false)); err != nil && ctx.Err() == nil {
		g.logger.Warn("this node does not answer at the address that it gives to others: check --advertise", "address", g.roster.self.Address, "error", err)
	}
}

// CallBack answers a peer's RequireAddress. The hello in the reply shows that the request was understood.
func (g *Greeter) CallBack(ctx context.Context, sender *pb.Hello) *pb.Reply {
	reply := new(pb.Reply)
	if err := g.call(ctx, sender); err != nil {
		reply = wire.Failure(err)
	}
	reply.Hello = g.hello(false)
	return reply
}

// RequireAddress fails if the peers that this process has greeted cannot reach it. It would otherwise take cells out of their reach.
func (g *Greeter) RequireAddress(ctx context.Context) (failure error) {
	peers := slices.Sorted(maps.Keys(g.roster.snapshot().answering))
	for _, address := range peers[:min(len(peers), callBacks)] {
		asking, cancel := context.WithTimeout(ctx, callBackTimeout)
		request := &pb.Peer{Body: &pb.Peer_CallBack{CallBack: g.hello(false)}}
		reply, _ := wire.Call(asking, g.network, address, peer.Urgent, &pb.Request{Body: &pb.Request_Peer{Peer: request}})
		cancel()
		// A peer that has just gone, or is of an older release, has no say.
		if reply.GetHello() == nil {
			continue
		}
		if wire.Err(reply) == nil {
			return nil
		}
		failure = fmt.Errorf("%w: node %q cannot reach this process at %s: give picket.WithAddress one that the others can reach (%s)",
			kv.ErrConfig, reply.GetHello().GetName(), g.roster.self.Address, wire.Err(reply).Error())
	}
	return errors.Join(failure, ctx.Err())
}

// InTouch reports whether any peer answered when they were last greeted.
func (r *Roster) InTouch() bool { return r.snapshot().inTouch }
