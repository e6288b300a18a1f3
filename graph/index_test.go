package graph_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

func TestAnIndexFindsWhatAScanDoes(t *testing.T) {
	long := strings.Repeat("x", 300)
	values := []any{
		0, 1, 1.0, -1.5, math.Inf(1), math.NaN(), 1 << 53, 1<<53 + 1, float64(1 << 53), math.MaxInt64, math.MaxInt64 - 1, math.MinInt64, float64(1 << 63),
		"", "a", "a\x00", "a/", "ab", "b", long, long + "a", long + "b", long[:256], true, false, []any{}, []any{1}, []any{1.0}, []any{"a", "b"}, []byte("true"),
	}
	db := openGraph(t)
	tx := must(db.Begin(t.Context()))
	query(t, tx, "UNWIND range(0, size($values) - 1) AS i CREATE (:Indexed:Plain {i: i, v: $values[i]})", map[string]any{"values": values})
	query(t, tx, "CREATE INDEX FOR (n:Indexed) ON (n.v)", nil)
	require.NoError(t, tx.Commit())
	tx = must(db.Begin(t.Context()))
	for _, where := range []string{"n.v = $v", "n.v IN [$v, $v, null, 1]", "n.v = $v OR n.v = 1", "n.v < $v", "$v <= n.v", "-2 < n.v <= $v", "n.v > $v AND n.v < 'b'", "n.v STARTS WITH $v"} {
		text := "MATCH (n:%s) WHERE " + where + " RETURN n.i"
		require.Contains(t, explain(t, db, fmt.Sprintf(text, "Indexed")), "NodeIndexSeek")
		found := 0
		for _, v := range append(values, nil, map[string]any{}) {
			parameters := map[string]any{"v": v}
			want := query(t, tx, fmt.Sprintf(text, "Plain"), parameters)
			require.ElementsMatch(t, want, query(t, tx, fmt.Sprintf(text, "Indexed"), parameters), "%s with %v", where, v)
			found += len(want)
		}
		require.Positive(t, found, where)
	}
	const page = "MATCH (n:%s) WHERE n.v >= $v WITH n, n.v AS v RETURN n.i ORDER BY v, -n.i SKIP 1 LIMIT $size"
	require.Contains(t, explain(t, db, fmt.Sprintf(page, "Indexed")), "PartialTop")
	for _, v := range values {
		for size := range 4 {
			parameters := map[string]any{"v": v, "size": size}
			require.Equal(t, query(t, tx, fmt.Sprintf(page, "Plain"), parameters), query(t, tx, fmt.Sprintf(page, "Indexed"), parameters), parameters)
		}
	}
	require.NoError(t, tx.Rollback())
}

func TestThePlannerStartsFromTheBestNode(t *testing.T) {
	db := openGraph(t)
	write(t, db, "CREATE CONSTRAINT user_id FOR (n:User) REQUIRE n.id IS UNIQUE")
	require.Equal(t, `ProduceResults p.title
Projection p.title
Filter p:Post
Expand(All) (u)-[:WROTE]->(p)
Filter u:User AND u.id = $id
NodeUniqueIndexSeek u:User(id) by user_id for [$id]
`, explain(t, db, "MATCH (p:Post)<-[:WROTE]-(u:User {id: $id}) RETURN p.title"))
	for text, operator := range map[string]string{
		"MATCH (a)-->({name: 'x'}) RETURN a":                    "NodeByNameSeek",
		"MATCH (a) WHERE elementId(a) = 'x' RETURN a":           "NodeByElementIdSeek",
		"MATCH (a {name: 'x'})-[:T]->(b:User {id: 1}) RETURN a": "Expand(Into)",
		"MATCH ()-[r]->() WHERE elementId(r) = $id RETURN r":    "RelationshipByElementIdSeek",
		"MATCH (a)-->(:Post) RETURN a":                          "NodeByLabelScan",
		"MATCH (a:User) WHERE a.id = rand() RETURN a":           "NodeByLabelScan",
		"MATCH (a {name: 'x'})-[*]->(b) RETURN DISTINCT b":      "Pruning",
		"MATCH (a {name: 'x'})-[*]->(b) RETURN b":               "VarLengthExpand(All)",
		"MATCH (a) WHERE EXISTS { (a)-[*]->(:Post) } RETURN a":  "Pruning",
	} {
		require.Contains(t, explain(t, db, text), operator, text)
	}
	write(t, db, "CREATE (:A {name: 'a'}), (:B)")
	require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) error { return g.Put(tx, graph.Edge{From: "a", To: "bare\xff"}) }))
	require.Equal(t, "[[3]]", write(t, db, "MATCH (a) WITH id(a) AS i MATCH (b) WHERE id(b) = i RETURN count(b)"))
	require.Equal(t, "[[v0:bare%FF]]", write(t, db, "MATCH (n) WHERE elementId(n) IN ['v0:bare%FF', 'v1:bare%FF', 'v0:%'] RETURN elementId(n)"))
}

