// Package edgelist reads lists of edges as people have them: with commas, semicolons, pipes, tabs or spaces between the columns.
package edgelist

import (
	"bufio"
	"encoding/csv"
	"errors"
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
}

// A Tally counts the lines that were not one edge each.
type Tally struct {
	Comments   int `json:"comment_lines"`
	Headers    int `json:"repeated_headers,omitzero"`
	Vertices   int `json:"vertex_rows,omitzero"`
	Undirected int `json:"undirected_rows,omitzero"`
}

// A Reader reads one list.
type Reader struct {
	// Shape is what it takes the file to be.
	Shape

	layout  layout
	options Options
	rows    *csv.Reader
	input   *csvText
	sample  []row
	err     error // which came after the sample
	tally   Tally
	// ends has the role of each vertex so far, if the layout has two spaces.
	ends map[string]string

	// pending are the edges of line that have not been returned.
	pending []graph.Edge
	line    int
}

// NewReader reads the start of UTF-8 text. If that can be taken in more than one way, it says why.
func NewReader(text io.Reader, options Options) (*Reader, error) {
	buffered := bufio.NewReaderSize(text, maxRow)
	peeked, err := buffered.Peek(maxRow)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	s, err := readStart(peeked, options)
	if err != nil {
		return nil, err
	}
	r := &Reader{Shape: Shape{Delimiter: s.delimiter, Titles: s.titles}, options: options, input: s.asCSV(buffered), ends: map[string]string{}}
	r.rows = newCSVReader(r.input, r.Delimiter)
	for r.err == nil && len(r.sample) < sampleRows {
		var next row
		next, r.err = r.readRow()
		if r.err == nil {
			r.sample = append(r.sample, next)
		}
	}
	if len(r.sample) == 0 {
		return r, nil
	}
	if r.layout, err = findLayout(s, r.sample, options); err != nil {
		return nil, fmt.Errorf("line %d: %w", r.sample[0].line, err)
	}
	r.Header, r.Columns = r.layout.header != nil, columnNames(r.layout.columns)
	if r.Header {
		r.sample = r.sample[1:]
	}
	if r.Header && len(r.sample) > 0 && isRule(r.sample[0]) {
		r.sample = r.sample[1:]
	}
	return r, nil
}

// Tally is of the lines that have been read so far.
func (r *Reader) Tally() Tally {
	r.tally.Comments = r.input.comments
	return r.tally
}

// readRow returns the next that is not empty.
func (r *Reader) readRow() (row, error) {
	for {
		cells, err := r.rows.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return row{}, fmt.Errorf("line %d: %w: put the whole name in quotes, and double each quote in it", parse.StartLine, parse.Err)
		} else if err != nil {
			return row{}, err
		}
		line, _ := r.rows.FieldPos(0)
		if cells := tidy(cells); len(cells) > 0 {
			return row{line, cells}, nil
		}
	}
}

func (r *Reader) nextRow() (next row, err error) {
	if len(r.sample) > 0 {
		next, r.sample = r.sample[0], r.sample[1:]
		return next, nil
	}
	if r.err == nil {
		next, r.err = r.readRow()
	}
	return next, r.err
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
