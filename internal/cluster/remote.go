package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// overloadPause is how long a request that found no room waits before it is sent again.
const overloadPause = 50 * time.Millisecond

// merge takes in the times that a message carries, unless its sender is too far ahead to be believed.
func (m *Member) merge(clock, spread int64) error {
	t := wire.Timestamp(clock)
	if ahead := t.Sub(m.Clock().Physical()); ahead > m.epsilon {
		return fmt.Errorf("%w: a message is %s ahead of the clock of node %q", wire.ErrUnready, ahead, m.Name)
	}
	m.Clock().Observe(t)
	m.spreader.raise(min(t, wire.Timestamp(spread)))
	return nil
}

// stamp returns the times for a message.
func (m *Member) stamp() (clock, spread int64) {
	spread = m.spreader.mark.Load()
	return int64(m.Clock().Now()), spread
}

// send returns an error only if no reply came that can be used.
func (m *Member) send(ctx context.Context, address string, lane peer.Lane, request *pb.Peer) (*pb.Reply, error) {
	request.Clock, request.Spread = m.stamp()
	request.Cells = m.cellCount()
	reply, err := wire.Call(ctx, m.network, address, lane, &pb.Request{Body: &pb.Request_Peer{Peer: request}})
	if m.hearOf(reply.GetCells()); err == nil {
		err = m.merge(reply.GetClock(), reply.GetSpread())
	}
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// A remote is a cell's writer in another process, as far as this one knows.
type remote struct {
	m       *Member
	cell    uint64
	address string
}

func (r remote) call(ctx context.Context, lane peer.Lane, request *pb.Peer) (*pb.Reply, error) {
	attempt, cancel := context.WithTimeout(ctx, r.m.Patience())
	defer cancel()
	request.Cell = r.cell
	reply, err := r.m.send(attempt, r.address, lane, request)
	if err == nil {
		err = wire.Err(reply)
		if !errors.Is(err, kv.ErrNotCellWriter) && !errors.Is(err, kv.ErrStopped) && !errors.Is(err, wire.ErrUnready) {
			return reply, err
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, peer.ErrOverloaded):
		_ = wait.Sleep(ctx, overloadPause) // the caller looks at ctx
	default:
		r.m.routes.doubt(r.cell, r.address, err)
	}
	missed := fmt.Errorf("cell %d: %w: %s", r.cell, kv.ErrMissed, err.Error())
	if errors.Is(err, peer.ErrNotSent) {
		missed = kv.NotLogged(missed)
	}
	return nil, missed
}

func (r remote) tell(ctx context.Context, lane peer.Lane, request *pb.Peer) error {
	_, err := r.call(ctx, lane, request)
	return err
}

func (r remote) Get(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, error) {
	return wire.ToItem(r.call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Get{Get: &pb.Get{Key: key, At: int64(at)}}}))
}

func (r remote) Scan(ctx context.Context, q kv.Query, at hlc.Timestamp) (kv.Page, error) {
	return wire.ToPage(r.call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Scan{Scan: wire.FromQuery(q, at)}}))
}

func (r remote) History(ctx context.Context, s span.Span, after, through hlc.Timestamp) (kv.History, error) {
	h := &pb.History{Span: wire.FromSpan(s), After: int64(after), Through: int64(through)}
	return wire.ToHistory(r.call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_History{History: h}}))
}

func (r remote) Await(ctx context.Context, s span.Span, after hlc.Timestamp) error {
	return r.tell(ctx, peer.Idle, &pb.Peer{Body: &pb.Peer_Await{Await: &pb.History{Span: wire.FromSpan(s), After: int64(after)}}})
}

func (r remote) Stage(ctx context.Context, request kv.Request) (hlc.Timestamp, error) {
	return wire.ToRevision(r.call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Stage{Stage: wire.FromWork(request)}}))
}

func (r remote) Commit(ctx context.Context, request kv.Request, p kernel.Proposal) (hlc.Timestamp, error) {
	decide := &pb.Decide{Work: wire.FromWork(request), Prepared: p.Prepared, Participants: wire.FromParticipants(p.Participants)}
	// One that holds locks elsewhere must not be kept out by those who wait for them.
	lane := peer.Work
	if len(p.Participants) > 0 {
		lane = peer.Urgent
	}
	return wire.ToRevision(r.call(ctx, lane, &pb.Peer{Body: &pb.Peer_Decide{Decide: decide}}))
}

func (r remote) Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return wire.ToDecision(r.call(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Resolve{Resolve: wire.FromID(id)}}))
}

func (r remote) Apply(ctx context.Context, id kernel.ID, decision kernel.Decision) error {
	apply := &pb.Apply{Id: wire.FromID(id), Outcome: uint32(decision.Outcome), Revision: decision.Revision}
	return r.tell(ctx, peer.Delivery, &pb.Peer{Body: &pb.Peer_Apply{Apply: apply}})
}

func (r remote) Delivered(ctx context.Context, id kernel.ID, participants []string) error {
	return r.tell(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Delivered{Delivered: wire.FromID(id)}, AppliedBy: wire.FromParticipants(participants)})
}

func (r remote) Guard(ctx context.Context, name string, epoch uint32) error {
	return r.tell(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Guard{Guard: wire.FromID(kernel.ID{Coordinator: name, Epoch: epoch})}})
}

func (r remote) Claim(ctx context.Context, request kv.Request, limit time.Duration) error {
	claim := &pb.Claim{Work: wire.FromWork(request), Nanoseconds: int64(limit)}
	return r.tell(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Claim{Claim: claim}})
}
