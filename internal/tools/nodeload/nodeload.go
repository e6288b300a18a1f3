// Package nodeload writes the nodes of a file into a graph. It goes through Cypher, so that indexes and constraints hold.
package nodeload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/tools/edgelist"
)

// mergeNodes takes a SET item for the labels, which cannot be parameters. It returns the clashes.
const mergeNodes = `UNWIND $rows AS row
MERGE (n {name: row.name})
WITH row, n, labels(n) AS had
SET n += row.properties%s
WITH row, had WHERE had <> [] AND $labels <> [] AND none(label IN had WHERE label IN $labels)
RETURN row.line AS line, row.name AS name, had`

// A Writer merges nodes into one graph, by their names.
type Writer struct {
	Prefix string
	// Space is set if the file says that its ids differ only among its own kind of node. A Clash is then an error.
	Space string
}

// A Clash is a row whose node had labels already, and none of the row's. So person 1 and movie 1 may have become one node.
type Clash struct{ Line, Name, Had value.Value }

func (c Clash) String() string {
	return fmt.Sprintf("on line %s, %.40s had %.80s", value.Format(c.Line), value.Format(c.Name), value.Format(c.Had))
}

// Write adds each node's labels and properties to the node of its name, which it creates if there is none.
func (w Writer) Write(ctx context.Context, tx *picket.Tx, nodes []edgelist.Node) ([]Clash, error) {
	var clashes []Clash
	for _, g := range groupByLabels(joinRepeats(nodes)) {
		found, err := w.writeGroup(ctx, tx, g)
		if err != nil {
			return nil, err
		}
		clashes = append(clashes, found...)
	}
	if w.Space != "" && len(clashes) > 0 {
		return nil, fmt.Errorf("the file keeps the ids of %.40q apart, and the graph has a node of another kind with such an id (%s), so two nodes would become one: "+
			"put a prefix on each kind's ids, or if they are the same nodes, take (%.40[1]s) out of the header", w.Space, clashes[0])
	}
	return clashes, nil
}

func (w Writer) writeGroup(ctx context.Context, tx *picket.Tx, g *group) ([]Clash, error) {
	statement, err := cypher.Prepare(fmt.Sprintf(mergeNodes, g.setLabels))
	if err != nil {
		return nil, err
	}
	result, err := statement.Run(ctx, tx, cypher.Options{Prefix: w.Prefix, Parameters: value.Map{"rows": g.rows, "labels": g.labels}})
	if err != nil {
		return nil, err
	}
	var clashes []Clash
	for row, err := range result.Rows {
		if err != nil {
			return nil, err
		}
		clashes = append(clashes, Clash{Line: row[0], Name: row[1], Had: row[2]})
	}
	return clashes, nil
}

// joinRepeats makes one node of those with the same name. Otherwise grouping them could put a later row before an earlier one.
func joinRepeats(nodes []edgelist.Node) []edgelist.Node {
	joined, places := make([]edgelist.Node, 0, len(nodes)), make(map[string]int, len(nodes))
	for _, n := range nodes {
		i, seen := places[n.Name]
		if !seen {
			places[n.Name] = len(joined)
			joined = append(joined, n)
			continue
		}
		first := &joined[i]
		first.Labels = slices.Compact(slices.Sorted(slices.Values(slices.Concat(first.Labels, n.Labels))))
		first.Properties = maps.Clone(first.Properties)
		maps.Copy(first.Properties, n.Properties)
	}
	return joined
}

// A group is the nodes that have the same labels, and so can be written by one statement.
type group struct {
	setLabels    string
	labels, rows value.List
}

func groupByLabels(nodes []edgelist.Node) []*group {
	var groups []*group
	byLabels := map[string]*group{}
	for _, n := range nodes {
		// No label has a zero byte.
		key := strings.Join(n.Labels, "\x00")
		if byLabels[key] == nil {
			byLabels[key] = newGroup(n.Labels)
			groups = append(groups, byLabels[key])
		}
		g := byLabels[key]
		g.rows = append(g.rows, value.Map{"line": value.Int(n.Line), "name": value.String(n.Name), "properties": n.Properties})
	}
	return groups
}

func newGroup(labels []string) *group {
	g := &group{labels: value.List{}}
	for _, label := range labels {
		g.setLabels += ", n:" + syntax.QuoteName(label)
		g.labels = append(g.labels, value.String(label))
	}
	return g
}
