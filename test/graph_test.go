package test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	gonum "gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/path"
	"gonum.org/v1/gonum/graph/simple"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
)

// packages is the dependencies in Debian's index, as a file and as gonum has them.
type packages struct {
	*simple.DirectedGraph
	file  string
	names []string
	ids   map[string]int64
}

func (p *packages) node(name string) gonum.Node {
	if _, ok := p.ids[name]; !ok {
		p.ids[name], p.names = int64(len(p.names)), append(p.names, name)
	}
	return simple.Node(p.ids[name])
}

func readPackages(t *testing.T) *packages {
	index, err := exec.Command(program(t, "apt-cache"), "dumpavail").Output()
	require.NoError(t, err)
	p := &packages{DirectedGraph: simple.NewDirectedGraph(), file: filepath.Join(t.TempDir(), "depends.csv"), ids: map[string]int64{}}
	list, name, dependency := bytes.NewBufferString("source,target,type\n"), "", regexp.MustCompile(`(?:^|[,|] )([^ ,:]+)`)
	for line := range strings.Lines(string(index)) {
		switch field, value, _ := strings.Cut(strings.TrimRight(line, "\n"), ": "); field {
		case "Package":
			name = value
		case "Depends", "Pre-Depends":
			for _, match := range dependency.FindAllStringSubmatch(value, -1) {
				if match[1] != name {
					fmt.Fprintf(list, "%s,%s,%s\n", name, match[1], field)
					p.SetEdge(simple.Edge{F: p.node(name), T: p.node(match[1])})
				}
			}
		}
	}
	// A machine may have no index at all, or only that of some vendor's few packages.
	if len(p.names) <= 10_000 {
		skip(t, "Debian's index is missing: run apt-get update")
	}
	require.NoError(t, os.WriteFile(p.file, list.Bytes(), 0o600))
	return p
}

func (p *packages) sorted(nodes gonum.Nodes) (names []string) {
	for nodes.Next() {
		names = append(names, p.names[nodes.Node().ID()])
	}
	slices.Sort(names)
	return names
}

func (p *packages) compare(t *testing.T, tx *picket.Tx) {
	g, random := graph.New(graph.DefaultPrefix), rand.New(rand.NewPCG(1, 0))
	for i := 0; i < len(p.names); i += 25 {
		for d, want := range map[graph.Direction]gonum.Nodes{graph.Out: p.From(int64(i)), graph.In: p.To(int64(i))} {
			got, err := g.Neighbors(tx, p.names[i], d)
			require.NoError(t, err)
			require.Equal(t, p.sorted(want), got, p.names[i])
		}
	}
	longest := 0
	for range 60 {
		from := random.IntN(len(p.names))
		shortest, targets := path.DijkstraFrom(simple.Node(from), p), []string{p.names[random.IntN(len(p.names))]}
		for r, err := range g.Expand(tx, p.names[from], math.MaxInt, graph.Out) {
			require.NoError(t, err)
			require.InDelta(t, shortest.WeightTo(p.ids[r.Vertex]), r.Hops, 0)
			targets = append(targets, r.Vertex)
		}
		for _, to := range []string{targets[0], targets[len(targets)/2], targets[len(targets)-1]} {
			want, _ := shortest.To(p.ids[to])
			got, err := g.Path(tx, p.names[from], to, graph.Out)
			require.True(t, err == nil || errors.Is(err, graph.ErrNoPath), err)
			require.Len(t, got, len(want), "from %s to %s", p.names[from], to)
			longest = max(longest, len(got))
		}
	}
	require.Greater(t, longest, 5)
}

func (c cli) view(fn func(*picket.Tx)) {
	db, err := picket.Open(c.tb.Context(), c.store, picket.ReadOnly(), picket.WithCacheDir(c.cache))
	require.NoError(c.tb, err)
	require.NoError(c.tb, db.View(c.tb.Context(), func(tx *picket.Tx) error { fn(tx); return nil }))
	require.NoError(c.tb, db.Close())
}

func TestDebiansDependenciesAgreeWithGonumAndInCypher(t *testing.T) {
	p, c := readPackages(t), newCLI(t, t.TempDir())
	c.run("init", "--split-at", "graph/lib,graph/m")
	c.run("graph", "import", p.file)
	c.view(func(tx *picket.Tx) {
		p.compare(t, tx)
		p.compareCypher(t, tx)
	})
	require.Equal(t, p.sorted(p.From(p.ids["bash"])), strings.Fields(c.run("graph", "neighbors", "bash")))
}

