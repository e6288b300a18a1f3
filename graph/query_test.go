package graph_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

func openGraph(t testing.TB) *picket.DB {
	db, err := picket.Open(t.Context(), "mem://", picket.SplitAt([]byte("g/b"), []byte("g/b/out")))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func try(ctx context.Context, tx *picket.Tx, text string, parameters map[string]any) (rows [][]any, _ error) {
	result, err := g.Query(ctx, tx, text, parameters)
	if err != nil {
		return nil, err
	}
	for row, err := range result.Rows() {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func query(t testing.TB, tx *picket.Tx, text string, parameters map[string]any) [][]any {
	t.Helper()
	rows, err := try(t.Context(), tx, text, parameters)
	require.NoError(t, err, text)
	return rows
}

// update runs a statement in a transaction of its own.
func update(ctx context.Context, db *picket.DB, text string) (rows [][]any, _ error) {
	err := db.Update(ctx, func(tx *picket.Tx) (err error) {
		rows, err = try(ctx, tx, text, nil)
		return err
	})
	return rows, err
}

// write is update that must not fail. It returns the rows as text.
func write(t testing.TB, db *picket.DB, text string) string {
	t.Helper()
	rows, err := update(t.Context(), db, text)
	require.NoError(t, err, text)
	return fmt.Sprint(rows)
}

func explain(t testing.TB, db *picket.DB, text string) string {
	t.Helper()
	tx := must(db.Begin(t.Context()))
	defer func() { require.NoError(t, tx.Rollback()) }()
	return must(g.Query(t.Context(), tx, "EXPLAIN "+text, nil)).Plan
}

func TestAStatementIsPartOfItsTransaction(t *testing.T) {
	db := openGraph(t)
	write(t, db, "CREATE CONSTRAINT FOR (n:User) REQUIRE n.id IS UNIQUE")
	tx := must(db.Begin(t.Context()))
	require.NoError(t, g.Put(tx, graph.Edge{From: "a", To: "b", Type: "knows"}))
	query(t, tx, "MATCH (n {name: 'b'}) SET n:User, n.id = 1 CREATE (n)-[:likes {stars: 5}]->({name: 'c'})", nil)
	require.Equal(t, []string{"a", "c"}, must(g.Neighbors(tx, "b", graph.Both)))

	// Neither leaves half of its work behind, though the transaction goes on.
	for _, text := range []string{"CREATE (:Extra), (:User {id: 1.0})", "CREATE (:Extra) WITH 1 AS one MATCH (n:User) DELETE n"} {
		_, err := try(t.Context(), tx, text, nil)
		require.ErrorIs(t, err, graph.ErrConstraint)
		require.ErrorIs(t, err, graph.ErrQuery)
	}
	require.Equal(t, "[[0]]", write(t, db, "MATCH (n) RETURN count(n)"))
	require.NoError(t, tx.Commit())
	require.Equal(t, "[[a []] [b [User]] [c []]]", write(t, db, "MATCH (n) RETURN n.name, labels(n) ORDER BY n.name"))
	require.JSONEq(t, `{"stars":"5"}`, must(rig.Read(t.Context(), db))["g/b/out/likes/c"])

	require.ErrorIs(t, db.View(t.Context(), func(tx *picket.Tx) error {
		_, err := try(t.Context(), tx, "CREATE ()", nil)
		return err
	}), picket.ErrReadOnly)
}

func TestValuesComeBackAsTheyWentIn(t *testing.T) {
	properties := map[string]any{
		"int": int64(math.MinInt64), "float": 1.0, "infinite": math.Inf(-1), "bool": false, "bytes": []byte{0, 255}, "empty": "",
		"list": []any{int64(1), 2.0, "three"}, "none": []any{}, "text": "'}) DETACH DELETE n //", "name": "\xff",
	}
	db := openGraph(t)
	require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) error {
		query(t, tx, "CREATE (n $p)-[r:T $p]->(n)", map[string]any{"p": properties})
		path := query(t, tx, "MATCH p = ({text: $p.text})-->() RETURN p", map[string]any{"p": properties})[0][0].(graph.Path)
		require.Equal(t, properties, path.Nodes[1].Properties)
		require.Equal(t, properties, path.Relationships[0].Properties)
		_, err := try(t.Context(), tx, "RETURN $when", map[string]any{"when": time.Now()})
		require.ErrorContains(t, err, `the parameter "when"`)
		return nil
	}))
}

