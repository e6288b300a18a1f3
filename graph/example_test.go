package graph_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func Example() {
	ctx := context.Background()
	db := must(picket.Open(ctx, "mem://"))
	defer func() { check(db.Close()) }()
	g := graph.New(graph.DefaultPrefix)

	check(db.Update(ctx, func(tx *picket.Tx) error {
		return errors.Join(
			tx.Put([]byte("part/wheel"), []byte("in stock")),
			g.Put(tx, graph.Edge{From: "bicycle", To: "wheel", Type: "has", Properties: map[string]string{"count": "2"}}),
			g.Put(tx, graph.Edge{From: "wheel", To: "spoke", Type: "has"}),
		)
	}))

	check(db.View(ctx, func(tx *picket.Tx) error {
		path, err := g.Path(tx, "spoke", "bicycle", graph.In, "has")
		fmt.Println(path)
		return err
	}))
	// Output: [spoke wheel bicycle]
}

func ExampleGraph_Query() {
	ctx := context.Background()
	db := must(picket.Open(ctx, "mem://"))
	defer func() { check(db.Close()) }()
	g := graph.New(graph.DefaultPrefix)
	check(g.Alter(ctx, db, "CREATE CONSTRAINT IF NOT EXISTS FOR (p:Part) REQUIRE p.number IS UNIQUE"))

	check(db.Update(ctx, func(tx *picket.Tx) error {
		_, err := g.Query(ctx, tx, "CREATE (:Part {number: 1, name: 'wheel'})-[:HAS {count: $count}]->(:Part {number: 2, name: 'spoke'})",
			map[string]any{"count": 36})
		return err
	}))

	check(db.View(ctx, func(tx *picket.Tx) error {
		result, err := g.Query(ctx, tx, "MATCH (:Part {number: 1})-[has:HAS]->(p) RETURN p.name, has.count", nil)
		if err != nil {
			return err
		}
		for row, err := range result.Rows() {
			if err != nil {
				return err
			}
			fmt.Println(row[0].(string), row[1].(int64))
		}
		return nil
	}))
	// Output: spoke 36
}