func TestAConstraintIsMadeKeptAndDropped(t *testing.T) {
	db, ctx := openGraph(t), t.Context()
	const create = "CREATE CONSTRAINT one FOR (n:N) REQUIRE n.id IS UNIQUE"
	write(t, db, "UNWIND range(0, 2100) AS i CREATE (:N {id: i % 2100})")
	before := must(rig.Read(ctx, db))
	require.ErrorIs(t, g.Alter(ctx, db, create), graph.ErrConstraint)
	require.Equal(t, "[]", write(t, db, "SHOW INDEXES"))
	require.Len(t, must(rig.Read(ctx, db)), len(before)+1)

	write(t, db, "MATCH (n:N {id: 0}) WITH n LIMIT 1 SET n.id = -1")
	require.NoError(t, g.Alter(ctx, db, create))
	require.ErrorContains(t, g.Alter(ctx, db, create), "already exists")
	require.NoError(t, g.Alter(ctx, db, "CREATE INDEX IF NOT EXISTS FOR (n:N) ON (n.id)"))
	require.Equal(t, "[[2 one ONLINE UNIQUENESS NODE [N] [id] one]]", write(t, db, "SHOW CONSTRAINTS"))
	for _, text := range []string{"CREATE (:N {id: 5})", "CREATE (n {id: 5}) SET n:N", "MATCH (n:N {id: 6}) SET n.id = 5", "CREATE (:N {id: 'x'}), (:N {id: 'x'})"} {
		_, err := update(ctx, db, text)
		require.ErrorIs(t, err, graph.ErrConstraint, text)
	}
	write(t, db, "MATCH (a:N {id: 5}), (b:N {id: 6}) SET a.id = 6, b.id = 5")
	write(t, db, "MATCH (a:N {id: 5}) DELETE a CREATE (:N {id: 5})")

	require.ErrorContains(t, g.Alter(ctx, db, "DROP INDEX one"), "DROP CONSTRAINT")
	require.NoError(t, g.Alter(ctx, db, "DROP CONSTRAINT one"))
	require.Len(t, must(rig.Read(ctx, db)), len(before)+1)
	require.ErrorIs(t, g.Alter(ctx, db, "DROP CONSTRAINT one"), graph.ErrQuery)
	require.ErrorContains(t, g.Alter(ctx, db, "CREATE ()"), "Query")
}

func TestTrapAWriterThatMissedTheDeclarationCannotCommit(t *testing.T) {
	db := openGraph(t)
	late := must(db.Begin(t.Context()))
	query(t, late, "CREATE (:N {id: 1})", nil)
	require.NoError(t, g.Alter(t.Context(), db, "CREATE INDEX FOR (n:N) ON (n.id)"))
	require.ErrorIs(t, late.Commit(), picket.ErrConflict)
}

func TestTrapTwoTransactionsCannotBothClaimAValueOrAName(t *testing.T) {
	db := openGraph(t)
	write(t, db, "CREATE CONSTRAINT FOR (n:N) REQUIRE n.id IS UNIQUE")
	write(t, db, "CREATE ({name: 'a'}), ({name: 'z'})")
	for _, texts := range [][2]string{
		{"CREATE (:N {id: 1})", "CREATE (:N {id: 1})"},
		{"MERGE (:Free {id: 1})", "MERGE (:Free {id: 1})"},
		{"CREATE ({name: 'x'})", "CREATE ({name: 'x'})"},
		{"MATCH (a {name: 'a'}), (z {name: 'z'}) MERGE (a)-[:T]->(z)", "MATCH (a {name: 'a'}), (z {name: 'z'}) MERGE (a)-[:T]->(z)"},
		{"MATCH (x {name: 'x'}) CREATE (x)-[:T]->()", "MATCH (x {name: 'x'}) DELETE x"},
		{"MATCH (z {name: 'z'}) SET z.name = 'y'", "MATCH (z {name: 'z'}) CREATE (z)-[:T]->()"},
	} {
		first, second := must(db.Begin(t.Context())), must(db.Begin(t.Context()))
		query(t, first, texts[0], nil)
		query(t, second, texts[1], nil)
		require.NoError(t, first.Commit())
		require.ErrorIs(t, second.Commit(), picket.ErrConflict, texts[1])
	}
}