// numbered repeats a format with the numbers from 0.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestLimitsRefuseByName(t *testing.T) {
	db := openGraph(t)
	for text, message := range map[string]string{
		"RETURN 1" + strings.Repeat(" ", 1<<20):                                                                 "1048576",
		"RETURN " + strings.Repeat("[", 300) + strings.Repeat("]", 300):                                         "nest",
		"MATCH " + strings.Repeat("(), ", 500) + "() RETURN 1":                                                  "at most 500 nodes",
		"RETURN " + strings.Repeat("range(1, 1000000) = (", 40) + "1" + strings.Repeat(")", 40):                 "256 MiB",
		"WITH " + numbered("1 AS v%d, ", 600) + "1 AS last " + strings.Repeat("WITH * ", 600) + "RETURN 1":      "too large to check",
		"CREATE (" + numbered(":L%d", 300) + ")":                                                                "256 labels",
		"RETURN range(1, 1000000000)":                                                                           "256 MiB",
		"RETURN reduce(s = 'x', i IN range(1, 40) | s + s)":                                                     "256 MiB",
		"RETURN reduce(l = [range(1, 100)], i IN range(1, 60) | [l, l])":                                        "256 MiB",
		"RETURN reduce(l = [], i IN range(1, 1000) | [l])":                                                      "deep",
		"UNWIND range(1, 1000) AS i RETURN range(i, i + 99999) AS l ORDER BY i":                                 "256 MiB",
		"UNWIND range(1, 1000) AS i RETURN collect(range(i, i + 99999))":                                        "256 MiB",
		"CREATE ({name: reduce(s = 'x', i IN range(1, 14) | s + s)})":                                           "16 KiB",
		"CREATE ({text: reduce(s = 'x', i IN range(1, 23) | s + s)})":                                           "8 MiB",
		"WITH reduce(s = 'x', i IN range(1, 22) | s + s) AS s FOREACH (i IN range(1, 17) | CREATE ({text: s}))": "64 MiB",
	} {
		_, err := update(t.Context(), db, text)
		require.ErrorIs(t, err, picket.ErrTooLarge, "%.80s", text)
		require.ErrorContains(t, err, message, "%.80s", text)
	}
	require.Empty(t, must(rig.Read(t.Context(), db)))
	require.Equal(t, "[]", write(t, db, "MATCH (n {name: reduce(s = 'x', i IN range(1, 15) | s + s)}) RETURN n"))
	// One list in many rows is one list.
	require.Equal(t, "[[20000]]", write(t, db, "WITH range(1, 20000) AS l UNWIND l AS i WITH l, i ORDER BY -i RETURN count(l)"))
}

func TestAStatementEndsWithItsTime(t *testing.T) {
	db := openGraph(t)
	write(t, db, "UNWIND range(1, 12) AS i CREATE (n) WITH collect(n) AS all UNWIND all AS a UNWIND all AS b CREATE (a)-[:T]->(b)")
	for _, text := range []string{
		"UNWIND range(1, 1000000000000) AS i RETURN count(*)",
		"RETURN any(i IN range(1, 1000000000000) WHERE i < 0)",
		"MATCH (a)-[*]->(b) RETURN count(*)",
		"RETURN reduce(s = 'a', i IN range(1, 20) | s + s) =~ '(a*){1000}c'",
		"MATCH (a), (b), p = shortestPath((a)-[*]->(b)) WHERE length(p) < 0 RETURN p",
	} {
		tx := must(db.Begin(t.Context()))
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := try(ctx, tx, text, nil)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded, text)
		require.NoError(t, tx.Rollback())
	}
	require.Equal(t, "[[1] [2]]", write(t, db, "UNWIND range(1, 1000000000000) AS i RETURN i LIMIT 2"))
	// Each name is both sought and tested, which must not double the work at each level.
	require.Equal(t, "[[<nil>]]", write(t, db, "RETURN "+strings.Repeat("COLLECT { MATCH ({name: ", 30)+"'x'"+strings.Repeat("}) RETURN 'x' }[0]", 30)))
	require.Equal(t, "[[12]]", write(t, db, "MATCH (a)-[*]->(b) RETURN count(DISTINCT b)"))
}

