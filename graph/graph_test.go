package graph_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/testing/rig"
)

// The names look like each other's keys, and like each other escaped.
var (
	vertices = []string{"a", "a/", "a/out", "a%2F", "a/out//b", "ab", "b", "é", "\xff", "\x00", "y", "z"}
	types    = []string{"", "t", "t/", "u"}
	g        = graph.New("g/")
)

type ends struct{ from, to, kind string }

// A model is a graph as a plain map.
type model map[ends]map[string]string

func (m model) edges(v string, d graph.Direction, types []string) (edges []graph.Edge) {
	for e, properties := range m {
		if (d != graph.In && e.from == v || d != graph.Out && e.to == v) && (len(types) == 0 || slices.Contains(types, e.kind)) {
			edges = append(edges, graph.Edge{From: e.from, To: e.to, Type: e.kind, Properties: properties})
		}
	}
	return edges
}

func (m model) neighbors(v string, d graph.Direction, types []string) []string {
	names := map[string]bool{}
	for _, e := range m.edges(v, d, types) {
		names[map[bool]string{true: e.To, false: e.From}[e.From == v]] = true
	}
	return slices.Sorted(maps.Keys(names))
}

func (m model) distances(v string, d graph.Direction, types []string) map[string]int {
	hops := map[string]int{v: 0}
	for queue := []string{v}; len(queue) > 0; queue = queue[1:] {
		for _, w := range m.neighbors(queue[0], d, types) {
			if _, seen := hops[w]; !seen {
				hops[w], queue = hops[queue[0]]+1, append(queue, w)
			}
		}
	}
	return hops
}

func (m model) change(random *rand.Rand, tx *picket.Tx) error {
	e := graph.Edge{From: pick(random, vertices), To: pick(random, vertices), Type: pick(random, types)}
	switch n := random.IntN(20); {
	case n == 0:
		maps.DeleteFunc(m, func(old ends, _ map[string]string) bool { return old.from == e.From || old.to == e.From })
		return g.DeleteVertex(tx, e.From)
	case n < 8:
		delete(m, ends{e.From, e.To, e.Type})
		return g.Delete(tx, e)
	case n < 14:
		e.Properties = map[string]string{"n": fmt.Sprint("<", n)}
	}
	m[ends{e.From, e.To, e.Type}] = e.Properties
	return g.Put(tx, e)
}

func pick[T string | graph.Direction](random *rand.Rand, from []T) T {
	return from[random.IntN(len(from))]
}

func (m model) checkEdges(t *testing.T, tx *picket.Tx, v string, d graph.Direction, types []string) {
	var edges []graph.Edge
	for e, err := range g.Edges(tx, v, d, types...) {
		require.NoError(t, err)
		same, err := g.Get(tx, graph.Edge{From: e.From, To: e.To, Type: e.Type})
		require.NoError(t, err)
		require.Equal(t, e, same)
		edges = append(edges, e)
	}
	require.ElementsMatch(t, m.edges(v, d, types), edges)
	degree, err := g.Degree(tx, v, d, types...)
	require.NoError(t, err)
	require.Len(t, edges, degree)
	names, err := g.Neighbors(tx, v, d, types...)
	require.NoError(t, err)
	require.Equal(t, m.neighbors(v, d, types), names)
}

func (m model) checkSearches(t *testing.T, tx *picket.Tx, v string, d graph.Direction, types []string) {
	distances, reached := m.distances(v, d, types), map[string]int{v: 0}
	for _, w := range vertices {
		path, err := g.Path(tx, v, w, d, types...)
		if hops, ok := distances[w]; !ok {
			require.ErrorIs(t, err, graph.ErrNoPath)
		} else {
			require.Len(t, path, hops+1)
			require.Equal(t, []string{v, w}, []string{path[0], path[hops]})
		}
		for i := 1; i < len(path); i++ {
			require.Contains(t, m.neighbors(path[i-1], d, types), path[i])
		}
	}
	for r, err := range g.Expand(tx, v, 2, d, types...) {
		require.NoError(t, err)
		require.NotContains(t, reached, r.Vertex)
		reached[r.Vertex] = r.Hops
	}
	maps.DeleteFunc(distances, func(_ string, hops int) bool { return hops > 2 })
	require.Equal(t, distances, reached)
}

func TestAGraphAgreesWithAMap(t *testing.T) {
	rig.Run(t, []string{"g/ab", "g/y"}, func(w *rig.World) {
		t, db, m, random := w.T, w.Process("writer").DB(), model{}, rand.New(rand.NewPCG(1, 0))
		for range 300 {
			require.NoError(t, db.Update(w.Ctx, func(tx *picket.Tx) error { return m.change(random, tx) }))
			require.Len(t, must(rig.Read(w.Ctx, db)), 2*len(m))
			require.NoError(t, db.View(w.Ctx, func(tx *picket.Tx) error {
				v, d, only := pick(random, vertices), pick(random, []graph.Direction{graph.Out, graph.In, graph.Both}), []string{}
				for range random.IntN(4) {
					only = append(only, pick(random, types))
				}
				m.checkEdges(t, tx, v, d, only)
				m.checkSearches(t, tx, v, d, only)
				return nil
			}))
		}
	})
}

func TestAnEdgeThatIsAddedWhileItsVertexIsDeletedConflicts(t *testing.T) {
	rig.Run(t, []string{"g/m"}, func(w *rig.World) {
		db := w.Process("writer").DB()
		put := func(e graph.Edge) error { return db.Update(w.Ctx, func(tx *picket.Tx) error { return g.Put(tx, e) }) }
		require.NoError(w.T, put(graph.Edge{From: "a", To: "z"}))
		tx := must(db.Begin(w.Ctx))
		require.NoError(w.T, g.DeleteVertex(tx, "z"))
		require.NoError(w.T, put(graph.Edge{From: "b", To: "z"}))
		require.ErrorIs(w.T, tx.Commit(), picket.ErrConflict)
	})
}

func TestWhatIsNoEdgeIsRefused(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		db := w.Process("writer").DB()
		for message, e := range map[string]graph.Edge{
			"needs a name": {From: "a"},
			"not UTF-8":    {From: "a", To: "b", Properties: map[string]string{"p": "\xff"}},
			"too large":    {From: "a", To: strings.Repeat("b", picket.MaxKeySize)},
		} {
			require.ErrorContains(w.T, db.Update(w.Ctx, func(tx *picket.Tx) error { return g.Put(tx, e) }), message)
		}
		require.Empty(w.T, w.Read())

		require.NoError(w.T, rig.Put(w.Ctx, db, rig.Data{"g/a/out/stray": "", "g/b/out//c": "stray"}))
		require.NoError(w.T, db.View(w.Ctx, func(tx *picket.Tx) error {
			_, badKey := g.Degree(tx, "a", graph.Out)
			_, badValue := g.Path(tx, "b", "c", graph.Out)
			_, badDirection := g.Neighbors(tx, "a", 3)
			require.Regexp(w.T, "is not an edge\n.*is not an edge's properties.*\n3 is not a direction", errors.Join(badKey, badValue, badDirection).Error())
			return nil
		}))
	})
}
