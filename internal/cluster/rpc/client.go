package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

var errPeersOnly = errors.New("only a node of this database may send that request")

// A Database is what a node does for its clients. Each call returns only what is safe to show.
type Database interface {
	kv.Backend
	// AwaitClock returns once the node's clock has reached a timestamp that a client has brought.
	AwaitClock(ctx context.Context, t hlc.Timestamp) error
	// At returns the database at a timestamp that the node's clock has reached.
	At(t hlc.Timestamp) coordinator.Snapshot
	// Attempt commits a request under the id that it has, on which other nodes may be working too.
	Attempt(ctx context.Context, r kv.Request) (hlc.Timestamp, error)
}

// A ClientServer answers dialled clients. It trusts nothing in a request: see FuzzClientRequests.
type ClientServer struct {
	Store     *node.Store
	Roster    *membership.Roster
	Admission *membership.Admission
	Gate      *gate.Gate
	Database  Database
	// Routes says where each cell's writer is.
	Routes func() []*pb.Route

	losers losers
}

// Serve always has a reply, which may hold a failure. It tells the client of no joined process, since those would not let it in.
func (c *ClientServer) Serve(ctx context.Context, request *pb.Request) *pb.Reply {
	reply := c.serve(ctx, request, c.permitFor(ctx, request))
	if routes := reply.GetRoutes(); routes != nil {
		servers := c.Roster.LastSeen().Servers().Addresses()
		isClosed := func(address string) bool { return !slices.Contains(servers, address) }
		routes.Nodes = slices.DeleteFunc(routes.Nodes, isClosed)
		for _, route := range routes.GetCells() {
			if isClosed(route.GetAddress()) {
				route.Address = ""
			}
		}
	}
	return reply
}

// ServePeer is Serve for a client that has shown a node's certificate, as the commands do. It needs no login.
func (c *ClientServer) ServePeer(ctx context.Context, request *pb.Request) *pb.Reply {
	return c.serve(ctx, request, nil)
}

// serve takes a nil permit for a peer.
func (c *ClientServer) serve(ctx context.Context, request *pb.Request, permitted permit) *pb.Reply {
	reply, err := c.admit(ctx, request, permitted)
	if err != nil {
		reply = wire.Failure(err)
	}
	reply.Clock = int64(c.Store.Clock().Physical())
	return reply
}

func (c *ClientServer) admit(ctx context.Context, request *pb.Request, permitted permit) (*pb.Reply, error) {
	switch store := request.GetStore(); {
	case request.GetPeer() != nil || request.GetReplicate() != nil || request.GetWitness() != nil:
		return nil, errPeersOnly
	case store != 0 && store != c.Store.Instance:
		return nil, fmt.Errorf("%w: %q serves another database", wire.ErrUnready, c.Store.Name)
	case request.GetRoutes() != nil:
		// A node that is not ready answers this too, so that the client finds one that is.
		return c.describeRoutes(ctx, permitted, store == 0)
	}
	ctx, done, err := c.Admission.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	reply, err := c.dispatchIf(ctx, request, permitted)
	if err != nil && ctx.Err() != nil && c.Admission.Stopping() {
		return nil, c.Admission.Ready()
	}
	return reply, err
}

// describeRoutes adds the lineage for a client that does not know the database yet.
func (c *ClientServer) describeRoutes(ctx context.Context, permitted permit, withLineage bool) (*pb.Reply, error) {
	rights, err := c.rightsForRoutes(ctx, permitted)
	if err != nil {
		return nil, err
	}
	members, _ := c.Roster.Current() // there are none while this node is out of the membership
	routes := &pb.Routes{Domain: c.Store.Catalog.Domain(), Store: c.Store.Instance, Nodes: members.Addresses(), Cells: routesFor(rights, c.Routes())}
	if withLineage {
		routes.Lineage, err = c.describeLineage(ctx)
	}
	return &pb.Reply{Routes: routes}, err
}

// describeLineage waits for the gaps to end, since a client keeps what it is told, and would refuse every watch.
func (c *ClientServer) describeLineage(ctx context.Context) ([]byte, error) {
	if c.Store.Lineage().InGap() {
		c.Admission.AwaitStart(ctx)
	}
	lineage := c.Store.Lineage()
	if lineage.InGap() {
		return nil, c.Admission.Ready()
	}
	return json.Marshal(lineage)
}

func (c *ClientServer) dispatchIf(ctx context.Context, request *pb.Request, permitted permit) (*pb.Reply, error) {
	switch {
	case request.GetLogin() != nil:
		return c.serveLogin(ctx, request.GetLogin())
	case permitted == nil:
		return c.dispatch(ctx, request)
	}
	// The refusal of a commit is no verdict, since an earlier copy may have been let in. The client asks for the outcome.
	rights, err := permitted(ctx)
	if err != nil {
		return nil, err
	}
	narrowClaim(request.GetClaim().GetWork(), rights)
	reply, err := c.dispatch(ctx, request)
	if err != nil || len(reply.GetItems()) == 0 {
		return reply, err
	}
	// A watch may have waited through a revocation: see TestTrapAWatchOutlivesItsPermission.
	_, err = permitted(ctx)
	return reply, err
}

