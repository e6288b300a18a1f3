// Package router takes a request to the writer of its cell, in this process or in another.
package router

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cluster/rpc"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// failoverMargin is what a request waits for a cell, beyond the time in which a dead node's lease runs out.
const failoverMargin = 10 * time.Second

// Config is what a Router depends on.
type Config struct {
	Self placement.Node
	// Failover is how long a dead node's cells may have no writer, if no witness can depose it.
	Failover time.Duration
	Bucket   bucket.Client
	Layout   *host.Layout
	Link     *rpc.Link
	// Tasks runs the lookups, which belong to no one request.
	Tasks *wait.Scope
	// Candidate returns the node that should hold a cell, or the zero Node.
	Candidate func(cell uint64) placement.Node
	// HasEnded reports whether the tenure with that key is known to be over.
	HasEnded func(tenure string) bool
	// OnLookup is called each time that a lease is read.
	OnLookup func()
}

// A Router is the coordinator.Router of a cluster's node.
type Router struct {
	*table
	layout *host.Layout
	link   *rpc.Link
	search host.Search
}

// New returns a router that knows no address yet.
func New(config Config) *Router {
	r := &Router{table: &table{config: config, routes: map[uint64]*route{}, suspected: map[string]time.Time{}, lookups: rate.NewLimiter(lookupRate, lookupRate)}, layout: config.Layout, link: config.Link}
	r.search = host.Search{
		Patience: config.Failover + failoverMargin,
		Stopping: config.Tasks.Context().Done(),
		Look:     r.look,
	}
	return r
}

// Cells implements coordinator.Router.
func (r *Router) Cells() catalog.Cells { return r.layout.Cells() }

// Patience implements coordinator.Router. It outlasts a failover.
func (r *Router) Patience() time.Duration { return r.search.Patience }

// Reach implements coordinator.Router. It returns a *cell.Cell or a Remote.
func (r *Router) Reach(ctx context.Context, info catalog.Cell) (coordinator.Cell, error) {
	return r.layout.AwaitWriter(ctx, info, r.search)
}

// Lose takes the address of a node that has been deposed. The calls that
// wait for it go to its successors: see TestCallsToAPausedNodeEndWhenItIsDeposed.
func (r *Router) Lose(address string) {
	r.Suspect(address)
	r.doubtAll(address, errDeposed)
	r.link.Network.HangUp(address)
}

// look follows the route to a cell that this node does not serve.
func (r *Router) look(info catalog.Cell, own error) host.Lead {
	if address, doubt := r.Address(info.ID); doubt == nil {
		return host.Lead{Writer: Remote{router: r, cell: info.ID, address: address}}
	}
	// A cell that this node is about to try for needs no lookup. The try shows who has it.
	trying := own == kv.ErrNotCellWriter && r.config.Candidate(info.ID) == r.config.Self //nolint:errorlint // any other has a holder
	address, routed, doubt := r.find(info, !trying)
	if doubt != nil {
		return host.Lead{Err: explain(own, doubt), News: routed}
	}
	return host.Lead{Writer: Remote{router: r, cell: info.ID, address: address}}
}

// explain says why a cell is out of service, and prefers this node's own failure to open it.
// It keeps only the text: the cause is another request's, and must not be taken for a verdict on this one.
func explain(own, doubt error) error {
	if errors.Is(own, kv.ErrNotCellWriter) {
		return errors.New(doubt.Error())
	}
	return errors.New(own.Error())
}

// Describe tells a client where to send each cell's requests. A cell whose route is in doubt has no address.
func (r *Router) Describe() []*pb.Route {
	var routes []*pb.Route
	for _, local := range r.layout.LocalCells() {
		route := &pb.Route{Cell: local.Info.ID, Span: wire.FromSpan(local.Info.Span)}
		if _, err := local.Serving(); err == nil {
			route.Address = r.config.Self.Address
		} else if address, doubt := r.Address(local.Info.ID); doubt == nil {
			route.Address = address
		}
		routes = append(routes, route)
	}
	return routes
}