func TestRelationshipsOfOneNodeAreAddedWithoutConflict(t *testing.T) {
	db := openGraph(t)
	write(t, db, "CREATE ({name: 'a'})-[:T]->({name: 'z'})")
	first, second := must(db.Begin(t.Context())), must(db.Begin(t.Context()))
	for _, tx := range []*picket.Tx{first, second} {
		query(t, tx, "MATCH (a {name: 'a'}), (z {name: 'z'}) CREATE (a)-[:T]->(z), (a)-[:T]->()", nil)
	}
	require.NoError(t, errors.Join(first.Commit(), second.Commit()))
	require.Equal(t, "[[5]]", write(t, db, "MATCH ()-[r]->() RETURN count(r)"))
}

func TestAnIndexIsBuiltBesideWritersThroughAFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := sim.NewCluster(t.Context(), 1, []string{"g/%/label", "g/n5"}), t.Context()
		defer c.Close()
		require.NoError(t, c.StartAll("n1", "n2", "n3"))
		db := must(c.Dial(ctx, "client"))
		write(t, db, "UNWIND range(0, 2099) AS i CREATE (:N:Plain {name: 'n' + i, v: i})")
		var writers errgroup.Group
		var built atomic.Bool
		var beside atomic.Int64
		for w := range 3 {
			writers.Go(func() error {
				for i := w; !built.Load(); i += 3 {
					// A rename moves a node to a place that the build has passed, or has yet to come to.
					text := fmt.Sprintf("MATCH (n {name: 'n%d'}) SET n.v = -n.v, n.name = '%c%d' CREATE (:N:Plain {v: %d})", i*7%2100, "az"[i%2], i, 10000+i)
					if _, err := update(ctx, db, text); err != nil && !errors.Is(err, picket.ErrUnknown) {
						return err
					}
					beside.Add(1)
				}
				return nil
			})
		}
		time.AfterFunc(200*time.Millisecond, func() { c.Machines[1].Crash(false) })
		err := picket.ErrUnknown
		for errors.Is(err, picket.ErrUnknown) {
			err = g.Alter(ctx, db, "CREATE CONSTRAINT IF NOT EXISTS FOR (n:N) REQUIRE n.v IS UNIQUE")
		}
		built.Store(true)
		require.NoError(t, errors.Join(err, writers.Wait()))
		require.Greater(t, beside.Load(), int64(10))
		const all = "MATCH (n:%s) WHERE n.v > -5000 RETURN n.v, n.name ORDER BY n.v"
		require.Contains(t, explain(t, db, fmt.Sprintf(all, "N")), "NodeIndexSeekByRange")
		require.Equal(t, write(t, db, fmt.Sprintf(all, "Plain")), write(t, db, fmt.Sprintf(all, "N")))
	})
}

func TestTrapANodeMovesBehindTheBuildOfAnIndex(t *testing.T) {
	db, ctx := openGraph(t), t.Context()
	write(t, db, "UNWIND range(1, 1100) AS i CREATE (:N {name: 'm' + (10000 + i), v: i})")
	var progress store.Progress
	step := func(change func(*store.Graph) error) {
		tx := must(db.Begin(ctx))
		s := store.Open(tx, "g/", store.Unlimited{}, true)
		require.NoError(t, errors.Join(change(s), s.Finish(), tx.Commit()))
	}
	advance := func(s *store.Graph) (err error) {
		progress, err = s.Advance(progress)
		return err
	}
	step(func(s *store.Graph) error {
		index, err := s.Declare(store.Index{Label: "N", Property: "v"}, false)
		progress.Number = index.Number
		return err
	})
	step(advance)
	require.False(t, progress.Done)
	require.Equal(t, "[[m11099]]", write(t, db, "MATCH (n:N {v: 1099}) RETURN n.name"))
	write(t, db, "MATCH (n {name: 'm11100'}) SET n.name = 'a'")
	step(advance)
	require.Contains(t, explain(t, db, "MATCH (n:N {v: 1100}) RETURN n.name"), "NodeIndexSeek")
	require.Equal(t, "[[a]]", write(t, db, "MATCH (n:N {v: 1100}) RETURN n.name"))
}

func TestAPageInTheOrderOfAnIndexReadsNoFurther(t *testing.T) {
	db := openGraph(t)
	write(t, db, "CREATE INDEX FOR (n:N) ON (n.v)")
	write(t, db, "UNWIND range(1, 1000) AS i CREATE (:N {v: i})")
	tx := must(db.Begin(t.Context()))
	require.Equal(t, [][]any{{int64(6)}, {int64(7)}}, query(t, tx, "MATCH (n:N) WHERE n.v > 5 RETURN n.v ORDER BY n.v LIMIT 2", nil))
	require.NoError(t, tx.Put([]byte("page"), nil))
	write(t, db, "MATCH (n:N {v: 900}) DELETE n")
	require.NoError(t, tx.Commit())
}
