package graph_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/testing/rig"
)

// A propertyModel is a property graph as two plain lists. What it has made has a property k, by which its ID is learned.
type propertyModel struct {
	t             *testing.T
	random        *rand.Rand
	nodes         []*graph.Node
	relationships []*modelRelationship
	// orphaned are the edges whose keys were deleted behind the package's back.
	orphaned map[ends]bool
	made     int64
}

type modelRelationship struct {
	id, typ    string
	start, end *graph.Node
	properties map[string]any
}

var (
	nodeNames         = []any{"a", "a", "b", "b", "b\x00", "b-", "b/", "%@", "z", "", int64(7), nil}
	vertexNames       = []string{"a", "b", "b\x00", "b-", "b/", "%@", "z"}
	relationshipTypes = []string{"t", "t/"}
)

func oneOf[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func nameOf(n *graph.Node) string {
	name, _ := n.Properties["name"].(string)
	return name
}

func (r *modelRelationship) edge() ends { return ends{nameOf(r.start), nameOf(r.end), r.typ} }

// A draft is a statement of several changes, so that they meet before any is settled.
type draft struct {
	text       strings.Builder
	parameters map[string]any
}

func (d *draft) parameter(v any) string {
	name := fmt.Sprint("p", len(d.parameters))
	d.parameters[name] = v
	return "$" + name
}

// is returns the condition that a variable is the node or relationship with this ID, or else with these properties' k.
func (d *draft) is(variable, id string, properties map[string]any) string {
	if id == "" {
		return variable + ".k = " + d.parameter(properties["k"])
	}
	return "elementId(" + variable + ") = " + d.parameter(id)
}

func (d *draft) match(variable string, n *graph.Node) string {
	return fmt.Sprintf("MATCH (%s) WHERE %s ", variable, d.is(variable, n.ID, n.Properties))
}

func set(properties map[string]any, key string, v any) {
	properties[key] = v
	if v == nil {
		delete(properties, key)
	}
}

func (m *propertyModel) newProperties() map[string]any {
	m.made++
	return map[string]any{"k": m.made}
}

func (m *propertyModel) remove(doomed func(*graph.Node) bool) {
	m.relationships = slices.DeleteFunc(m.relationships, func(r *modelRelationship) bool { return doomed(r.start) || doomed(r.end) })
	m.nodes = slices.DeleteFunc(m.nodes, doomed)
}

// changeByCypher makes one change in the model, and returns the clauses that make it in the graph.
func (m *propertyModel) changeByCypher(d *draft) string {
	choice, name := m.random.IntN(20), oneOf(m.random, nodeNames)
	if choice < 4 || len(m.nodes) == 0 {
		n := &graph.Node{Labels: []string{"L"}, Properties: m.newProperties()}
		set(n.Properties, "name", name)
		m.nodes = append(m.nodes, n)
		return "CREATE (:L " + d.parameter(maps.Clone(n.Properties)) + ")"
	}
	a, b := oneOf(m.random, m.nodes), oneOf(m.random, m.nodes)
	both := d.match("a", a) + d.match("b", b)
	switch {
	case choice < 11:
		r := &modelRelationship{typ: oneOf(m.random, relationshipTypes), start: a, end: b, properties: m.newProperties()}
		m.relationships = append(m.relationships, r)
		return fmt.Sprintf("%s CREATE (a)-[:`%s` %s]->(b)", both, r.typ, d.parameter(maps.Clone(r.properties)))
	case choice < 13:
		old := a.Properties["name"]
		set(a.Properties, "name", name)
		set(b.Properties, "name", old)
		return fmt.Sprintf("%s SET a.name = %s, b.name = %s", both, d.parameter(name), d.parameter(old))
	case choice < 14:
		a.Labels, a.Properties["v"] = []string{"L"}, int64(m.random.IntN(3))
		return fmt.Sprintf("%s SET a:L, a.v = %d", both, a.Properties["v"])
	case choice < 16 || len(m.relationships) == 0:
		m.remove(func(n *graph.Node) bool { return n == a || n == b })
		return both + "DETACH DELETE a, b"
	}
	r := oneOf(m.random, m.relationships)
	match := fmt.Sprintf("%s MATCH (a)<-[r]-() WHERE %s ", d.match("a", r.end), d.is("r", r.id, r.properties))
	if choice < 18 {
		r.properties["w"] = m.random.Float64()
		return match + "SET r.w = " + d.parameter(r.properties["w"])
	}
	m.relationships = slices.DeleteFunc(m.relationships, func(other *modelRelationship) bool { return other == r })
	return match + "DELETE r"
}

func (m *propertyModel) runCypher(tx *picket.Tx) {
	d := &draft{parameters: map[string]any{}}
	for range 1 + m.random.IntN(4) {
		d.text.WriteString(m.changeByCypher(d) + "\nWITH count(*) AS done\n")
	}
	query(m.t, tx, d.text.String()+"RETURN done", d.parameters)
	for _, row := range query(m.t, tx, "MATCH (n) WHERE n.k > 0 RETURN n.k, elementId(n) UNION MATCH ()-[n]->() RETURN n.k, elementId(n)", nil) {
		for _, n := range m.nodes {
			if n.ID == "" && n.Properties["k"] == row[0] {
				n.ID = row[1].(string)
			}
		}
		for _, r := range m.relationships {
			if r.id == "" && r.properties["k"] == row[0] {
				r.id = row[1].(string)
			}
		}
	}
}

// oldest returns the relationship that an edge shows, or nil.
func (m *propertyModel) oldest(e ends) (oldest *modelRelationship) {
	for _, r := range m.relationships {
		if r.edge() == e && (oldest == nil || r.id < oldest.id) {
			oldest = r
		}
	}
	return oldest
}

func (m *propertyModel) changeAnEdge(tx *picket.Tx) {
	e := ends{oneOf(m.random, vertexNames), oneOf(m.random, vertexNames), oneOf(m.random, relationshipTypes)}
	if len(m.relationships) > 0 && m.random.IntN(2) == 0 {
		e = oneOf(m.random, m.relationships).edge()
	}
	edge := graph.Edge{From: e.from, To: e.to, Type: e.kind}
	switch choice := m.random.IntN(10); {
	case e.from == "" || e.to == "":
		return
	case choice < 6 && !m.orphaned[e]:
		m.put(tx, e)
		return
	case choice == 9:
		require.NoError(m.t, g.DeleteVertex(tx, e.from))
		m.remove(func(n *graph.Node) bool { return nameOf(n) == e.from })
	case choice == 8 && m.oldest(e) != nil && m.oldest(e).properties["k"] != nil:
		escape := strings.NewReplacer("%", "%25", "/", "%2F").Replace
		require.NoError(m.t, tx.Delete(fmt.Appendf(nil, "g/%s/out/%s/%s", escape(e.from), escape(e.kind), escape(e.to))))
		require.NoError(m.t, tx.Delete(fmt.Appendf(nil, "g/%s/in/%s/%s", escape(e.to), escape(e.kind), escape(e.from))))
		m.orphaned[e] = true
	default:
		require.NoError(m.t, g.Delete(tx, edge))
		delete(m.orphaned, e)
	}
	m.relationships = slices.DeleteFunc(m.relationships, func(r *modelRelationship) bool { return r.edge() == e && nameOf(r.start) != "" })
	// A vertex that has nothing but its name may go with its last edge.
	m.remove(func(n *graph.Node) bool {
		bare := n.Labels == nil && !slices.ContainsFunc(m.relationships, func(r *modelRelationship) bool { return r.start == n || r.end == n })
		return bare && len(query(m.t, tx, "MATCH (n) WHERE elementId(n) = $id RETURN n", map[string]any{"id": n.ID})) == 0
	})
}

// put reads an edge, changes one property, and writes it back. The others keep their types.
func (m *propertyModel) put(tx *picket.Tx, e ends) {
	edge := graph.Edge{From: e.from, To: e.to, Type: e.kind, Properties: map[string]string{}}
	r := m.oldest(e)
	if r != nil {
		maps.Copy(edge.Properties, must(g.Get(tx, edge)).Properties)
	}
	edge.Properties["p"] = fmt.Sprint(m.random.IntN(100))
	require.NoError(m.t, g.Put(tx, edge))
	if r == nil {
		text := fmt.Sprintf("MATCH (a {name: $from})-[r:`%s`]->(b {name: $to}) RETURN a, elementId(r), b", e.kind)
		rows := query(m.t, tx, text, map[string]any{"from": e.from, "to": e.to})
		require.Len(m.t, rows, 1)
		r = &modelRelationship{rows[0][1].(string), e.kind, m.learn(rows[0][0].(graph.Node)), m.learn(rows[0][2].(graph.Node)), map[string]any{}}
		m.relationships = append(m.relationships, r)
	}
	r.properties["p"] = edge.Properties["p"]
}

// learn returns the model's node, which an edge makes only if none has the name.
func (m *propertyModel) learn(found graph.Node) *graph.Node {
	if i := slices.IndexFunc(m.nodes, func(n *graph.Node) bool { return n.ID == found.ID }); i >= 0 {
		return m.nodes[i]
	}
	require.False(m.t, slices.ContainsFunc(m.nodes, func(n *graph.Node) bool { return nameOf(n) == nameOf(&found) }))
	m.nodes = append(m.nodes, &graph.Node{ID: found.ID, Properties: map[string]any{"name": nameOf(&found)}})
	return m.nodes[len(m.nodes)-1]
}

func (m *propertyModel) checkNodes(tx *picket.Tx, text string, chosen func(*graph.Node) bool) {
	var want [][]any
	for _, n := range m.nodes {
		if chosen(n) {
			want = append(want, []any{*n})
		}
	}
	require.ElementsMatch(m.t, want, query(m.t, tx, text, nil), text)
}

func (m *propertyModel) check(tx *picket.Tx) {
	m.checkNodes(tx, "MATCH (n) RETURN n", func(*graph.Node) bool { return true })
	m.checkNodes(tx, "MATCH (n:L) RETURN n", func(n *graph.Node) bool { return n.Labels != nil })
	m.checkNodes(tx, "MATCH (n:L {v: 1.0}) RETURN n", func(n *graph.Node) bool { return n.Properties["v"] == int64(1) })
	m.checkNodes(tx, "MATCH (n) WHERE n.name IN ['a', 'b', 'z', 'a'] RETURN n", func(n *graph.Node) bool {
		return slices.Contains([]string{"a", "b", "z"}, nameOf(n))
	})
	var relationships [][]any
	edges := model{}
	for _, r := range m.relationships {
		relationships = append(relationships, []any{graph.Relationship{ID: r.id, Start: r.start.ID, End: r.end.ID, Type: r.typ, Properties: r.properties}})
		if e := r.edge(); e.from != "" && e.to != "" && m.oldest(e) == r {
			edges[e] = map[string]string{}
			for key, v := range r.properties {
				edges[e][key] = value.Text(must(value.FromGo(v)))
			}
		}
	}
	for _, text := range []string{"MATCH ()-[r]->() RETURN r", "MATCH ()<-[r:t|`t/`]-() RETURN r", "MATCH (a), (b) WITH * MATCH (a)-[r:t|`t/`]->(b) RETURN r"} {
		require.ElementsMatch(m.t, relationships, query(m.t, tx, text, nil), text)
	}
	for _, name := range vertexNames {
		edges.checkEdges(m.t, tx, name, graph.Out, nil)
		edges.checkEdges(m.t, tx, name, graph.In, nil)
	}
}

var modelSeeds = flag.Uint64("seeds", 4, "how many graphs the property tests draw")

func TestCypherAndEdgesAgreeWithAModel(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			db := openGraph(t)
			m := &propertyModel{t: t, random: rand.New(rand.NewPCG(seed, 0)), orphaned: map[ends]bool{}}
			write(t, db, "CREATE INDEX FOR (n:L) ON (n.v)")
			for range 80 {
				tx := must(db.Begin(t.Context()))
				if m.random.IntN(5) < 2 {
					m.changeAnEdge(tx)
				} else {
					m.runCypher(tx)
				}
				require.NoError(t, tx.Commit())
				tx = must(db.Begin(t.Context()))
				m.check(tx)
				require.NoError(t, tx.Rollback())
			}
			write(t, db, "MATCH (n) DETACH DELETE n")
			for key, content := range must(rig.Read(t.Context(), db)) {
				// A name that a node has taken its ID from keeps a count of three bytes.
				require.True(t, key == "g/%/schema" || strings.HasSuffix(key, "/node") && len(content) == 3, "%q is left", key)
			}
		})
	}
}
