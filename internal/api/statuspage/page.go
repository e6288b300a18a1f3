package statuspage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/placement"
)

const (
	shownEvents = 10
	// A cell with no user's key still has some of Picket's own records, which stay below bareBytes.
	bareBytes = 4 << 10
)

// A page is what the template shows.
type page struct {
	Self, Database, Retention, Time string
	Verdict                         verdict
	Problems                        []problem
	// TryAt is where to send a first write. It is empty once the database is in use.
	TryAt string
	// Cost is empty for a store that charges nothing.
	Cost    string
	Cells   []cellCard
	Nodes   []nodeCard
	Plots   []plot
	Events  []eventRow
	InDoubt []doubtRow
}

// A cellState is also a class in the style sheet.
type cellState string

const (
	served cellState = "served"
	moving cellState = "moving"
	out    cellState = "out"
)

type cellCard struct {
	ID, Epoch   uint64
	From, Below border
	State       cellState
	// Node is the writer, or for a cell that is not served, the node that has its lease.
	Node, Size, View string
}

// A nodeState completes the sentence "The node is".
type nodeState string

const (
	ready   nodeState = "ready"
	unready nodeState = "not ready"
	silent  nodeState = "not answering"
	down    nodeState = "down"
)

type nodeCard struct {
	placement.Node
	State nodeState
	// The rest is empty for a node that has not answered.
	Cells, Lease, Clock, Cost string
}

type eventRow struct {
	at               time.Time
	Time, Node, Text string
}

type doubtRow struct {
	cluster.Doubt
	Age time.Duration
}

func (f facts) page() page {
	outages := f.outages()
	p := page{
		Self: f.self, Database: f.settings.Database, Retention: time.Duration(f.settings.Retention).String(), Time: clockTime(f.now),
		Verdict: f.verdict(outages), Problems: f.problems(outages), Cells: f.cellCards(outages), Nodes: f.nodes(), Plots: plots(f.reports, f.now),
	}
	var total float64
	for _, r := range f.reports {
		total += monthlyCost(r.Seconds, f.now)
		for _, e := range r.Events {
			p.Events = append(p.Events, eventRow{e.At, clockTime(e.At), f.name(r.Address), e.Text})
		}
		for _, d := range r.InDoubt {
			p.InDoubt = append(p.InDoubt, doubtRow{d, f.now.Sub(d.Staged).Round(time.Second)})
		}
	}
	slices.SortStableFunc(p.Events, func(a, b eventRow) int { return b.at.Compare(a.at) })
	p.Events = p.Events[:min(len(p.Events), shownEvents)]
	if f.billed {
		p.Cost = dollars(total)
	}
	if servers := f.members.Servers(); len(servers) > 0 && p.Verdict.Tone == good && f.unused() {
		p.TryAt = servers[0].Address
	}
	return p
}

// unused reports whether the cells hold next to nothing, and the nodes remember no more commits than they make themselves.
// Each writer of the first cell makes one, as it takes over the leases of etcd's clients.
func (f facts) unused() bool {
	var commits, own uint64
	for _, r := range f.reports {
		for _, s := range r.Seconds {
			commits += uint64(s.Commits)
		}
		for id, held := range r.Held {
			if held.Bytes >= bareBytes {
				return false
			}
			if id == f.cells[0].ID {
				own = held.Epoch
			}
		}
	}
	return commits <= own
}

func (f facts) cellCards(outages []outage) (cards []cellCard) {
	var starts [][]byte
	for _, c := range f.cells {
		starts = append(starts, keyspace.User(c.Span.Start))
	}
	borders := append(showBorders(starts), border{})
	for i, c := range f.cells {
		card := cellCard{ID: c.ID, From: borders[i], Below: borders[i+1], State: moving}
		if r := f.writer(c.ID); r != nil {
			held := r.Held[c.ID]
			card.State, card.Node, card.Epoch = served, f.name(r.Address), held.Epoch
			card.Size, card.View = humanize.IBytes(uint64(held.Bytes)), showView(held)
		} else if g := f.gaps[c.ID]; f.leaseLeft(g) > 0 {
			card.Node = g.stored.Lease.Node
		}
		if slices.ContainsFunc(outages, func(o outage) bool { return slices.Contains(o.cells, c.ID) }) {
			card.State = out
		}
		cards = append(cards, card)
	}
	return cards
}

func showView(held cluster.HeldCell) string {
	v := held.View
	if v == nil {
		return ""
	}
	return fmt.Sprintf("view %s: %d of %s; lag\u00a0%.1f\u00a0s", v.ID, v.WriteQuorum, strings.Join(replica.Names(v.Members), ", "), held.Lag.Seconds())
}

// nodes returns the members and the lost nodes, in the order of their names.
func (f facts) nodes() (cards []nodeCard) {
	for _, n := range f.members {
		cards = append(cards, f.memberCard(n))
	}
	for _, n := range f.lost() {
		cards = append(cards, nodeCard{Node: n.Node, State: down})
	}
	slices.SortFunc(cards, func(a, b nodeCard) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address)) })
	return cards
}

func (f facts) memberCard(n placement.Node) nodeCard {
	r := f.report(n.Address)
	if r == nil {
		return nodeCard{Node: n, State: silent}
	}
	card := nodeCard{Node: n, State: ready, Cells: english.Plural(len(r.Held), "cell", ""), Clock: fmt.Sprintf("%+.1f\u00a0ms", r.Ahead.Seconds()*1000)}
	if r.Unready != "" {
		card.State = unready
	}
	if r.LeaseLeft > 0 {
		card.Lease = seconds(r.LeaseLeft)
	}
	if f.billed {
		card.Cost = dollars(monthlyCost(r.Seconds, f.now))
	}
	return card
}

func clockTime(t time.Time) string { return t.UTC().Format(time.TimeOnly) }
