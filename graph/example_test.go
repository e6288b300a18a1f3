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
