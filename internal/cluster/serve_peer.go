package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// ServePeer answers a caller that has shown a node's certificate. It may also ask as a client.
func (m *Member) ServePeer(ctx context.Context, request *pb.Request) *pb.Reply {
	p := request.GetPeer()
	switch m.hearOf(p.GetCells()); {
	case request.GetReplicate() != nil:
		return m.serveReplicas(ctx, request.GetReplicate())
	case p == nil:
		return m.ServeClient(ctx, request)
	case p.GetHello() != nil:
		return m.answerHello(p.GetHello())
	case p.GetReport() != nil:
		return m.answerReport()
	}
	reply, err := m.servePeer(ctx, p)
	if err != nil {
		reply = wire.Failure(err)
	}
	reply.Clock, reply.Spread = m.stamp()
	reply.Cells = m.cellCount()
	return reply
}

var errUnknownRequest = fmt.Errorf("%w: this node does not know that request", wire.ErrMalformed)

func (m *Member) servePeer(ctx context.Context, p *pb.Peer) (*pb.Reply, error) {
	if err := m.merge(p.GetClock(), p.GetSpread()); err != nil {
		return nil, err
	}
	// These move the clock, so none may be above the sender's own, which has been checked.
	if max(p.GetConfirm(), p.GetRevealed(), p.GetGet().GetAt(), p.GetScan().GetAt(), p.GetHistory().GetThrough(), p.GetStage().GetSnapshot(),
		p.GetDecide().GetPrepared(), p.GetDecide().GetWork().GetSnapshot(), p.GetApply().GetRevision()) > p.GetClock() {
		return nil, fmt.Errorf("%w: a timestamp is above its sender's clock", wire.ErrMalformed)
	}
	if p.GetConfirm() != 0 {
		return m.confirm(wire.Timestamp(p.GetConfirm()), wire.Timestamp(p.GetRevealed())), nil
	}

	s := m.LocalCell(p.GetCell())
	if s == nil {
		return nil, notWriterError{fmt.Sprintf("node %q knows of no such cell", m.Name)}
	}
	writer, err := s.Serving()
	if codec.IsUnreadable(err) {
		return nil, err
	} else if err != nil {
		if errors.Is(err, kv.ErrNotCellWriter) {
			err = cmp.Or(m.Ready(), errors.New("it has not taken the cell"))
		}
		return nil, notWriterError{fmt.Sprintf("node %q is not its writer: %v", m.Name, err)}
	}
	if p.GetCountdown() != nil && s.Info.IsFirst() && m.Keeper != nil {
		left, err := m.Keeper.Countdown(ctx, writer, p.GetCountdown())
		return &pb.Reply{TimeLeft: left}, err
	}
	if border := p.GetSplit(); border != nil {
		return new(pb.Reply), m.splitHeld(ctx, s.Info, writer, border, "it was asked to")
	}
	h := held{writer, s.Info.Span}
	if reply, err := h.read(ctx, p); !errors.Is(err, errUnknownRequest) {
		return reply, err
	}
	return h.write(ctx, p)
}

type notWriterError struct{ message string }

func (e notWriterError) Error() string { return e.message }
func (notWriterError) Unwrap() error   { return kv.ErrNotCellWriter }

// held serves one cell to a peer.
type held struct {
	writer *cell.Cell
	keys   span.Span
}

var errOutside = fmt.Errorf("%w: a key is outside the cell", wire.ErrMalformed)

func (h held) span(m *pb.Span) (span.Span, error) {
	s, err := wire.ToSpan(m)
	if err == nil && !h.keys.Covers(s) {
		err = errOutside
	}
	return s, err
}

func (h held) work(m *pb.Work) (kv.Request, error) {
	r, err := wire.ToWork(m)
	if n := len(r.Writes); err == nil && n > 0 && (!h.keys.Contains(r.Writes[0].Key) || !h.keys.Contains(r.Writes[n-1].Key)) {
		err = errOutside
	}
	return r, err
}

func (h held) read(ctx context.Context, p *pb.Peer) (*pb.Reply, error) {
	switch body := p.GetBody().(type) {
	case *pb.Peer_Get:
		if !h.keys.Contains(body.Get.GetKey()) {
			return nil, errOutside
		}
		return wire.FromItem(h.writer.Get(ctx, body.Get.GetKey(), wire.Timestamp(body.Get.GetAt())))
	case *pb.Peer_Scan:
		s, err := h.span(body.Scan.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromPage(h.writer.Scan(ctx, wire.ToQuery(body.Scan, s), wire.Timestamp(body.Scan.GetAt())))
	case *pb.Peer_History:
		s, err := h.span(body.History.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromHistory(h.writer.History(ctx, s, wire.Timestamp(body.History.GetAfter()), wire.Timestamp(body.History.GetThrough())))
	case *pb.Peer_Await:
		s, err := h.span(body.Await.GetSpan())
		if err != nil {
			return nil, err
		}
		return new(pb.Reply), h.writer.Await(ctx, s, wire.Timestamp(body.Await.GetAfter()))
	}
	return nil, errUnknownRequest
}

func (h held) write(ctx context.Context, p *pb.Peer) (*pb.Reply, error) {
	r, err := h.work(cmp.Or(p.GetStage(), p.GetDecide().GetWork(), p.GetClaim().GetWork(),
		&pb.Work{Id: cmp.Or(p.GetResolve(), p.GetApply().GetId(), p.GetDelivered(), p.GetGuard())}))
	if err != nil {
		return nil, err
	}
	switch body := p.GetBody().(type) {
	case *pb.Peer_Stage:
		return wire.FromRevision(h.writer.Stage(ctx, r))
	case *pb.Peer_Decide:
		proposal := kernel.Proposal{Prepared: body.Decide.GetPrepared(), Participants: wire.ToParticipants(body.Decide.GetParticipants())}
		return wire.FromRevision(h.writer.Commit(ctx, r, proposal))
	case *pb.Peer_Claim:
		return new(pb.Reply), h.writer.Claim(ctx, r, min(time.Duration(body.Claim.GetNanoseconds()), kv.MaxClaim))
	case *pb.Peer_Resolve:
		return wire.FromDecision(h.writer.Resolve(ctx, r.ID))
	case *pb.Peer_Apply:
		decision := kernel.Decision{Outcome: kernel.Outcome(body.Apply.GetOutcome()), Revision: max(body.Apply.GetRevision(), 0)}
		return new(pb.Reply), h.writer.Apply(ctx, r.ID, decision)
	case *pb.Peer_Delivered:
		return new(pb.Reply), h.writer.Delivered(ctx, r.ID, wire.ToParticipants(p.GetAppliedBy()))
	case *pb.Peer_Guard:
		return new(pb.Reply), h.writer.Guard(ctx, r.ID.Coordinator, r.ID.Epoch)
	}
	return nil, errUnknownRequest
}
