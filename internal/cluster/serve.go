package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/cluster/rpc"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// ServeClient answers a dialled client.
func (m *Member) ServeClient(ctx context.Context, request *pb.Request) *pb.Reply {
	return m.clients.Serve(ctx, request)
}

// Local returns the database for the client of a door in this process, with that client's rights.
func (m *Member) Local(caller gate.Caller) *rpc.Local { return m.clients.Local(caller) }

// ServePeer answers a caller that has shown a node's certificate. It may also ask as a client.
func (m *Member) ServePeer(ctx context.Context, request *pb.Request) *pb.Reply {
	p := request.GetPeer()
	m.layoutSync.HearOf(p.GetCells())
	// These move no clock, so they are answered also when the sender's is astray.
	switch {
	case request.GetReplicate() != nil:
		return serveReplicas(ctx, m.replicas, request.GetReplicate())
	case request.GetWitness() != nil:
		return &pb.Reply{Testimony: m.witness.Serve(request.GetWitness())}
	case p == nil:
		return m.clients.ServePeer(ctx, request)
	case p.GetHello() != nil:
		return m.presence.Greeter.Answer(p.GetHello())
	case p.GetCallBack() != nil:
		return m.presence.Greeter.CallBack(ctx, p.GetCallBack())
	case p.GetReport() != nil:
		return m.reporter.answer()
	case p.GetForgetAccounts() != nil:
		m.Gate.Forget()
		return &pb.Reply{Tenure: m.witness.Tenure()}
	case p.GetPingBucket() != nil:
		return m.servePing(ctx)
	}
	reply, err := m.serveCells(ctx, p)
	if err != nil {
		reply = wire.Failure(err)
	}
	m.link.Stamp(reply)
	return reply
}

// servePing tells a peer whether this node could take its cells.
func (m *Member) servePing(ctx context.Context) *pb.Reply {
	if err := errors.Join(m.Ready(), m.presence.PingBucket(ctx)); err != nil {
		return wire.Failure(err)
	}
	return new(pb.Reply)
}

// serveCells answers a peer's request to the cells that this node writes.
func (m *Member) serveCells(ctx context.Context, p *pb.Peer) (*pb.Reply, error) {
	if err := m.link.Receive(p); err != nil {
		return nil, err
	}
	if p.GetConfirm() != 0 {
		return m.commitWait.Confirm(p), nil
	}

	if p.GetQuiet() != nil {
		return m.serveQuiet(p.GetQuiet()), nil
	}
	local := m.LocalCell(p.GetCell())
	if local == nil {
		return nil, notWriterError{fmt.Sprintf("node %q knows of no such cell", m.Name)}
	}
	writer, err := local.Serving()
	if codec.IsUnreadable(err) {
		return nil, err // no other node could read it either
	}
	if errors.Is(err, kv.ErrNotCellWriter) {
		err = cmp.Or(m.Ready(), errors.New("it has not taken the cell"))
	}
	if err != nil {
		return nil, notWriterError{fmt.Sprintf("node %q is not its writer: %v", m.Name, err)}
	}

	if p.GetCountdown() != nil && local.Info.IsFirst() {
		return serveCountdown(ctx, m.expirer, writer, p.GetCountdown())
	}
	if border := p.GetSplit(); border != nil {
		return new(pb.Reply), m.splitter.splitOwn(ctx, local.Info, writer, border, onRequest)
	}
	return rpc.ServeCell(ctx, writer, local.Info.Span, p)
}

// A notWriterError sends the peer on to look for the cell's writer, whatever is wrong with the cell here.
type notWriterError struct{ message string }

func (e notWriterError) Error() string { return e.message }
func (notWriterError) Unwrap() error   { return kv.ErrNotCellWriter }
