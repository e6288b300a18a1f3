package statuspage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/storage/wal"
)

// handoverTime is how long a cell may have no writer, with nothing known to be wrong, before it counts as out of service.
const handoverTime = 5 * time.Second

// A cause is why cells are out of service, and what to do. It names no cell and no time, so that cells can share it.
type cause struct {
	why, advice string
}

// An outage is the cells that are out of service for one cause.
type outage struct {
	cause
	cells []uint64
	// wait is how long the lease lasts that keeps them out, if one does.
	wait time.Duration
}

// outages leaves out the cells that are only changing hands.
func (f facts) outages() (all []outage) {
	for _, c := range f.unserved() {
		found, wait := f.cause(c.ID)
		if found == (cause{}) {
			continue
		}
		i := slices.IndexFunc(all, func(o outage) bool { return o.cause == found })
		if i < 0 {
			i = len(all)
			all = append(all, outage{cause: found})
		}
		all[i].cells = append(all[i].cells, c.ID)
		all[i].wait = max(all[i].wait, wait)
	}
	return all
}

// cause returns the zero cause for a cell that is only changing hands.
func (f facts) cause(cell uint64) (_ cause, wait time.Duration) {
	g := f.gaps[cell]
	left := f.leaseLeft(g)
	overdue := f.now.Sub(g.since) > handoverTime
	reporter, fault := f.fault(cell)
	switch {
	case f.trouble != nil:
		return cause{"No node can take a cell without the store.", "See to the store first."}, 0
	case g.abandoned && left > 0 && f.report(g.stored.Lease.Address) == nil:
		return f.heldCause(g), left
	case f.waitsForAbsentReplicas(cell):
		return f.replicasCause(g), 0
	case fault != "":
		return cause{fmt.Sprintf("%s says: %s.", reporter, fault), "It keeps trying, and its log has more."}, 0
	case !slices.ContainsFunc(f.reports, func(r cluster.Report) bool { return r.Unready == "" }):
		return cause{"No node that answers is ready.", "Each says why below."}, 0
	case overdue && len(f.silent()) > 0, g.read.IsZero() && f.anyAbandoned():
		return cause{"No node that answers is the writer.", "Start the nodes that do not answer, or check the network to them."}, 0
	case overdue:
		return cause{"No node has finished taking over.", "A node that has many cells to open needs time. If this lasts, read the nodes' logs."}, 0
	}
	return cause{}, 0
}

// anyAbandoned reports whether some cell waits for a silent node's lease. Those that have yet to be read then probably do too.
func (f facts) anyAbandoned() bool {
	for _, g := range f.gaps {
		if g.abandoned && f.leaseLeft(g) > 0 {
			return true
		}
	}
	return false
}

// heldCause is for a cell whose lease is with a process that has not answered.
func (f facts) heldCause(g gap) cause {
	holder := g.stored.Lease.Node
	if g.stored.Lease.Address == "" {
		return cause{holder + " has the lease, and is a program that serves no other.", "Stop that program, or have it join the cluster."}
	}
	found := cause{why: holder + " has the lease, and does not answer."}
	found.advice = "Start " + holder + " again on its cache directory. Otherwise another node takes over when the lease ends."
	if view := g.stored.View; view != nil && len(view.Members)-len(f.absent(view)) < view.RecoveryQuorum() {
		found.advice = "Start " + holder + " again on its cache directory. Waiting is not enough: too few replicas answer for another node to take over."
	}
	return found
}

// waitsForAbsentReplicas is false if the replicas' nodes all answer, as when a disk was emptied. Only the fault can then say what is missing.
func (f facts) waitsForAbsentReplicas(cell uint64) bool {
	waits := slices.ContainsFunc(f.reports, func(r cluster.Report) bool { return slices.Contains(r.Waiting, cell) })
	g := f.gaps[cell]
	return waits && (g.read.IsZero() || len(f.absent(g.stored.View)) > 0)
}

func (f facts) replicasCause(g gap) cause {
	names := cmp.Or(english.WordSeries(f.absent(g.stored.View), "and"), "the missing nodes")
	return cause{
		"Too few replicas answer to be sure of the last commits.",
		"Start " + names + " again on the same disks, and nothing is lost. If those are gone for good, see picket accept-loss --help.",
	}
}

// absent returns the names, in order, of a view's members that have not answered. The view may be nil.
func (f facts) absent(view *wal.View) (names []string) {
	if view == nil {
		return nil
	}
	for _, m := range view.Members {
		answers := func(n placement.Node) bool { return n.Name == m.Node && f.report(n.Address) != nil }
		if !slices.ContainsFunc(f.members, answers) {
			names = append(names, m.Node)
		}
	}
	slices.Sort(names)
	return names
}

// fault returns a node that says why it cannot serve a cell, and what it says.
func (f facts) fault(cell uint64) (node, reason string) {
	for _, r := range f.reports {
		for _, reason := range slices.Sorted(maps.Keys(r.Faults)) {
			if slices.Contains(r.Faults[reason], cell) {
				return f.name(r.Address), reason
			}
		}
	}
	return "", ""
}
