package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/tools/edgelist"
	"github.com/picketdb/picket/internal/tools/nodeload"
)

// importNodes reads the file twice, so it first saves one that can be read only once.
func (a *app) importNodes(ctx context.Context, f graphFile, prefix string) (err error) {
	if f.again != nil {
		return a.loadNodes(ctx, f, prefix)
	}
	saved, err := os.CreateTemp("", "picket-nodes-")
	if err != nil {
		return fmt.Errorf("nodes from a pipe need a temporary file: %w", err)
	}
	defer func() { err = errors.Join(err, saved.Close(), os.Remove(saved.Name())) }()
	f.again = saved
	f.size, err = io.Copy(saved, f.bytes)
	if err != nil {
		return err
	}
	return a.loadNodes(ctx, f, prefix)
}

func (a *app) loadNodes(ctx context.Context, f graphFile, prefix string) error {
	survey, err := surveyNodes(ctx, f)
	if err != nil {
		return fmt.Errorf("%w\nNothing was committed before that", err)
	}
	n := &nodeImport{app: a, survey: survey, writer: nodeload.Writer{Prefix: prefix, Space: survey.Space}}
	l := &loader[edgelist.Node]{noun: "node", parse: n.parse, connect: n.connect}
	err = l.loadFrom(ctx, io.NewSectionReader(f.again, 0, f.size), f.size)
	if err != nil {
		return err
	}
	return n.print(l)
}

func surveyNodes(ctx context.Context, f graphFile) (*edgelist.Survey, error) {
	bar := newProgress("checking", f.size, true)
	defer bar.end()
	text, stop := decoded(ctx, io.TeeReader(io.NewSectionReader(f.again, 0, f.size), bar))
	defer stop()
	return edgelist.SurveyNodes(text, f.options)
}

// A nodeImport is the second reading of a table of nodes.
type nodeImport struct {
	app    *app
	survey *edgelist.Survey
	writer nodeload.Writer
	// clashes counts those that have been committed.
	clashes    int
	firstClash nodeload.Clash
}

func (n *nodeImport) parse(ctx context.Context, file io.Reader) iter.Seq2[row[edgelist.Node], error] {
	return func(yield func(row[edgelist.Node], error) bool) {
		text, stop := decoded(ctx, file)
		defer stop()
		for node, err := range n.survey.Nodes(text) {
			if !yield(row[edgelist.Node]{value: node, at: onLine(node.Line), size: node.Size}, err) {
				return
			}
		}
	}
}

func (n *nodeImport) connect(ctx context.Context, load func(committer[edgelist.Node]) error) error {
	return n.app.withDB(ctx, true, func(db *picket.DB) error {
		return load(func(ctx context.Context, rows []row[edgelist.Node]) (int64, error) { return n.commit(ctx, db, rows) })
	})
}

func (n *nodeImport) commit(ctx context.Context, db *picket.DB, rows []row[edgelist.Node]) (int64, error) {
	nodes := make([]edgelist.Node, len(rows))
	for i, r := range rows {
		nodes[i] = r.value
	}
	var clashes []nodeload.Clash
	revision, err := commit(ctx, db, func(tx *picket.Tx) (err error) {
		clashes, err = n.writer.Write(ctx, tx, nodes)
		return err
	})
	if err != nil {
		return 0, err
	}
	if n.clashes == 0 && len(clashes) > 0 {
		n.firstClash = clashes[0]
	}
	n.clashes += len(clashes)
	return revision, nil
}

func (n *nodeImport) print(l *loader[edgelist.Node]) error {
	notes := n.survey.Notes
	if n.clashes > 0 {
		notes = append(notes, fmt.Sprintf("warning: %s had only other labels before (%s); if two files use one id for different things, "+
			"those are now one node, so put a prefix on each file's ids", plural(n.clashes, "node"), n.firstClash))
	}
	if n.app.json {
		return printJSON(n.app, struct {
			Nodes    int   `json:"nodes"`
			Revision int64 `json:"revision"`
			edgelist.Tally
			edgelist.Shape
			Notes []string `json:"notes,omitempty"`
		}{l.rows, l.revision, n.survey.Tally, n.survey.Shape, notes})
	}
	printReading(l.rows, n.survey.Shape, n.survey.Tally)
	for _, note := range notes {
		fmt.Fprintln(os.Stderr, "picket:", note)
	}
	n.app.printf("imported %s\n", plural(l.rows, "node"))
	return nil
}
