package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/tools/edgelist"
)

// graphStartBytes is how much of a file is looked at to tell nodes from edges.
const graphStartBytes = 1 << 20

func (a *app) graphImportCommand(prefix *string) *cobra.Command {
	cmd := a.writing(&cobra.Command{
		Use:   "import FILE",
		Short: "Load a list of edges or a table of nodes from a file, or from stdin with -",
		Long: `Load an edge from each row. Commas, semicolons, pipes, tabs or spaces part the columns, a name may be
in double quotes, and # starts a comment line. A header such as source,target,type names the
columns, and any others are properties. With no header they are from, to, and a type or a weight.
It reads what networkx, pandas, R, Gephi, Neo4j and Neptune write, and a Cytoscape file named *.sif.

Below a header such as id,name,age or :ID,:LABEL, or with --nodes, each row is a node. Its id becomes
its property name, by which edges refer to it, so the two kinds of file may come in either order.

Rows are committed in order, a few megabytes at a time. At a bad row the import stops, and says
what it has committed. It is safe to run again.`,
		Args: exactly(1),
	})
	var (
		options edgelist.Options
		flags   = cmd.Flags()
	)
	flags.StringVar(&options.Delimiter, "delimiter", "", "comma, semicolon, pipe, tab or space (default: as the file shows)")
	header := flags.Bool("header", false, "whether the first row names the columns (default: as the file shows)")
	flags.StringSliceVar(&options.Columns, "columns", nil,
		"what each column is: from, to, type, - to leave it out, or a property's name; for nodes, a heading such as :ID, :LABEL or age:int")
	flags.StringVar(&options.Type, "type", "", "the type of edges that have none")
	nodes := flags.Bool("nodes", false, "each row is a node (default: as the header shows)")
	flags.StringArrayVar(&options.Labels, "label", nil, "a `label` for every node; it implies --nodes, and may be given again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("header") {
			options.Header = header
		}
		options.SIF = strings.EqualFold(filepath.Ext(args[0]), ".sif")
		saysNodes := *nodes || options.Labels != nil
		err := checkImportFlags(&options, saysNodes)
		if err != nil {
			return usageError{err}
		}
		return withGraphFile(cmd.Context(), args[0], options, func(f graphFile) error {
			if saysNodes || f.content == edgelist.Nodes && !flags.Changed("nodes") {
				return a.importNodes(cmd.Context(), f, *prefix)
			}
			return a.importEdges(cmd.Context(), f, graph.New(*prefix))
		})
	}
	return cmd
}

// checkImportFlags also gives a delimiter such as "," its name.
func checkImportFlags(options *edgelist.Options, nodes bool) error {
	for name, delimiter := range edgelist.Delimiters {
		if options.Delimiter == string(delimiter) {
			options.Delimiter = name
		}
	}
	_, known := edgelist.Delimiters[options.Delimiter]
	switch {
	case !known && options.Delimiter != "":
		return fmt.Errorf("--delimiter %q: want comma, semicolon, pipe, tab or space", options.Delimiter)
	case !nodes && options.Columns != nil:
		return edgelist.CheckColumns(options.Columns)
	case nodes && options.Type != "":
		return errors.New("--type is for edges: nodes take --label")
	case nodes && options.Columns == nil && options.Header != nil && !*options.Header:
		return errors.New("a table of nodes with no header needs --columns, such as --columns id,label,age")
	case slices.Contains(options.Labels, ""):
		return errors.New("--label cannot be empty")
	}
	return nil
}

// A graphFile is one whose start has been looked at.
type graphFile struct {
	options edgelist.Options
	content edgelist.Content
	// bytes has the whole file, and can be read once.
	bytes io.Reader
	size  int64
	// again can read the file once more. It is nil for stdin and for a pipe.
	again io.ReaderAt
}

func withGraphFile(ctx context.Context, name string, options edgelist.Options, fn func(graphFile) error) error {
	return withFile(name, func(file *os.File, size int64) error {
		rest, stop := interruptible(ctx, file)
		defer stop()
		start, err := io.ReadAll(io.LimitReader(rest, graphStartBytes))
		if err != nil {
			return err
		}
		f := graphFile{options: options, bytes: io.MultiReader(bytes.NewReader(start), rest), size: size}
		if size >= 0 && file != os.Stdin {
			f.again = file
		}
		text, err := io.ReadAll(withoutMark(bytes.NewReader(start)))
		if err != nil {
			return err
		}
		f.content = edgelist.Recognize(text, options)
		return fn(f)
	})
}

// printReading says how a file was taken, and what in it was passed over.
func printReading(rows int, shape edgelist.Shape, tally edgelist.Tally) {
	if rows > 0 {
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
	note(tally.Vertices, "row", "passed over %s with a vertex and no edge; in APOC's file, --nodes imports those")
	note(tally.Edges, "row", "passed over %s with an edge; import the file without --nodes for those")
	note(tally.Undirected, "undirected row", "put an edge each way for %s")
}
