package picket_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/testing/rig"
)

const graphFixture = "testdata/format2-graph"

func cypherRows(ctx context.Context, db *picket.DB, text string) (rows [][]any, _ error) {
	err := db.Update(ctx, func(tx *picket.Tx) error {
		result, err := graph.New(graph.DefaultPrefix).Query(ctx, tx, text, map[string]any{"bytes": []byte{0, 255}, "long": strings.Repeat("x", 300)})
		if err != nil {
			return err
		}
		rows = nil
		for row, err := range result.Rows() {
			if err != nil {
				return err
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

// fixtureValues has one of each form that an index gives to a value.
const fixtureValues = "[1, 9007199254740993, 2.5, 'text', $long, true, $bytes, [1, 'a'], []]"

// fixtureIDs are worked out at each read, and users keep them.
const fixtureIDs = "[[v0:old 2802669818936663 0009c718ef8ba22ac79d558964d4a940@v0:old v] [v1:old 649262944946155 00092667e387c7eebf0e7df653a53ac9@v1:old v]]"

func makeGraphFixture(w *rig.World) {
	db, g := w.Process("writer").DB(), graph.New(graph.DefaultPrefix)
	putOld := func(tx *picket.Tx) error {
		return g.Put(tx, graph.Edge{From: "old", To: "a/", Type: "t", Properties: map[string]string{"p": "v"}})
	}
	require.NoError(w.T, db.Update(w.Ctx, putOld))
	for _, text := range []string{
		"CREATE CONSTRAINT one FOR (n:Value) REQUIRE n.v IS UNIQUE",
		"UNWIND " + fixtureValues + " AS v CREATE (:Value {v: v})",
		"MATCH (n {name: 'old'}) SET n.name = 'new', n:Renamed",
		"MATCH (a {name: 'a/'}), (v:Value {v: 1}) CREATE (:Namesake {name: 'new'})-[:u {n: 1, l: [1.0, 'a']}]->(a), (a)-[:u]->(v), (a)-[:u]->(v)",
	} {
		_, err := cypherRows(w.Ctx, db, text)
		require.NoError(w.T, err)
	}
	require.NoError(w.T, db.Update(w.Ctx, putOld))
	require.NoError(w.T, errors.Join(db.Close(), os.RemoveAll(graphFixture), os.CopyFS(graphFixture, w.Save())))
}

func TestAPropertyGraphOfFormat2Opens(t *testing.T) {
	if *remake2 {
		rig.Run(t, nil, makeGraphFixture)
	}
	rig.Run(t, nil, func(w *rig.World) {
		time.Sleep(time.Minute) // its timestamps are from the first seconds of virtual time
		w.Load(os.DirFS(graphFixture))
		db := w.Process("writer").DB()
		for text, want := range map[string]string{
			"UNWIND " + fixtureValues + " AS v MATCH (n:Value {v: v}) RETURN count(n)":            "[[9]]",
			"MATCH (n:Value) WHERE n.v > 2 RETURN n.v":                                            "[[2.5] [9007199254740993]]",
			"MATCH (n {name: 'new'}) RETURN labels(n)":                                            "[[[Renamed]] [[Namesake]]]",
			"MATCH (n)-[r:t]->() RETURN elementId(n), id(n), elementId(r), r.p ORDER BY n.name":   fixtureIDs,
			"MATCH (n) WITH elementId(n) AS id MATCH (m) WHERE elementId(m) = id RETURN count(m)": "[[13]]",
			"MATCH ({name: 'a/'})-[r:u]-(n) RETURN n.v, r.n + 1, r.l[0] / 2 ORDER BY n.v":         "[[1 <nil> <nil>] [1 <nil> <nil>] [<nil> 2 0.5]]",
		} {
			rows, err := cypherRows(w.Ctx, db, text)
			require.NoError(w.T, err)
			require.Equal(w.T, want, fmt.Sprint(rows), text)
		}
		_, err := cypherRows(w.Ctx, db, "CREATE (:Value {v: 1.0})")
		require.ErrorIs(w.T, err, graph.ErrConstraint)
		require.JSONEq(w.T, `{"l":"[1.0,\"a\"]","n":"1"}`, read(w.T, db)["graph/new/out/u/a%2F"])
	})
}