func (c *ClientServer) dispatch(ctx context.Context, request *pb.Request) (*pb.Reply, error) {
	// A request has one body, so at most one of these is set.
	at := wire.Timestamp(max(
		request.GetGet().GetAt(),
		request.GetScan().GetAt(),
		request.GetCommit().GetSnapshot(),
		request.GetHistory().GetThrough(),
		request.GetReveal(),
		request.GetSnapshot().GetSeen(),
	))
	if err := c.Database.AwaitClock(ctx, at); err != nil {
		return nil, err
	}
	switch body := request.GetBody().(type) {
	case *pb.Request_Snapshot:
		return wire.FromRevision(c.serveSnapshot(ctx, body.Snapshot))
	case *pb.Request_Reveal:
		return new(pb.Reply), c.Database.Reveal(ctx, at)
	case *pb.Request_Get:
		if body.Get.GetSpeculative() {
			return wire.FromSpeculative(c.Database.At(at).GetSpeculative(ctx, body.Get.GetKey()))
		}
		return wire.FromItem(c.Database.At(at).Get(ctx, body.Get.GetKey()))
	case *pb.Request_CheckSource:
		return wire.FromDurable(c.Database.At(at).CheckSource(ctx, wire.ToSource(body.CheckSource.GetSource()), body.CheckSource.GetWait()))
	case *pb.Request_Scan:
		s, err := wire.ToSpan(body.Scan.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromPage(c.Database.At(at).Scan(ctx, wire.ToQuery(body.Scan, s)))
	case *pb.Request_History:
		s, err := wire.ToSpan(body.History.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromHistory(c.Database.At(at).History(ctx, s, wire.Timestamp(body.History.GetAfter())))
	case *pb.Request_Commit:
		return wire.FromRevision(c.serveCommit(ctx, body.Commit))
	case *pb.Request_Claim:
		r, err := wire.ToWork(body.Claim.GetWork())
		if err != nil {
			return nil, err
		}
		return new(pb.Reply), c.Database.Claim(ctx, r, min(time.Duration(body.Claim.GetNanoseconds()), kv.MaxClaim))
	case *pb.Request_Outcome:
		id, err := wire.ToID(body.Outcome)
		if err := cmp.Or(err, c.checkMinted(id)); err != nil {
			return nil, err
		}
		return wire.FromDecision(c.Database.Outcome(ctx, id))
	case *pb.Request_Split:
		return new(pb.Reply), c.Database.Split(ctx, body.Split)
	case *pb.Request_Watch:
		s, err := wire.ToSpan(body.Watch.GetSpan())
		if err != nil {
			return nil, err
		}
		return wire.FromHistory(c.Database.Watch(ctx, s, wire.Timestamp(body.Watch.GetAfter())))
	}
	return nil, errUnknownRequest
}

func (c *ClientServer) serveSnapshot(ctx context.Context, request *pb.Snapshot) (hlc.Timestamp, error) {
	read := kv.Read{At: max(kv.Now, hlc.Timestamp(request.GetAt())), DeferReveal: request.GetPrivate(), Causal: request.GetCausal()}
	snapshot, err := c.Database.Snapshot(ctx, read)
	if err != nil {
		return 0, err
	}
	return snapshot.Revision(), nil
}

func (c *ClientServer) serveCommit(ctx context.Context, work *pb.Work) (hlc.Timestamp, error) {
	r, err := wire.ToWork(work)
	err = cmp.Or(err, c.checkMinted(r.ID))
	switch {
	case err != nil:
		return 0, err
	case !strings.HasPrefix(r.ID.Coordinator, wire.ClientPrefix) || !r.HasWrites():
		return 0, fmt.Errorf("%w: a commit needs a client's id, and a write", wire.ErrMalformed)
	case r.ID.Domain != c.Store.Catalog.Domain():
		return 0, kv.ErrOtherDatabase
	}
	r.Internal = false
	revision, err := c.Database.Attempt(ctx, r)
	if err == nil && r.ChangesAccounts() {
		// An import has brought users. It has committed, whoever hears of it.
		if err := c.Gate.Announce(ctx); err != nil {
			c.Store.Logger.Warn("some nodes may go by the old users and roles for a heartbeat", "error", err)
		}
	}
	if unknown, ok := errors.AsType[*kernel.UnknownError](err); ok {
		// The client takes every error but an ErrRolledBack for an unknown outcome, and names its own id in that.
		// So only the cause is sent, or the message would say both twice.
		err = unknown.Cause
	}
	if errors.Is(err, kernel.ErrLogSilent) {
		// The client asks the home itself. If that says no, a failover was in the way, and it can try again.
		err = fmt.Errorf("%w: %w", kv.ErrStopped, err)
	}
	return revision, err
}

// checkMinted keeps out a decision that would never be old enough to forget.
func (c *ClientServer) checkMinted(id kernel.ID) error {
	if wire.Timestamp(id.Minted).Sub(c.Store.Clock().Physical()) > time.Hour {
		return fmt.Errorf("the transaction's id is %w", kv.ErrFuture)
	}
	return nil
}
