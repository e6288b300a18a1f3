package router

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// A route that keeps failing is looked up at pauses that double from firstLookup to longestLookup.
	firstLookup   = 5 * time.Millisecond
	longestLookup = 320 * time.Millisecond
	// A route that has needed no lookup for this long starts from the first pause again.
	forgetFailures = 4 * longestLookup
	// For suspectSpan after a node has gone silent, its cells are looked up only every suspectLookup.
	// Their successors will announce themselves, and need the bucket more.
	suspectSpan, suspectLookup = 5 * time.Second, time.Second
	// lookupRate is for all routes together, in a second. With many cells out of service, more would keep their takeovers from the bucket.
	lookupRate    = 32
	lookupTimeout = 5 * time.Second
)

var errNoWriter, errDeposed = errors.New("no node holds its lease"), errors.New("its writer has been deposed")

// table is where this node believes the other cells' writers are. The leases are the truth, and a
// wrong belief costs only time, since a node refuses a request for a cell that it does not serve.
type table struct {
	config  Config
	lookups *rate.Limiter
	// version rises with each change of an address or a doubt, under the same hold of mu.
	version atomic.Uint64

	mu        sync.Mutex
	routes    map[uint64]*route    // by cell
	suspected map[string]time.Time // since when, by address
}

type route struct {
	address string
	// generation is that of the lease which the address comes from. It keeps old news from replacing new.
	generation uint64
	// doubt is why the address is not to be tried before the lease has been read again.
	doubt   error
	changed wait.Broadcast

	lookingUp  bool
	lastLookup time.Time
	backoff    wait.Backoff
}

// to is called with mu held. It takes any id, since a node may hear of a cell's writer before it has read the layout.
func (t *table) to(cell uint64) *route {
	if t.routes[cell] == nil {
		t.routes[cell] = &route{doubt: errNoWriter, backoff: wait.Backoff{First: firstLookup, Longest: longestLookup}}
	}
	return t.routes[cell]
}

// Learn takes a node's own word for what it serves.
func (t *table) Learn(address string, held []*pb.Hold) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, hold := range held {
		r := t.to(hold.GetCell())
		if hold.GetGeneration() >= r.generation && address != t.config.Self.Address {
			if r.address != address || r.doubt != nil {
				t.version.Add(1)
			}
			r.address = address
			r.generation = hold.GetGeneration()
			r.doubt = nil
			r.changed.Wake()
		}
	}
}

// Doubt notes that an address did not answer for a cell. It does nothing if the route leads elsewhere.
func (t *table) Doubt(cell uint64, address string, why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.to(cell)
	if r.address == address && r.doubt == nil {
		r.doubt = why
		t.version.Add(1)
	}
}

func (t *table) doubtAll(address string, why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.routes {
		if r.address == address {
			r.doubt = why
			t.version.Add(1)
		}
	}
}

// Suspect takes the address of a node that has gone silent.
func (t *table) Suspect(address string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.suspected, func(address string, _ time.Time) bool { return !t.isSuspect(address) })
	t.suspected[address] = time.Now()
}

// isSuspect is called with mu held.
func (t *table) isSuspect(address string) bool { return time.Since(t.suspected[address]) < suspectSpan }

// Address returns a cell's last known address, and why it is in doubt.
func (t *table) Address(cell uint64) (address string, doubt error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.to(cell)
	return r.address, r.doubt
}

// Version changes whenever Address may have another answer.
func (t *table) Version() uint64 { return t.version.Load() }

// find returns an address to try. For a route in doubt it may start a lookup, and returns a channel that is closed when there is news.
func (t *table) find(info catalog.Cell, mayLookUp bool) (address string, changed <-chan struct{}, doubt error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.to(info.ID)
	if r.doubt == nil {
		return r.address, nil, nil
	}
	if mayLookUp && !r.lookingUp {
		if time.Since(r.lastLookup) > forgetFailures {
			r.backoff.Reset()
		}
		r.lookingUp = true
		r.lastLookup = time.Now()
		pause := r.backoff.Next()
		if t.isSuspect(r.address) {
			pause = suspectLookup
		}
		t.config.Tasks.Go(func() { t.lookUp(info, r, pause) })
	}
	return "", r.changed.Next(), r.doubt
}

// stillInDoubt ends the lookup of a route that a node has told of meanwhile.
func (t *table) stillInDoubt(r *route) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.lookingUp = r.doubt != nil
	return r.lookingUp
}

// lookUp reads a cell's lease after a pause, and corrects the route by it.
func (t *table) lookUp(info catalog.Cell, r *route, pause time.Duration) {
	ctx := t.config.Tasks.Context()
	if err := wait.Sleep(ctx, pause); err != nil {
		return
	}
	if !t.stillInDoubt(r) {
		return
	}
	if err := t.lookups.Wait(ctx); err != nil || !t.stillInDoubt(r) {
		return
	}
	t.config.OnLookup()
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	stored, err := lease.Read(ctx, t.config.Bucket, info.LeaseKey())
	record := stored.Value
	address := record.Address
	ended := record.State == lease.Active && t.config.HasEnded(record.Tenure)
	if record.State == lease.Released || ended {
		// If the candidate cannot open the cell, it will say why.
		address = t.config.Candidate(info.ID).Address
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	defer r.changed.Wake()
	t.version.Add(1)
	r.lookingUp = false
	if err == nil {
		if record.Generation < r.generation {
			return // a node has told of a later lease meanwhile
		}
		if ended && t.isSuspect(record.Address) {
			return // its successor is on its way
		}
		r.address = address
		r.generation = record.Generation
	}
	switch {
	case r.address != "" && r.address != t.config.Self.Address:
		// With the bucket out of reach, the old address is still the best guess.
		r.doubt = nil
	case err != nil:
		r.doubt = err
	case record.State == lease.Active && !ended:
		r.doubt = fmt.Errorf("node %q has its lease, and is not serving it to others", record.Node)
	default:
		r.doubt = errNoWriter
	}
}
