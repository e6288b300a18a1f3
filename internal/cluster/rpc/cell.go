package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

var (
	errUnknownRequest = fmt.Errorf("%w: this node does not know that request", wire.ErrMalformed)
	errOutside        = fmt.Errorf("%w: a key is outside the cell", wire.ErrMalformed)
)

// ServeCell answers a peer's request to the writer of a cell that has those keys.
func ServeCell(ctx context.Context, writer *cell.Cell, keys span.Span, request *pb.Peer) (*pb.Reply, error) {
	c := cellServer{writer: writer, keys: keys}
	reply, err := c.read(ctx, request)
	if errors.Is(err, errUnknownRequest) {
		return c.write(ctx, request)
	}
	return reply, err
}

type cellServer struct {
	writer *cell.Cell
	keys   span.Span
}

func (c cellServer) span(m *pb.Span) (span.Span, error) {
	s, err := wire.ToSpan(m)
	if err == nil && !c.keys.Covers(s) {
		err = errOutside
	}
	return s, err
}

func (c cellServer) work(m *pb.Work) (kv.Request, error) {
	r, err := wire.ToWork(m)
	if n := len(r.Writes); err == nil && n > 0 && (!c.keys.Contains(r.Writes[0].Key) || !c.keys.Contains(r.Writes[n-1].Key)) {
		err = errOutside
	}
	if err == nil && slices.ContainsFunc(r.Appends, func(a kv.Append) bool { return !c.keys.Covers(a.Keys) }) {
		err = errOutside
	}
	return r, err
}

func (c cellServer) read(ctx context.Context, p *pb.Peer) (*pb.Reply, error) {
	switch body := p.GetBody().(type) {
	case *pb.Peer_Get:
		if !c.keys.Contains(body.Get.GetKey()) {
			return nil, errOutside
		}
		key, at := body.Get.GetKey(), wire.Timestamp(body.Get.GetAt())
		if body.Get.GetSpeculative() {
			return wire.FromSpeculative(c.writer.GetSpeculative(ctx, key, at))
		}
		return wire.FromItem(c.writer.Get(ctx, key, at))
	case *pb.Peer_CheckSource:
		return wire.FromDurable(c.writer.CheckSource(ctx, wire.ToSource(body.CheckSource.GetSource()), body.CheckSource.GetWait()))
	case *pb.Peer_Scan:
		s, err := c.span(body.Scan.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromPage(c.writer.Scan(ctx, wire.ToQuery(body.Scan, s), wire.Timestamp(body.Scan.GetAt())))
	case *pb.Peer_History:
		s, err := c.span(body.History.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromHistory(c.writer.History(ctx, s, wire.Timestamp(body.History.GetAfter()), wire.Timestamp(body.History.GetThrough())))
	case *pb.Peer_Await:
		s, err := c.span(body.Await.GetSpan())
		if err != nil {
			return nil, err
		}
		return new(pb.Reply), c.writer.Await(ctx, s, wire.Timestamp(body.Await.GetAfter()))
	}
	return nil, errUnknownRequest
}

func (c cellServer) write(ctx context.Context, p *pb.Peer) (*pb.Reply, error) {
	// Each of these requests carries either a transaction's work, or its id alone.
	id := cmp.Or(p.GetResolve(), p.GetApply().GetId(), p.GetDelivered(), p.GetGuard())
	r, err := c.work(cmp.Or(p.GetStage(), p.GetDecide().GetWork(), p.GetClaim().GetWork(), &pb.Work{Id: id}))
	if err != nil {
		return nil, err
	}
	switch body := p.GetBody().(type) {
	case *pb.Peer_Stage:
		return wire.FromRevision(c.writer.Stage(ctx, r))
	case *pb.Peer_Decide:
		proposal := kernel.Proposal{Prepared: body.Decide.GetPrepared(), Participants: wire.ToParticipants(body.Decide.GetParticipants())}
		return wire.FromRevision(c.writer.Commit(ctx, r, proposal))
	case *pb.Peer_Claim:
		return new(pb.Reply), c.writer.Claim(ctx, r, min(time.Duration(body.Claim.GetNanoseconds()), kv.MaxClaim))
	case *pb.Peer_Resolve:
		return wire.FromDecision(c.writer.Resolve(ctx, r.ID))
	case *pb.Peer_Apply:
		decision := kernel.Decision{Outcome: kernel.Outcome(body.Apply.GetOutcome()), Revision: max(body.Apply.GetRevision(), 0)}
		return new(pb.Reply), c.writer.Apply(ctx, r.ID, decision)
	case *pb.Peer_Delivered:
		return new(pb.Reply), c.writer.Delivered(ctx, r.ID, wire.ToParticipants(p.GetAppliedBy()))
	case *pb.Peer_Guard:
		return new(pb.Reply), c.writer.Guard(ctx, r.ID.Coordinator, r.ID.Epoch)
	}
	return nil, errUnknownRequest
}
