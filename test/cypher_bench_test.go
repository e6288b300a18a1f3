package test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
)

// degree is how many relationships start at each node of the benchmark's graph, so that two hops reach about 100.
const degree = 10

// loadPeople makes a graph with that many relationships: by Cypher, or with edgesAlone as graph import does.
func loadPeople(b *testing.B, db *picket.DB, edges int, edgesAlone bool) {
	g, ctx, people, random := graph.New(graph.DefaultPrefix), b.Context(), edges/degree, rand.New(rand.NewPCG(1, 0))
	require.NoError(b, g.Alter(ctx, db, "CREATE CONSTRAINT FOR (p:Person) REQUIRE p.id IS UNIQUE"))
	const step = 2000
	for first := 0; first < people; first += step {
		require.NoError(b, db.Update(ctx, func(tx *picket.Tx) error {
			_, err := g.Query(ctx, tx, "UNWIND range($from, $to) AS i CREATE (:Person {id: i, name: 'p' + i})", map[string]any{"from": first, "to": first + step - 1})
			return err
		}))
	}
	for first := 0; first < edges; first += step * degree {
		pairs := make([][2]int, step*degree)
		for i := range pairs {
			pairs[i] = [2]int{(first + i) / degree, random.IntN(people)}
		}
		require.NoError(b, db.Update(ctx, func(tx *picket.Tx) (err error) {
			if !edgesAlone {
				_, err = g.Query(ctx, tx, "UNWIND $pairs AS pair MATCH (a:Person {id: pair[0]}), (b:Person {id: pair[1]}) CREATE (a)-[:KNOWS {since: 2020}]->(b)", map[string]any{"pairs": pairs})
				return err
			}
			for i := 0; i < len(pairs) && err == nil; i++ {
				err = g.Put(tx, graph.Edge{From: fmt.Sprint("p", pairs[i][0]), To: fmt.Sprint("p", pairs[i][1]), Type: "KNOWS"})
			}
			return err
		}))
	}
}

// BenchmarkTwoHops looks up 200 people by an index, with the names of those two hops on. The second round is warm.
// It does that straight after the load, and again once the database has been reopened.
func BenchmarkTwoHops(b *testing.B) {
	for _, c := range []struct {
		way   string
		edges int
	}{{"imported", 1_000_000}, {"imported", 10_000_000}, {"created", 1_000_000}} {
		b.Run(fmt.Sprint(c.way, "/", c.edges), func(b *testing.B) {
			store, cache := b.TempDir(), picket.WithCacheDir(b.TempDir())
			for _, phase := range []string{"loaded", "reopened"} {
				db, err := picket.Open(b.Context(), store, cache)
				require.NoError(b, err)
				if phase == "loaded" {
					start := time.Now()
					loadPeople(b, db, c.edges, c.way == "imported")
					b.ReportMetric(float64(c.edges)/time.Since(start).Seconds(), "edges/s")
				}
				first := timeTwoHops(b, db, c.edges/degree)
				warm := timeTwoHops(b, db, c.edges/degree)
				b.ReportMetric(first[len(first)/2].Seconds()*1000, phase+"-first-p50-ms")
				b.ReportMetric(warm[len(warm)/2].Seconds()*1000, phase+"-warm-p50-ms")
				require.NoError(b, db.Close())
			}
		})
	}
}

// timeTwoHops asks for the same people at each call, and returns the times in order.
func timeTwoHops(b *testing.B, db *picket.DB, people int) (times []time.Duration) {
	random := rand.New(rand.NewPCG(2, 0))
	for range 200 {
		start := time.Now()
		require.NoError(b, db.View(b.Context(), func(tx *picket.Tx) error {
			found := names(b, tx, "MATCH (:Person {id: $id})-[:KNOWS]->()-[:KNOWS]->(p) RETURN p.name", map[string]any{"id": random.IntN(people)})
			require.InDelta(b, degree*degree, len(found), 2*degree)
			return nil
		}))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times
}