func writeRandomEdges(tb testing.TB, edges int) string {
	var list bytes.Buffer
	for random := rand.New(rand.NewPCG(1, 0)); edges > 0; edges-- {
		fmt.Fprintf(&list, "%d\t%d\n", random.IntN(200_000), random.IntN(200_000))
	}
	file := filepath.Join(tb.TempDir(), "edges.tsv")
	require.NoError(tb, os.WriteFile(file, list.Bytes(), 0o600))
	return file
}

// killAtSlot runs a command until the store has that many more log objects, the temporary ones included.
func (c cli) killAtSlot(slots int, args ...string) {
	count := func() int {
		found, err := filepath.Glob(filepath.Join(c.store, "cell", "*", "log", "*", "*"))
		require.NoError(c.tb, err)
		return len(found)
	}
	cmd, goal := c.command(args...), count()+slots
	background(c.tb, cmd)
	require.Eventually(c.tb, func() bool { return count() >= goal }, time.Minute, time.Millisecond)
	kill(cmd)
	require.False(c.tb, cmd.ProcessState.Exited(), "it was done before it was killed")
}

func TestAKilledImportLeavesNoEdgeWithoutItsReverse(t *testing.T) {
	file, edges := writeRandomEdges(t, 200_000), 0
	// Each of three cells opens its log, and then a commit is two stages, a decision and two confirms.
	for slots := 4; slots < 10; slots++ {
		c, unmatched := newCLI(t, t.TempDir()), map[[2]string]int{}
		c.run("init", "--split-at", "graph/14,graph/18")
		c.killAtSlot(slots+3, "graph", "import", file)
		for line := range strings.Lines(c.run("scan")) {
			if parts := strings.Split(strings.TrimSpace(line), "/"); parts[2] == "out" {
				unmatched[[2]string{parts[1], parts[4]}]++
				edges++
			} else {
				unmatched[[2]string{parts[4], parts[1]}]--
			}
		}
		for edge, n := range unmatched {
			require.Zero(t, n, edge)
		}
	}
	require.Positive(t, edges)
}

func BenchmarkImportAMillionEdges(b *testing.B) {
	const edges = 1_000_000
	file := writeRandomEdges(b, edges)
	for b.Loop() {
		newCLI(b, b.TempDir()).run("graph", "import", file)
	}
	b.ReportMetric(edges*float64(b.N)/b.Elapsed().Seconds(), "edges/s")
}

// names returns the first column of a statement's rows.
func names(tb testing.TB, tx *picket.Tx, text string, parameters map[string]any) (names []string) {
	result, err := graph.New(graph.DefaultPrefix).Query(tb.Context(), tx, text, parameters)
	require.NoError(tb, err)
	for row, err := range result.Rows() {
		require.NoError(tb, err)
		names = append(names, row[0].(string))
	}
	return names
}

func (p *packages) compareCypher(t *testing.T, tx *picket.Tx) {
	g, random, longest := graph.New(graph.DefaultPrefix), rand.New(rand.NewPCG(2, 0)), 0
	for _, name := range append([]string{"libc6", "bash"}, p.names[:20]...) {
		want, err := g.Neighbors(tx, name, graph.In, "Depends")
		require.NoError(t, err)
		require.Equal(t, want, names(t, tx, "MATCH (p)-[:Depends]->({name: $name}) RETURN p.name ORDER BY p.name", map[string]any{"name": name}))
	}
	for range 30 {
		from := p.names[random.IntN(len(p.names))]
		var needed []string
		for r, err := range g.Expand(tx, from, math.MaxInt, graph.Out) {
			require.NoError(t, err)
			needed = append(needed, r.Vertex)
		}
		got := names(t, tx, "MATCH (p {name: $name})-[*]->(d) WHERE d <> p RETURN DISTINCT d.name", map[string]any{"name": from})
		require.Equal(t, slices.Sorted(slices.Values(needed)), slices.Sorted(slices.Values(got)), from)
		for _, to := range append(needed[max(0, len(needed)-2):], p.names[random.IntN(len(p.names))]) {
			want, err := g.Path(tx, from, to, graph.Out)
			require.True(t, err == nil || errors.Is(err, graph.ErrNoPath), err)
			path := names(t, tx, "MATCH p = shortestPath(({name: $from})-[*0..]->({name: $to})) UNWIND nodes(p) AS n RETURN n.name", map[string]any{"from": from, "to": to})
			require.Len(t, path, len(want), "from %s to %s", from, to)
			for i := 1; i < len(path); i++ {
				require.True(t, p.HasEdgeFromTo(p.ids[path[i-1]], p.ids[path[i]]), path)
			}
			longest = max(longest, len(path))
		}
	}
	require.Greater(t, longest, 5)
}
