package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/kv/partition"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// Routes are asked for again after routesLife, or after routesGap once a node has failed.
	routesLife, routesGap = 5 * time.Second, 250 * time.Millisecond
	// A node that has failed is the last to be tried, for a time that doubles while it keeps failing.
	firstShun, longestShun = 2 * time.Second, time.Minute
	// While every node fails, others are looked for this often.
	searchGap = time.Second
)

// A directory is what a client knows of the cluster. Any of it may be out of date.
type directory struct {
	endpoints []string
	lineage   kv.Lineage // set before Dial returns

	mu      sync.Mutex
	domain  uint32
	store   uint64
	layout  partition.Cells
	writers []string // by cell
	// order is the addresses to try: writers first, since a snapshot comes from one.
	order    []string
	shunned  map[string]shun
	asked    time.Time
	searched time.Time
	troubled bool
	// members are the nodes that the last answer had, and former those that have been in one before.
	members, former []string
	// inquired is when the others were last asked about a node, by its address.
	inquired map[string]time.Time
	// heard is the cluster's time at heardAt.
	heard   hlc.Timestamp
	heardAt time.Time
}

// A shun is the time for which a node that has failed is tried last.
type shun struct {
	since   time.Time
	length  time.Duration
	backoff wait.Backoff
}

func newDirectory(endpoints []string) *directory {
	return &directory{endpoints: endpoints, order: endpoints, shunned: map[string]shun{}, inquired: map[string]time.Time{}, asked: time.Now()}
}

func (d *directory) learn(from string, reply *pb.Reply) error {
	var (
		layout  partition.Cells
		writers []string
	)
	routes := reply.GetRoutes()
	for _, route := range routes.GetCells() {
		s, _ := wire.ToSpan(route.GetSpan()) // Valid judges it
		layout = append(layout, partition.Cell{ID: route.GetCell(), Span: s})
		writers = append(writers, route.GetAddress())
	}
	if !layout.Valid() {
		return errors.Join(errors.New("a node's routes do not cover the keys"), wire.Err(reply))
	}
	// The node that has just answered is known to be alive.
	var order []string
	if slices.Contains(writers, from) {
		order = append(order, from)
	}
	for _, address := range slices.Concat(writers, d.endpoints, routes.GetNodes()) {
		if address != "" && !slices.Contains(order, address) {
			order = append(order, address)
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.layout == nil {
		if err := json.Unmarshal(routes.GetLineage(), &d.lineage); err != nil {
			return fmt.Errorf("a node's routes have no lineage: %w", err)
		}
	}
	// A node that is not ready knows of no others.
	if d.layout == nil || len(routes.GetNodes()) > 0 {
		d.domain = routes.GetDomain()
		d.store = routes.GetStore()
		d.layout = layout
		d.writers = writers
		d.order = order
		d.setMembers(routes.GetNodes())
	}
	return nil
}

// setMembers is called with mu held.
func (d *directory) setMembers(members []string) {
	d.former = slices.DeleteFunc(slices.Concat(d.members, d.former), func(address string) bool { return slices.Contains(members, address) })
	d.former = d.former[:min(len(d.former), hlc.Residues)]
	d.members = members
}

// hasLeft reports whether a node has been a member, and is no longer. An endpoint may be another name for one that is.
func (d *directory) hasLeft(address string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Contains(d.former, address) && !slices.Contains(d.writers, address)
}

// inquiryDue reports that the caller should ask the other nodes about one.
func (d *directory) inquiryDue(address string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.inquired, func(_ string, last time.Time) bool { return time.Since(last) >= slowCall/2 })
	if _, recent := d.inquired[address]; recent {
		return false
	}
	d.inquired[address] = time.Now()
	return true
}

func (d *directory) cells() partition.Cells {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.layout
}

func (d *directory) instance() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.store
}

// database returns its domain, and about what its clock reads. The client's own wall clock may be anything.
func (d *directory) database() (domain uint32, now hlc.Timestamp) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.domain, d.heard.Add(time.Since(d.heardAt))
}

// searchDue reports that the caller should look for nodes elsewhere.
func (d *directory) searchDue() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.searched) < searchGap {
		return false
	}
	d.searched = time.Now()
	return true
}

// add has addresses tried too, until the routes are next learned.
func (d *directory) add(addresses []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, address := range addresses {
		if !slices.Contains(d.order, address) {
			d.order = append(slices.Clip(d.order), address)
		}
	}
}

// stale reports that the caller should refresh the routes.
func (d *directory) stale() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if age := time.Since(d.asked); age < routesGap || age < routesLife && !d.troubled {
		return false
	}
	d.asked = time.Now()
	d.troubled = false
	return true
}

// pick returns the best address that has not been tried, or "".
func (d *directory) pick(key []byte, tried map[string]bool) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	good := func(address string) bool {
		s := d.shunned[address]
		return address != "" && !tried[address] && time.Since(s.since) >= s.length
	}
	if key != nil && good(d.writers[d.layout.Index(key)]) {
		return d.writers[d.layout.Index(key)]
	}
	if i := slices.IndexFunc(d.order, good); i >= 0 {
		return d.order[i]
	}
	// Of those that have failed, the one that did so longest ago is the likeliest to be back.
	best := ""
	for _, address := range d.order {
		if !tried[address] && (best == "" || d.shunned[address].since.Before(d.shunned[best].since)) {
			best = address
		}
	}
	return best
}

func (d *directory) answered(reply *pb.Reply) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.heard, d.heardAt = wire.Timestamp(reply.GetClock()), time.Now()
}

func (d *directory) failed(address string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.troubled = true
	s := d.shunned[address]
	switch age := time.Since(s.since); {
	case age > s.length+longestShun:
		// It has been well for long enough to start afresh.
		s.backoff = wait.Backoff{First: firstShun, Longest: longestShun}
		s.length = s.backoff.Next()
	case age >= s.length:
		s.length = s.backoff.Next()
	default:
		// Calls that were in flight together fail together, and count as one failure.
	}
	s.since = time.Now()
	d.shunned[address] = s
}
