package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// A route that keeps failing is looked up at pauses that double from firstLookup to lastLookup.
	firstLookup, lastLookup = 5 * time.Millisecond, 320 * time.Millisecond
	// failoverMargin is what a request waits for a cell, beyond a lease and a view's life.
	failoverMargin = 10 * time.Second
)

// routes is where this member believes the other cells' writers are. The leases are the truth.
type routes struct {
	m *Member

	mu    sync.Mutex
	cells map[uint64]*route
}

type route struct {
	address    string
	generation uint64
	// doubt is why the address is not to be tried before the lease has been read again.
	doubt   error
	doubted time.Time
	pause   time.Duration
	looking bool
	changed wait.Broadcast
}

var errNoWriter = errors.New("no node holds its lease")

func newRoutes(m *Member) *routes { return &routes{m: m, cells: map[uint64]*route{}} }

// to is called with mu held. A node may hear of a cell's writer before it has read the layout.
func (r *routes) to(cell uint64) *route {
	if r.cells[cell] == nil {
		r.cells[cell] = &route{doubt: errNoWriter}
	}
	return r.cells[cell]
}

// learn takes a node's own word for what it holds.
func (r *routes) learn(address string, held []*pb.Hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, hold := range held {
		if rt := r.to(hold.GetCell()); hold.GetGeneration() >= rt.generation && address != r.m.self.Address {
			rt.address, rt.generation, rt.doubt = address, hold.GetGeneration(), nil
			rt.changed.Wake()
		}
	}
}

// doubt notes that an address did not answer for a cell.
func (r *routes) doubt(cell uint64, address string, why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rt := r.to(cell); rt.address == address && rt.doubt == nil {
		rt.doubt = why
	}
}

// peek returns a cell's last known address, and why it is in doubt.
func (r *routes) peek(cell uint64) (address string, doubt error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.to(cell).address, r.to(cell).doubt
}

// find is peek that starts a lookup for a route in doubt.
func (r *routes) find(info catalog.Cell) (address string, changed <-chan struct{}, doubt error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rt := r.to(info.ID)
	if rt.doubt == nil {
		return rt.address, nil, nil
	}
	if !rt.looking {
		if rt.pause = min(2*rt.pause, lastLookup); time.Since(rt.doubted) > 4*lastLookup {
			rt.pause = firstLookup
		}
		rt.looking, rt.doubted = true, time.Now()
		pause := rt.pause
		r.m.tasks.Go(func() { r.lookUp(info, rt, pause) })
	}
	return "", rt.changed.Next(), rt.doubt
}

func (r *routes) lookUp(info catalog.Cell, rt *route, pause time.Duration) {
	if wait.Sleep(r.m.reach, pause) != nil {
		return
	}
	r.m.Metrics.refreshes.Inc()
	ctx, cancel := context.WithTimeout(r.m.reach, r.m.self.Interval)
	defer cancel()
	stored, err := lease.Read(ctx, r.m.Bucket, info.LeaseKey())
	address := stored.Value.Address
	if stored.Value.State == lease.Released {
		// If the candidate cannot open the cell, it will say why.
		view, _ := r.m.Membership()
		address = view.Candidate(info.ID).Address
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	defer rt.changed.Wake()
	rt.looking = false
	switch {
	case err == nil && stored.Value.Generation < rt.generation:
		return // a node has told of a later one meanwhile
	case err == nil:
		rt.address, rt.generation = address, stored.Value.Generation
	}
	switch {
	case rt.address != "" && rt.address != r.m.self.Address:
		rt.doubt = nil
	case err != nil:
		rt.doubt = err
	case stored.Value.State == lease.Active:
		rt.doubt = fmt.Errorf("node %q has its lease, and is not serving it to others", stored.Value.Node)
	default:
		rt.doubt = errNoWriter
	}
}

// Patience implements coordinator.Router. It outlasts a failover.
func (m *Member) Patience() time.Duration {
	return max(m.Lease, placement.LiveIntervals*m.self.Interval) + failoverMargin
}

// Reach implements coordinator.Router.
func (m *Member) Reach(ctx context.Context, info catalog.Cell) (coordinator.Cell, error) {
	var timeout <-chan time.Time
	s := m.LocalCell(info.ID)
	if s == nil {
		return nil, kv.ErrRerouted
	}
	for {
		seated := s.Changed.Next()
		writer, err := s.Serving()
		if err == nil {
			return writer, nil
		} else if errors.Is(err, kv.ErrRerouted) || codec.IsUnreadable(err) {
			return nil, err
		}
		address, routed, doubt := m.routes.find(info)
		if doubt == nil {
			return remote{m, info.ID, address}, nil
		}
		if timeout == nil {
			timeout = time.After(m.Patience())
		}
		// The causes are told and not wrapped: they are another request's, and no verdict on this one.
		select {
		case <-seated:
		case <-routed:
		case <-m.reach.Done():
			return nil, errStopping
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while cell %d was out of service: %s", context.Cause(ctx), info.ID, explain(err, doubt))
		case <-timeout:
			return nil, fmt.Errorf("cell %d is out of service: %s", info.ID, explain(err, doubt))
		}
	}
}

// explain prefers this node's own failure to open a cell.
func explain(own, doubt error) string {
	if errors.Is(own, kv.ErrNotCellWriter) {
		return doubt.Error()
	}
	return own.Error()
}