func TestAnErrorShowsItsPlace(t *testing.T) {
	db := openGraph(t)
	_, err := update(t.Context(), db, "MATCH (n)\nRETURN m.name")
	require.EqualError(t, err, "the variable m is not defined (line 2, column 8)\n  RETURN m.name\n         ^")
	_, err = update(t.Context(), db, "UNWIND [1, 0] AS i\nRETURN 5 + 1 / i")
	require.ErrorContains(t, err, "(line 2, column ")
}

// On virtual time, a statement takes as long as its round trips in a row.
func TestReadsShareTheirRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := sim.NewCluster(t.Context(), 1, nil)
		defer c.Close()
		require.NoError(t, c.StartAll("n1"))
		db := must(c.Dial(t.Context(), "client"))
		write(t, db, "CREATE CONSTRAINT FOR (n:N) REQUIRE n.id IS UNIQUE")
		tx := must(db.Begin(t.Context()))
		defer func() { require.NoError(t, tx.Rollback()) }()
		start := time.Now()
		for i := range 100 {
			_, err := tx.Get(fmt.Append(nil, i))
			require.ErrorIs(t, err, picket.ErrNotFound)
		}
		hundredTrips := time.Since(start)
		for _, text := range []string{
			"UNWIND range(0, 420) AS i MERGE (n:N {id: i}) SET n.name = 'n' + i",
			"UNWIND range(1, 420) AS i MATCH (a:N {id: (i - 1) / 20}), (b:N {id: i}) MERGE (a)-[:T]->(b)",
			"MATCH (:N {id: 0})-->()-->(c) RETURN c.name",
			"MATCH (:N {id: 0})-[*2]->(c) DETACH DELETE c",
		} {
			start = time.Now()
			query(t, tx, text, nil)
			require.Less(t, time.Since(start), hundredTrips, text)
		}
		require.Equal(t, [][]any{{int64(21)}}, query(t, tx, "MATCH (n) RETURN count(n)", nil))
	})
}

func TestSnapshotIsolationMayReadButNotWrite(t *testing.T) {
	db := openGraph(t)
	require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) error {
		query(t, tx, "MATCH (n) RETURN n", nil)
		_, err := try(t.Context(), tx, "CREATE ()", nil)
		require.ErrorContains(t, err, "snapshot isolation")
		return nil
	}, picket.SnapshotIsolation()))
}

// With long names, a few thousand keys fill a transaction.
func TestATransactionIsNotFilledByNeedlessReads(t *testing.T) {
	db, hub := openGraph(t), strings.Repeat("h", 8000)
	each := func(change func(*picket.Tx, graph.Edge) error) {
		require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) (err error) {
			for i := 0; i < 2200 && err == nil; i++ {
				err = change(tx, graph.Edge{From: hub, To: fmt.Sprint(i)})
			}
			return err
		}))
	}
	each(g.Put)
	each(g.Delete)
	each(g.Put)
	write(t, db, "MATCH (h {name: '"+hub+"'}) SET h:Hub")
	require.Equal(t, "[[0]]", write(t, db, "MATCH (h:Hub) UNWIND range(1, 5000) AS i MATCH (h)<--(other) RETURN count(other)"))
	require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) error { return g.DeleteVertex(tx, hub) }))
	require.Empty(t, must(rig.Read(t.Context(), db)))
}

func TestALoopOverRowsMayWrite(t *testing.T) {
	db := openGraph(t)
	write(t, db, "UNWIND range(1, 600) AS i CREATE (:N {i: i})")
	tx, sum := must(db.Begin(t.Context())), int64(0)
	for row, err := range must(g.Query(t.Context(), tx, "MATCH (n:N) RETURN n.i", nil)).Rows() {
		require.NoError(t, err)
		if sum == 0 {
			query(t, tx, "MATCH (n:N) DELETE n CREATE (:N {i: -1})", nil)
		}
		sum += row[0].(int64)
	}
	require.NoError(t, tx.Commit())
	require.EqualValues(t, 600*601/2, sum)
	require.Equal(t, "[[-600]]", write(t, db, "MATCH (n:N) RETURN sum(n.i)"))
}
