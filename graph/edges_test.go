package graph_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/reconcile"
)

// A step is a statement, or a change that is made without Cypher.
type step func(*testing.T, *picket.Tx)

func run(text string) step { return func(t *testing.T, tx *picket.Tx) { query(t, tx, text, nil) } }

// putEdge puts the edge from a to b.
func putEdge(properties map[string]string) step {
	return func(t *testing.T, tx *picket.Tx) {
		require.NoError(t, g.Put(tx, graph.Edge{From: "a", To: "b", Type: "T", Properties: properties}))
	}
}

func deleteKeys(keys ...string) step {
	return func(t *testing.T, tx *picket.Tx) {
		for _, key := range keys {
			require.NoError(t, tx.Delete([]byte(key)))
		}
	}
}

func TestTrapsBetweenEdgesAndRelationships(t *testing.T) {
	const arrows = "MATCH (a)-[r]->(b) RETURN a.name, properties(r), b.name ORDER BY a.name, r.n"
	for name, c := range map[string]struct {
		steps       []step
		query, want string
	}{
		"vertices outlast an edge that Cypher deletes": {
			[]step{putEdge(nil), run("MATCH ()-[r]->() DELETE r")}, "MATCH (n) RETURN n.name", "[[a] [b]]",
		},
		"a renamed vertex is not the next of its old name": {
			[]step{putEdge(nil), run("MATCH (n {name: 'a'}) SET n.name = 'c'"), putEdge(nil)},
			"MATCH (n) RETURN count(DISTINCT n)", "[[3]]",
		},
		"an edge joins the node that is left of a name": {
			[]step{run("CREATE (:First {name: 'a'}), (:Second {name: 'a'})"), run("MATCH (n:First) DELETE n"), putEdge(nil)},
			"MATCH (n)-->() RETURN labels(n)", "[[[Second]]]",
		},
		"a second node of a name has its relationships": {
			[]step{run("CREATE ({name: 'a'}), ({name: 'a'})-[:T {n: 1}]->({name: 'b'})")}, arrows, "[[a map[n:1] b]]",
		},
		"an edge stays when a relationship joins it": {
			[]step{putEdge(map[string]string{"n": "1"}), run("MATCH (a)-->(b) CREATE (a)-[:T {n: 2}]->(b)")},
			arrows, "[[a map[n:1] b] [a map[n:2] b]]",
		},
		"that relationship stays when the edge's own is deleted": {
			[]step{putEdge(nil), run("MATCH (a)-[r]->(b) CREATE (a)-[:T {n: 2}]->(b) WITH r MATCH (n) DELETE r")}, arrows, "[[a map[n:2] b]]",
		},
		"a Put keeps the types of what it does not change": {
			[]step{run("CREATE ({name: 'a'})-[:T {n: 1, m: 2, o: 3}]->({name: 'b'})"), putEdge(map[string]string{"n": "1", "m": "5"})},
			"MATCH ()-[r]->() RETURN r.n + 1, r.m + 1, r.o", "[[2 51 <nil>]]",
		},
		"relationships go with their edge's keys": {
			[]step{run("CREATE (a {name: 'a'})-[:T]->(b {name: 'b'}), (a)-[:T]->(b)"), deleteKeys("g/a/out/T/b", "g/b/in/T/a")}, arrows, "[]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := openGraph(t)
			for _, change := range c.steps {
				tx := must(db.Begin(t.Context()))
				change(t, tx)
				require.NoError(t, tx.Commit())
			}
			require.Equal(t, c.want, write(t, db, c.query))
		})
	}
}

// Sync merges keys, and knows nothing of a graph. What it leaves of changes at two sites can still be read and deleted.
func TestASyncOfLinksToDeletedNodesCanBeMended(t *testing.T) {
	here, there := openGraph(t), openGraph(t)
	write(t, here, "CREATE (:User), (:Post), (:Post {name: 'p'})")
	must(reconcile.Sync(t.Context(), here, there))
	write(t, here, "MATCH (p:Post) DELETE p")
	write(t, there, "MATCH (u:User), (p:Post) CREATE (u)-[:LIKES]->(p)")
	must(reconcile.Sync(t.Context(), here, there))
	require.Equal(t, "[[[]] [[]]]", write(t, here, "MATCH (:User)-->(p) RETURN labels(p)"))
	write(t, here, "MATCH (p) WHERE NOT p:User DETACH DELETE p")
	require.Equal(t, "[[[User] 0]]", write(t, here, "MATCH (n) RETURN labels(n), COUNT { (n)--() }"))
}
