package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/tools/edgelist"
)

func (a *app) graphImportCommand(open func() graph.Graph) *cobra.Command {
	cmd := a.writing(&cobra.Command{
		Use:   "import FILE",
		Short: "Load a list of edges from a file, or from stdin with -",
		Long: `Load an edge from each row. Commas, semicolons, pipes, tabs or spaces part the columns, a name may be
in double quotes, and # starts a comment line. A header such as source,target,type names the
columns, and any others are properties. With no header they are from, to, and a type or a weight.
It reads what networkx, pandas, R, Gephi, Neo4j and Neptune write, and a Cytoscape file named *.sif.

Rows are committed in order, a few megabytes at a time. At a bad row the import stops, and says
what it has committed. It is safe to run again.`,
		Args: exactly(1),
	})
	var (
		list  edgeList
		flags = cmd.Flags()
	)
	flags.StringVar(&list.options.Delimiter, "delimiter", "", "comma, semicolon, pipe, tab or space (default: as the file shows)")
	header := flags.Bool("header", false, "whether the first row names the columns (default: as the file shows)")
	flags.StringSliceVar(&list.options.Columns, "columns", nil, "what each column is: from, to, type, - to leave it out, or a property's name")
	flags.StringVar(&list.options.Type, "type", "", "the type of edges that have none")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("header") {
			list.options.Header = header
		}
		if err := list.check(); err != nil {
			return usageError{err}
		}
		list.options.SIF = strings.EqualFold(filepath.Ext(args[0]), ".sif")
		l := &loader[graph.Edge]{noun: "edge", parse: list.parse, connect: a.connectForEdges(open())}
		if err := l.loadFile(cmd.Context(), args[0]); err != nil {
			return err
		}
		return a.printEdges(l, list.shape, list.tally)
	}
	return cmd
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
}

func (l *edgeList) check() error {
	for name, delimiter := range edgelist.Delimiters {
		if l.options.Delimiter == string(delimiter) {
			l.options.Delimiter = name
		}
	}
	if _, known := edgelist.Delimiters[l.options.Delimiter]; !known && l.options.Delimiter != "" {
		return fmt.Errorf("--delimiter %q: want comma, semicolon, pipe, tab or space", l.options.Delimiter)
	}
	if l.options.Columns != nil {
		return edgelist.CheckColumns(l.options.Columns)
	}
	return nil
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
	if l.rows > 0 {
		header := "no header"
		if shape.Header {
			header = "a header"
		}
		fmt.Fprintf(os.Stderr, "picket: read as %s-separated, with %s; the columns are %s\n", shape.Delimiter, header, strings.Join(shape.Columns, ", "))
	}
	for _, title := range shape.Titles {
		fmt.Fprintf(os.Stderr, "picket: passed over %.80q as a title\n", title)
	}
	note := func(n int, noun, format string) {
		if n > 0 {
			fmt.Fprintf(os.Stderr, "picket: "+format+"\n", plural(n, noun))
		}
	}
	note(tally.Comments, "comment line", "passed over %s; a name that starts with # goes in double quotes")
	note(tally.Headers, "row", "passed over %s with the header again")
	note(tally.Vertices, "row", "passed over %s with a vertex and no edge; a graph keeps only edges")
	note(tally.Undirected, "undirected row", "put an edge each way for %s")
	a.printf("imported %s\n", plural(l.rows, "edge"))
	return nil
}
