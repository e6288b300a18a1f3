package graph_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
)

// Each search has a slower form that goes through every trail.
func TestSearchesAgreeWithAllTrails(t *testing.T) {
	db, random := openGraph(t), rand.New(rand.NewPCG(1, 0))
	for range *modelSeeds {
		tx := must(db.Begin(t.Context()))
		var arrows [][]int
		for range 4 + random.IntN(4) {
			arrows = append(arrows, []int{random.IntN(6), random.IntN(6), random.IntN(4)})
		}
		query(t, tx, "UNWIND $arrows AS x MERGE (a:N {i: x[0]}) MERGE (b:N {i: x[1]}) CREATE (a)-[:T {w: x[2]}]->(b)", map[string]any{"arrows": arrows})
		agree := func(fast, slow string) {
			require.ElementsMatch(t, query(t, tx, slow, nil), query(t, tx, fast, nil), "%s on %v", fast, arrows)
		}
		for _, arrow := range []string{"-[*]->", "<-[*..2]-", "-[*]-", "-[*..1]-", "-[*..2]-", "-[*..3]-", "-[*..4]-", "-[*0..2]-", "-[* {w: 1}]-"} {
			pattern := "(a)" + arrow + "(b)"
			agree("MATCH "+pattern+" RETURN DISTINCT a.i, b.i", "MATCH p = "+pattern+" RETURN DISTINCT a.i, b.i")
			agree("MATCH (a), (b) WHERE "+pattern+" RETURN a.i, b.i", "MATCH p = "+pattern+" RETURN DISTINCT a.i, b.i")
			for _, where := range []string{"true", "none(r IN relationships(p) WHERE r.w = 0)", "all(n IN nodes(p) WHERE n.i <> 3)", "length(p) > 2"} {
				// Behind a WITH, the condition cannot guide the search.
				trails := fmt.Sprintf("MATCH p = %s WITH * WHERE a <> b AND %s WITH a, b, min(length(p)) AS least, collect(p) AS all ", pattern, where)
				agree(fmt.Sprintf("MATCH p = shortestPath(%s) WHERE a <> b AND %s RETURN a.i, b.i, length(p)", pattern, where), trails+"RETURN a.i, b.i, least")
				agree(fmt.Sprintf("MATCH p = allShortestPaths(%s) WHERE a <> b AND %s RETURN p", pattern, where), trails+"UNWIND all AS p WITH * WHERE length(p) = least RETURN p")
			}
		}
		require.NoError(t, tx.Rollback())
	}
}

func TestANodeWithManyRelationshipsIsReadWhole(t *testing.T) {
	db := openGraph(t)
	require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) (err error) {
		for i := 0; i < 700 && err == nil; i++ {
			err = g.Put(tx, graph.Edge{From: "b", To: fmt.Sprint(i), Type: "T"})
		}
		return err
	}))
	write(t, db, "MATCH (b {name: 'b'})-->(n) WHERE toInteger(n.name) % 2 = 0 CREATE (b)-[:T]->(n), (b)-[:T]->({name: n.name}), (b)-[:T]->()")
	require.Equal(t, "[[1750 1400 700]]", write(t, db, "MATCH ({name: 'b'})-[r]->(n) RETURN count(r), count(DISTINCT n), count(DISTINCT n.name)"))
	require.Equal(t, "[[1401]]", write(t, db, "MATCH (n) RETURN count(n)"))
	// These are read at the other end, which has few.
	require.Equal(t, "[[1750]]", write(t, db, "MATCH (b {name: 'b'}), (n) WITH * MATCH (b)-[r]-(n) RETURN count(r)"))
	// OPTIONAL MATCH keeps the order of its rows across batches.
	require.Equal(t, "[[true]]", write(t, db, `UNWIND range(0, 999) AS i OPTIONAL MATCH ({name: toString(i)})<--(b)
		WITH DISTINCT i, coalesce(b.name, '') AS name RETURN collect([i, name]) = [j IN range(0, 999) | [j, CASE WHEN j < 700 THEN 'b' ELSE '' END]]`))
}

func TestALongTrailUsesNoRelationshipTwice(t *testing.T) {
	db := openGraph(t)
	write(t, db, "UNWIND range(0, 39) AS i MERGE (a {name: 'n' + i}) MERGE (b {name: 'n' + (i + 1) % 40}) CREATE (a)-[:T]->(b)")
	write(t, db, "MATCH (a {name: 'n30'}), (b {name: 'n25'}) CREATE (a)-[:T]->(b)")
	require.Equal(t, "[[41 40]]", write(t, db, "MATCH p = ({name: 'n0'})-[*]->() RETURN count(p), max(length(p))"))
}

func TestManyParallelRelationshipsAreReplacedRowByRow(t *testing.T) {
	db := openGraph(t)
	write(t, db, "CREATE (a {name: 'a'}), (b {name: 'b'}) WITH * UNWIND range(1, 200) AS i CREATE (a)-[:T {i: i}]->(b)")
	require.Equal(t, "[[200 3]]", write(t, db, "MATCH (a)-[r]->(b) WITH *, r.i % 3 AS j DELETE r MERGE (a)-[s:T {j: j}]->(b) RETURN count(*), count(DISTINCT s)"))
	require.Equal(t, "[[3]]", write(t, db, "MATCH ()<-[r]-() RETURN count(r)"))
}
