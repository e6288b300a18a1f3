package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/inspect"
	"github.com/picketdb/picket/internal/keyspace"
	"github.com/picketdb/picket/internal/lease"
	"github.com/picketdb/picket/internal/script"
)

type statusReport struct {
	Database  string        `json:"database"`
	Retention string        `json:"retention"`
	Nodes     []nodeReport  `json:"nodes"`
	Cells     []cellReport  `json:"cells"`
	InDoubt   []doubtReport `json:"in_doubt"`
}

// A nodeReport has no Address for a process that embeds the database.
type nodeReport struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

func (n nodeReport) String() string {
	return fmt.Sprintf("%s (%s)", n.Name, cmp.Or(n.Address, "embedded"))
}

type cellReport struct {
	ID    uint64 `json:"id"`
	Start string `json:"start"`
	End   string `json:"end"`
	Epoch uint64 `json:"epoch"`
	// Lease is active, expired or released. Only an active one has a Writer.
	Lease        string  `json:"lease"`
	Writer       string  `json:"writer"`
	Holder       string  `json:"holder"`
	Generation   uint64  `json:"lease_generation"`
	LeaseSeconds float64 `json:"lease_seconds_left"`
}

type doubtReport struct {
	ID          string    `json:"id"`
	Cell        uint64    `json:"cell"`
	Coordinator string    `json:"coordinator"`
	Staged      time.Time `json:"staged"`
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show nodes, cells, leases and transactions in doubt",
		Args:  exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := inspect.ReadStatus(cmd.Context(), a.settings())
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a, newStatusReport(status))
			}
			return a.printStatus(newStatusReport(status))
		},
	}
}

func newStatusReport(status inspect.Status) statusReport {
	report := statusReport{Database: status.Database, Retention: time.Duration(status.Retention).String()}
	for _, n := range status.Nodes {
		report.addNode(nodeReport{n.Name, n.Address})
	}
	for _, c := range status.Cells {
		r := cellReport{
			ID: c.ID, Start: script.Quote(keyspace.User(c.Span.Start)), End: script.Quote(keyspace.User(c.Span.End)), Epoch: c.Epoch,
			Lease: string(c.Lease.State), Generation: c.Lease.Generation, LeaseSeconds: c.Remaining.Round(time.Second).Seconds(),
		}
		if c.Remaining > 0 {
			r.Writer, r.Holder = c.Lease.Node, c.Lease.Holder
			report.addNode(nodeReport{r.Writer, c.Lease.Address})
		} else if c.Lease.State == lease.Active {
			r.Lease = "expired"
		}
		report.Cells = append(report.Cells, r)
		for _, u := range c.InDoubt {
			report.InDoubt = append(report.InDoubt, doubtReport{u.ID.String(), c.ID, u.ID.Coordinator, u.At.Time()})
		}
	}
	return report
}

func (r *statusReport) addNode(n nodeReport) {
	if !slices.Contains(r.Nodes, n) {
		r.Nodes = append(r.Nodes, n)
	}
}

func (a *app) printStatus(r statusReport) error {
	var nodes []string
	for _, n := range r.Nodes {
		nodes = append(nodes, n.String())
	}
	a.printf("database   %s\nretention  %s\nnodes      %s\nin doubt   %d\n\n",
		r.Database, r.Retention, cmp.Or(strings.Join(nodes, ", "), "none"), len(r.InDoubt))
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CELL\tFROM\tBELOW\tEPOCH\tWRITER\tLEASE")
	for _, c := range r.Cells {
		if c.Writer != "" {
			c.Lease = fmt.Sprintf("%.0fs left", c.LeaseSeconds)
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%d\t%s\t%s\n", c.ID, cmp.Or(c.Start, "-"), cmp.Or(c.End, "-"), c.Epoch, cmp.Or(c.Writer, "-"), c.Lease)
	}
	if len(r.InDoubt) > 0 {
		fmt.Fprintln(table, "\nIN DOUBT\tCELL\tCOORDINATOR\tSTAGED")
	}
	for _, d := range r.InDoubt {
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", d.ID, d.Cell, d.Coordinator, d.Staged.Format(time.RFC3339))
	}
	return table.Flush()
}
