package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/tools/edgelist"
)

func (a *app) importEdges(ctx context.Context, f graphFile, g graph.Graph) error {
	list := &edgeList{options: f.options}
	l := &loader[graph.Edge]{noun: "edge", parse: list.parse, connect: a.connectForEdges(g)}
	err := l.loadFrom(ctx, f.bytes, f.size)
	if err != nil && l.rows == 0 && f.content == edgelist.MaybeNodes {
		return fmt.Errorf("%w\nIf it is a table of nodes, give --nodes", err)
	}
	if err != nil {
		return err
	}
	if f.content == edgelist.MaybeNodes && f.options.Header == nil {
		fmt.Fprintln(os.Stderr, "picket: warning: the rows were taken for edges; if the first one heads a table of nodes, import the file with --nodes")
	}
	list.printNotes()
	return a.printEdges(l, list.shape, list.tally)
}

func (a *app) connectForEdges(g graph.Graph) func(context.Context, func(committer[graph.Edge]) error) error {
	return func(ctx context.Context, load func(committer[graph.Edge]) error) error {
		return a.withDB(ctx, true, func(db *picket.DB) error {
			return load(func(ctx context.Context, rows []row[graph.Edge]) (int64, error) {
				return commit(ctx, db, func(tx *picket.Tx) error { return putEdges(tx, g, rows) })
			})
		})
	}
}

func putEdges(tx *picket.Tx, g graph.Graph, rows []row[graph.Edge]) error {
	for _, r := range rows {
		if err := g.Put(tx, r.value); err != nil {
			return fmt.Errorf("%s: %w", r.at, err)
		}
	}
	return nil
}

type edgeList struct {
	options edgelist.Options
	shape   edgelist.Shape
	tally   edgelist.Tally

	// recent has the ends and types of the last rows, so that to count repeats takes bounded memory.
	recent        map[[3]string]bool
	repeats       int
	hasProperties bool
}

const recentEdges = 1 << 14

func (l *edgeList) note(e graph.Edge) {
	if len(e.Properties) == 0 {
		return
	}
	if l.recent == nil || len(l.recent) == recentEdges {
		l.recent = map[[3]string]bool{}
	}
	key := [3]string{e.From, e.To, e.Type}
	if l.recent[key] {
		l.repeats++
	}
	l.recent[key], l.hasProperties = true, true
}

// printNotes says what a user of Cypher would not expect of edges.
func (l *edgeList) printNotes() {
	if l.repeats > 0 {
		fmt.Fprintf(os.Stderr, "picket: warning: at least %s replaced the properties of an earlier one with the same ends and type; to keep both, CREATE them in Cypher\n", plural(l.repeats, "row"))
	}
	if l.hasProperties {
		fmt.Fprintln(os.Stderr, "picket: an edge's properties are text; in Cypher, read a number with toFloat or toInteger")
	}
}

func (l *edgeList) parse(ctx context.Context, file io.Reader) iter.Seq2[row[graph.Edge], error] {
	return func(yield func(row[graph.Edge], error) bool) {
		text, stop := decoded(ctx, file)
		defer stop()
		r, err := edgelist.NewReader(text, l.options)
		for err == nil {
			next := row[graph.Edge]{at: onLine(0)}
			next.value, next.at.number, err = r.Next()
			l.shape, l.tally = r.Shape, r.Tally()
			if err != nil {
				break
			}
			l.note(next.value)
			next.size = len(next.value.From) + len(next.value.To) + len(next.value.Type)
			for name, value := range next.value.Properties {
				next.size += len(name) + len(value)
			}
			if !yield(next, nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(row[graph.Edge]{}, err)
		}
	}
}

func (a *app) printEdges(l *loader[graph.Edge], shape edgelist.Shape, tally edgelist.Tally) error {
	if a.json {
		return printJSON(a, struct {
			Edges    int   `json:"edges"`
			Revision int64 `json:"revision"`
			edgelist.Tally
			edgelist.Shape
		}{l.rows, l.revision, tally, shape})
	}
	printReading(l.rows, shape, tally)
	a.printf("imported %s\n", plural(l.rows, "edge"))
	return nil
}
