// Package edgelist reads lists of edges, and the tables of their nodes, as people have them:
// with commas, semicolons, pipes, tabs or spaces between the columns.
package edgelist

import (
	"fmt"
	"io"

	"github.com/picketdb/picket/graph"
)

// Options settle what a file leaves open. The zero Options have everything worked out from the file.
type Options struct {
	// Delimiter is a key of Delimiters.
	Delimiter string
	// Header says whether the first row names the columns.
	Header *bool
	// Columns name them in its place.
	Columns []string
	// Type is that of an edge that has none.
	Type string
	// SIF is set for Cytoscape's format, which only a file's name shows.
	SIF bool
	// Labels are given to every node.
	Labels []string
}

// A Tally counts the lines that were not one edge or node each.
type Tally struct {
	Comments   int `json:"comment_lines"`
	Headers    int `json:"repeated_headers,omitzero"`
	Vertices   int `json:"vertex_rows,omitzero"`
	Edges      int `json:"edge_rows,omitzero"`
	Undirected int `json:"undirected_rows,omitzero"`
}

// A Reader reads one list.
type Reader struct {
	// Shape is what it takes the file to be.
	Shape

	*table
	layout  layout
	options Options
	tally   Tally
	// ends has the role of each vertex so far, if the layout has two spaces.
	ends map[string]string

	// pending are the edges of line that have not been returned.
	pending []graph.Edge
	line    int
}

// NewReader reads the start of UTF-8 text. If that can be taken in more than one way, it says why.
func NewReader(text io.Reader, options Options) (*Reader, error) {
	t, err := openTable(text, options, (*start).findEdgeHeader)
	if err != nil {
		return nil, err
	}
	r := &Reader{Shape: Shape{Delimiter: t.start.delimiter, Titles: t.start.titles}, table: t, options: options, ends: map[string]string{}}
	if len(r.sample) == 0 {
		return r, nil
	}
	if r.layout, err = findLayout(t.start, r.sample, options); err != nil {
		return nil, fmt.Errorf("line %d: %w", r.sample[0].line, err)
	}
	r.Header, r.Columns = r.layout.header != nil, columnNames(r.layout.columns)
	if r.Header {
		r.skipHeader()
	}
	return r, nil
}

// Tally is of the lines that have been read so far.
func (r *Reader) Tally() Tally {
	r.tally.Comments = r.input.comments
	return r.tally
}

// Next returns an edge and its line, or io.EOF.
func (r *Reader) Next() (graph.Edge, int, error) {
	for len(r.pending) == 0 {
		next, err := r.nextRow()
		if err != nil {
			return graph.Edge{}, 0, err
		}
		r.line = next.line
		if r.pending, err = r.edges(next.cells); err != nil {
			return graph.Edge{}, 0, fmt.Errorf("line %d: %w", next.line, err)
		}
	}
	e := r.pending[0]
	r.pending = r.pending[1:]
	return e, r.line, nil
}
