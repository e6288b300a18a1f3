package router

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

// A Remote is a cell's writer in another process, as far as this one knows. It implements coordinator.Cell.
type Remote struct {
	router  *Router
	cell    uint64
	address string
}

// Call sends a request to the cell. If no answer comes from its writer, the error is a kv.ErrMissed,
// which says nothing of whether the request was served: the caller reaches the cell again, and repeats it.
func (r Remote) Call(ctx context.Context, class peer.Class, request *pb.Peer) (*pb.Reply, error) {
	attempt, cancel := context.WithTimeout(ctx, r.router.Patience())
	defer cancel()
	request.Cell = r.cell
	reply, err := r.router.link.Send(attempt, r.address, class, request)
	if err == nil {
		err = wire.Err(reply)
		if !writerAbsent(err) {
			return reply, err
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, peer.ErrOverloaded):
		_ = wait.Sleep(ctx, overloadPause) // the caller looks at ctx
	default:
		r.router.Doubt(r.cell, r.address, err)
	}
	missed := fmt.Errorf("cell %d: %w: %s", r.cell, kv.ErrMissed, err.Error())
	if errors.Is(err, peer.ErrNotSent) {
		missed = kv.NotLogged(missed)
	}
	return nil, missed
}

// writerAbsent reports whether a node has answered only that it does not serve the cell.
func writerAbsent(err error) bool {
	return errors.Is(err, kv.ErrNotCellWriter) || errors.Is(err, kv.ErrStopped) || errors.Is(err, wire.ErrUnready)
}

func (r Remote) tell(ctx context.Context, class peer.Class, request *pb.Peer) error {
	_, err := r.Call(ctx, class, request)
	return err
}

// Split asks the writer to split the cell at a border.
func (r Remote) Split(ctx context.Context, border []byte) error {
	return r.tell(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Split{Split: border}})
}

// Get implements coordinator.Cell.
func (r Remote) Get(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, error) {
	return wire.ToItem(r.Call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Get{Get: &pb.Get{Key: key, At: int64(at)}}}))
}

// GetSpeculative implements coordinator.Cell.
func (r Remote) GetSpeculative(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, kv.Source, error) {
	return wire.ToSpeculative(r.Call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Get{Get: &pb.Get{Key: key, At: int64(at), Speculative: true}}}))
}

// CheckSource implements coordinator.Cell.
func (r Remote) CheckSource(ctx context.Context, source kv.Source, wait bool) (durable bool, err error) {
	check := &pb.CheckSource{Source: wire.FromSource(source), Wait: wait}
	reply, err := r.Call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_CheckSource{CheckSource: check}})
	return reply.GetDurable(), err
}

// Scan implements coordinator.Cell.
func (r Remote) Scan(ctx context.Context, q kv.Query, at hlc.Timestamp) (kv.Page, error) {
	return wire.ToPage(r.Call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Scan{Scan: wire.FromQuery(q, at)}}))
}

// History implements coordinator.Cell.
func (r Remote) History(ctx context.Context, s span.Span, after, through hlc.Timestamp) (kv.History, error) {
	h := &pb.History{Span: wire.FromSpan(s), After: int64(after), Through: int64(through)}
	return wire.ToHistory(r.Call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_History{History: h}}))
}

// Await implements coordinator.Cell.
func (r Remote) Await(ctx context.Context, s span.Span, after hlc.Timestamp) error {
	return r.tell(ctx, peer.Idle, &pb.Peer{Body: &pb.Peer_Await{Await: &pb.History{Span: wire.FromSpan(s), After: int64(after)}}})
}

// Stage implements coordinator.Cell.
func (r Remote) Stage(ctx context.Context, request kv.Request) (hlc.Timestamp, error) {
	return wire.ToRevision(r.Call(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Stage{Stage: wire.FromWork(request)}}))
}

// Commit implements coordinator.Cell.
func (r Remote) Commit(ctx context.Context, request kv.Request, p kernel.Proposal) (hlc.Timestamp, error) {
	decide := &pb.Decide{Work: wire.FromWork(request), Prepared: p.Prepared, Participants: wire.FromParticipants(p.Participants)}
	// One that holds locks elsewhere must not be kept out by those who wait for them.
	class := peer.Work
	if len(p.Participants) > 0 {
		class = peer.Urgent
	}
	return wire.ToRevision(r.Call(ctx, class, &pb.Peer{Body: &pb.Peer_Decide{Decide: decide}}))
}

// Resolve implements coordinator.Cell.
func (r Remote) Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return wire.ToDecision(r.Call(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Resolve{Resolve: wire.FromID(id)}}))
}

// Apply implements coordinator.Cell.
func (r Remote) Apply(ctx context.Context, id kernel.ID, decision kernel.Decision) error {
	apply := &pb.Apply{Id: wire.FromID(id), Outcome: uint32(decision.Outcome), Revision: decision.Revision}
	return r.tell(ctx, peer.Delivery, &pb.Peer{Body: &pb.Peer_Apply{Apply: apply}})
}

// Delivered implements coordinator.Cell.
func (r Remote) Delivered(ctx context.Context, id kernel.ID, participants []string) error {
	return r.tell(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Delivered{Delivered: wire.FromID(id)}, AppliedBy: wire.FromParticipants(participants)})
}

// Guard implements coordinator.Cell.
func (r Remote) Guard(ctx context.Context, name string, epoch uint32) error {
	return r.tell(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Guard{Guard: wire.FromID(kernel.ID{Coordinator: name, Epoch: epoch})}})
}

// Claim implements coordinator.Cell.
func (r Remote) Claim(ctx context.Context, request kv.Request, limit time.Duration) error {
	claim := &pb.Claim{Work: wire.FromWork(request), Nanoseconds: int64(limit)}
	return r.tell(ctx, wire.ClaimClass(request, limit), &pb.Peer{Body: &pb.Peer_Claim{Claim: claim}})
}
