package statuspage

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

// facts are all that a page is made from.
type facts struct {
	self     string
	settings catalog.Settings
	// billed is set if the store charges for requests.
	billed  bool
	members placement.Membership
	reports []cluster.Report
	cells   catalog.Cells
	survey
	// hasEnded reports whether the tenure with that key is known to be over.
	hasEnded func(tenure string) bool
	now      time.Time
}

// report returns nil for a node that has not answered.
func (f facts) report(address string) *cluster.Report {
	if i := slices.IndexFunc(f.reports, func(r cluster.Report) bool { return r.Address == address }); i >= 0 {
		return &f.reports[i]
	}
	return nil
}

// name returns that of the member at an address, or the address if that has left since it answered.
func (f facts) name(address string) string {
	if i := slices.IndexFunc(f.members, func(n placement.Node) bool { return n.Address == address }); i >= 0 {
		return f.members[i].Name
	}
	return address
}

// writer returns the report of the node that serves a cell, or nil.
func (f facts) writer(cell uint64) *cluster.Report {
	for i, r := range f.reports {
		if _, held := r.Held[cell]; held {
			return &f.reports[i]
		}
	}
	return nil
}

func (f facts) unserved() catalog.Cells {
	return slices.DeleteFunc(slices.Clone(f.cells), func(c catalog.Cell) bool { return f.writer(c.ID) != nil })
}

// silent returns the members that have not answered.
func (f facts) silent() placement.Membership {
	return slices.DeleteFunc(slices.Clone(f.members), func(n placement.Node) bool { return f.report(n.Address) != nil })
}

// A lostNode has left the membership without stopping cleanly.
type lostNode struct {
	placement.Node
	heard time.Time
}

// lost returns the nodes that were lost within the journals' memory, and whose names have not been back, in the order of those.
// A joined process has a new name at each run, so it would never be back, and is left out.
func (f facts) lost() (nodes []lostNode) {
	latest := map[string]listedTenure{}
	for _, t := range f.tenures {
		if t.Address != "" && !lease.IsJoined(t.Node) && t.ID > latest[t.Node].ID {
			latest[t.Node] = t
		}
	}
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		t, contact := latest[name], f.lastContact(name)
		// One that is not over belongs to a node that is starting, or has stopped cleanly since the listing.
		over := t.ranOut || f.hasEnded(t.Key())
		back := contact.Tenure > t.ID || slices.ContainsFunc(f.members, func(n placement.Node) bool { return n.Name == name })
		heard := t.written
		if contact.Tenure == t.ID {
			heard = contact.At
		}
		if over && !back && f.now.Sub(heard) < journal.Memory {
			nodes = append(nodes, lostNode{placement.NodeOf(t.Name), heard})
		}
	}
	return nodes
}

// lastContact is the latest that any node which answers has had with a name.
func (f facts) lastContact(name string) (last journal.Contact) {
	for _, r := range f.reports {
		c := r.Heard[name]
		if order := strings.Compare(c.Tenure, last.Tenure); order > 0 || order == 0 && c.At.After(last.At) {
			last = c
		}
	}
	return last
}

// leaseLeft returns how long the lease of a cell that is not served keeps others from it, unless its holder renews it.
func (f facts) leaseLeft(g gap) time.Duration {
	if g.read.IsZero() || f.hasEnded(g.stored.Lease.Tenure) {
		return 0
	}
	return max(0, g.stored.Remaining-f.now.Sub(g.read))
}
