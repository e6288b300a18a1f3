package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

var errPeersOnly = errors.New("only a node of this database may send that request")

// ServeClient trusts nothing in a request.
func (m *Member) ServeClient(ctx context.Context, request *pb.Request) *pb.Reply {
	reply, err := m.admitClient(ctx, request)
	if err != nil {
		reply = wire.Failure(err)
	}
	reply.Clock = int64(m.Clock().Physical())
	return reply
}

func (m *Member) admitClient(ctx context.Context, request *pb.Request) (*pb.Reply, error) {
	switch store := request.GetStore(); {
	case request.GetPeer() != nil || request.GetReplicate() != nil:
		return nil, errPeersOnly
	case store != 0 && store != m.Instance:
		return nil, fmt.Errorf("%w: %q serves another database", wire.ErrUnready, m.Name)
	case request.GetRoutes() != nil:
		var err error
		routes := m.describeRoutes()
		if store == 0 {
			routes.Lineage, err = m.describeLineage(ctx)
		}
		return &pb.Reply{Routes: routes}, err
	}
	ctx, done, err := m.BeginClient(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	reply, err := m.serveClient(ctx, request)
	if err != nil && ctx.Err() != nil && m.clients.Ended() {
		return nil, m.Ready()
	}
	return reply, err
}

// describeLineage waits for the gaps to end, since a client keeps what it is told, and would refuse every watch.
func (m *Member) describeLineage(ctx context.Context) ([]byte, error) {
	if m.Lineage().InGap() {
		m.AwaitStart(ctx)
	}
	lineage := m.Lineage()
	if lineage.InGap() {
		return nil, m.Ready()
	}
	return json.Marshal(lineage)
}

// BeginClient admits a client's request, unless the member is not ready. It is cancelled if the member stops.
func (m *Member) BeginClient(ctx context.Context) (_ context.Context, done func(), err error) {
	if err := m.Ready(); err != nil {
		return nil, nil, err
	}
	if ctx, done, err = m.clients.Begin(ctx); err != nil {
		return nil, nil, m.Ready()
	}
	return ctx, done, nil
}

func (m *Member) serveClient(ctx context.Context, request *pb.Request) (*pb.Reply, error) {
	at := wire.Timestamp(max(request.GetGet().GetAt(), request.GetScan().GetAt(), request.GetCommit().GetSnapshot(),
		request.GetHistory().GetThrough(), request.GetReveal(), request.GetSnapshot().GetSeen()))
	if err := m.admit(ctx, at); err != nil {
		return nil, err
	}
	switch body := request.GetBody().(type) {
	case *pb.Request_Snapshot:
		return wire.FromRevision(m.serveSnapshot(ctx, body.Snapshot))
	case *pb.Request_Reveal:
		return new(pb.Reply), m.spreader.spread(ctx, at)
	case *pb.Request_Get:
		return wire.FromItem(m.At(at).Get(ctx, body.Get.GetKey()))
	case *pb.Request_Scan:
		s, err := wire.ToSpan(body.Scan.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromPage(m.At(at).Scan(ctx, wire.ToQuery(body.Scan, s)))
	case *pb.Request_History:
		s, err := wire.ToSpan(body.History.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromHistory(m.At(at).History(ctx, s, wire.Timestamp(body.History.GetAfter())))
	case *pb.Request_Commit:
		return wire.FromRevision(m.serveCommit(ctx, body.Commit))
	case *pb.Request_Claim:
		r, err := wire.ToWork(body.Claim.GetWork())
		if err != nil {
			return nil, err
		}
		return new(pb.Reply), m.Claim(ctx, r, min(time.Duration(body.Claim.GetNanoseconds()), kv.MaxClaim))
	case *pb.Request_Outcome:
		id, err := wire.ToID(body.Outcome)
		if err = cmp.Or(err, m.checkMinted(id)); err != nil {
			return nil, err
		}
		return wire.FromDecision(m.Outcome(ctx, id))
	case *pb.Request_Split:
		return new(pb.Reply), m.Split(ctx, body.Split)
	case *pb.Request_Watch:
		s, err := wire.ToSpan(body.Watch.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromHistory(m.Watch(ctx, s, wire.Timestamp(body.Watch.GetAfter())))
	}
	return nil, errUnknownRequest
}

func (m *Member) serveSnapshot(ctx context.Context, request *pb.Snapshot) (hlc.Timestamp, error) {
	read := kv.Read{At: max(kv.Now, hlc.Timestamp(request.GetAt())), DeferReveal: request.GetPrivate(), Causal: request.GetCausal()}
	snapshot, err := m.Snapshot(ctx, read)
	if err != nil {
		return 0, err
	}
	return snapshot.Revision(), nil
}

func (m *Member) serveCommit(ctx context.Context, work *pb.Work) (hlc.Timestamp, error) {
	r, err := wire.ToWork(work)
	switch err = cmp.Or(err, m.checkMinted(r.ID)); {
	case err != nil:
		return 0, err
	case !strings.HasPrefix(r.ID.Coordinator, wire.ClientPrefix) || len(r.Writes) == 0:
		return 0, fmt.Errorf("%w: a commit needs a client's id, and a write", wire.ErrMalformed)
	case r.ID.Domain != m.Catalog.Domain():
		return 0, kv.ErrOtherDatabase
	}
	r.Internal = false
	revision, err := m.commit(ctx, r, m.Attempt)
	if unknown, ok := errors.AsType[*kernel.UnknownError](err); ok {
		// The client takes every error but an ErrRolledBack for an unknown outcome, and names its own id in that.
		// So only the cause is sent, or the message would say both twice.
		err = unknown.Cause
	}
	return revision, err
}

// checkMinted keeps out a decision that would never be old enough to forget.
func (m *Member) checkMinted(id kernel.ID) error {
	if wire.Timestamp(id.Minted).Sub(m.Clock().Physical()) > time.Hour {
		return fmt.Errorf("the transaction's id is %w", kv.ErrFuture)
	}
	return nil
}

func (m *Member) describeRoutes() *pb.Routes {
	view, _ := m.Membership()
	routes := &pb.Routes{Domain: m.Catalog.Domain(), Store: m.Instance, Nodes: view.Addresses()}
	for _, s := range m.LocalCells() {
		route := &pb.Route{Cell: s.Info.ID, Span: wire.FromSpan(s.Info.Span)}
		if _, err := s.Serving(); err == nil {
			route.Address = m.self.Address
		} else if address, doubt := m.routes.peek(s.Info.ID); doubt == nil {
			route.Address = address
		}
		routes.Cells = append(routes.Cells, route)
	}
	return routes
}
