package statuspage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/tools/inspect"
	"github.com/picketdb/picket/internal/tools/script"
)

const (
	// What S3 Standard charges for a request, in dollars.
	writePrice, readPrice = 0.005 / 1000, 0.0004 / 1000
	month                 = 30 * 24 * time.Hour

	shownEvents = 10
	keyLength   = 40
)

// facts are all that a page is made from.
type facts struct {
	self      string
	settings  catalog.Settings
	members   placement.Membership
	reports   []cluster.Report
	cells     []inspect.CellStatus
	read, now time.Time // read is when the cells were
	trouble   error
}

// A page is what the template shows.
type page struct {
	Self, Database, Retention, Time string
	Trouble                         error
	Unserved                        int
	Cost                            string
	Cells                           []cellRow
	Nodes                           []nodeRow
	Plots                           []plot
	Events                          []eventRow
	InDoubt                         []doubtRow
}

type cellRow struct {
	ID, Epoch         uint64
	From, Below       string
	Size, View        string
	Left, Duration    int // of the lease, in seconds
	holder            string
	served, hasHolder bool
	members           []wal.Member
}

type nodeRow struct {
	Name, Address, State, Clock, Cost string
	Well                              bool
	// Roles has one for each cell: writer, silent (it has the lease, and is not serving), backup, or nothing.
	Roles []role
}

type role struct {
	Kind string
	Cell cellRow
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
	p := page{
		Self: f.self, Database: f.settings.Database, Retention: time.Duration(f.settings.Retention).String(),
		Time: clockTime(f.now), Trouble: f.trouble, Plots: plots(f.reports, f.now),
	}
	nodes := slices.Clone(f.members)
	for _, c := range f.cells {
		row := f.cell(c)
		p.Cells = append(p.Cells, row)
		if !row.served {
			p.Unserved++
		}
		if row.hasHolder && !slices.ContainsFunc(nodes, func(n placement.Node) bool { return n.Address == row.holder }) {
			nodes = append(nodes, placement.Node{Name: c.Lease.Node, Address: row.holder})
		}
	}
	slices.SortFunc(nodes, func(a, b placement.Node) int { return strings.Compare(a.String(), b.String()) })
	var total float64
	for _, n := range nodes {
		row, r := f.node(n, p.Cells), f.report(n.Address)
		p.Nodes = append(p.Nodes, row)
		if r == nil {
			continue
		}
		total += monthlyCost(r.Seconds, f.now)
		for _, e := range r.Events {
			p.Events = append(p.Events, eventRow{e.At, clockTime(e.At), n.Name, e.Text})
		}
		for _, d := range r.InDoubt {
			p.InDoubt = append(p.InDoubt, doubtRow{d, f.now.Sub(d.Staged).Round(time.Second)})
		}
	}
	slices.SortFunc(p.Events, func(a, b eventRow) int { return b.at.Compare(a.at) })
	p.Events, p.Cost = p.Events[:min(len(p.Events), shownEvents)], dollars(total)
	return p
}

func (f facts) report(address string) *cluster.Report {
	if i := slices.IndexFunc(f.reports, func(r cluster.Report) bool { return r.Address == address }); i >= 0 {
		return &f.reports[i]
	}
	return nil
}

func (f facts) cell(c inspect.CellStatus) cellRow {
	duration := time.Duration(c.Lease.Duration)
	if tenure, ok := lease.ParseName(c.Lease.Tenure); ok {
		duration = tenure.Duration
	}
	left := min(duration, c.Remaining-f.now.Sub(f.read))
	row := cellRow{
		ID: c.ID, Epoch: c.Epoch, From: showKey(c.Span.Start), Below: showKey(c.Span.End), View: "the bucket acknowledges",
		Left: int(left.Round(time.Second).Seconds()), Duration: int(duration.Seconds()), holder: c.Lease.Address, hasHolder: left > 0,
	}
	var held cluster.HeldCell
	if r := f.report(row.holder); r != nil && row.hasHolder {
		held, row.served = r.Held[c.ID]
		if row.served {
			row.Size = humanize.IBytes(uint64(held.Bytes))
		}
	}
	if v := c.View; v != nil {
		row.members, row.View = v.Members, fmt.Sprintf("view %s: %d of %s", v.ID, v.WriteQuorum, strings.Join(replica.Names(v.Members), ", "))
		if row.served {
			row.View += fmt.Sprintf("; lag\u00a0%.1f\u00a0s", held.Lag.Seconds())
		}
	}
	return row
}

func (f facts) node(n placement.Node, cells []cellRow) nodeRow {
	row := nodeRow{Name: n.Name, Address: n.Address, State: "not answering"}
	if r := f.report(n.Address); r != nil {
		row.State, row.Well = cmp.Or(r.Unready, "ready"), r.Unready == ""
		row.Clock, row.Cost = fmt.Sprintf("%+.1f ms", r.Ahead.Seconds()*1000), dollars(monthlyCost(r.Seconds, f.now))
	}
	for _, c := range cells {
		kind := ""
		switch holds := c.hasHolder && c.holder == n.Address; {
		case holds && c.served:
			kind = "writer"
		case holds:
			kind = "silent"
		case slices.ContainsFunc(c.members, func(m wal.Member) bool { return m.Address == n.Address }):
			kind = "backup"
		}
		row.Roles = append(row.Roles, role{kind, c})
	}
	return row
}

// monthlyCost is that of the requests in the journal, were they to go on at the same rate.
func monthlyCost(seconds []journal.Second, now time.Time) (cost float64) {
	if len(seconds) == 0 {
		return 0
	}
	from := max(seconds[0].Unix, now.Unix()-journal.Seconds+1)
	for _, s := range seconds {
		if s.Unix >= from {
			cost += float64(s.Writes)*writePrice + float64(s.Reads)*readPrice
		}
	}
	return cost * month.Seconds() / float64(max(1, now.Unix()-from+1))
}

func dollars(amount float64) string { return "$" + humanize.Comma(int64(amount+0.5)) }

func clockTime(t time.Time) string { return t.UTC().Format(time.TimeOnly) }

func showKey(stored []byte) string {
	if text := []rune(script.Quote(keyspace.User(stored))); len(text) > keyLength {
		return string(text[:keyLength]) + "…"
	}
	return script.Quote(keyspace.User(stored))
}
