// Package edgelist reads lists of edges as people have them: with commas, semicolons, pipes, tabs or spaces between the columns.
package edgelist

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/picketdb/picket/graph"
)

// sampleRows is how many are looked at before the first is returned.
const sampleRows = 100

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
}

// A Reader reads one list.
type Reader struct {
	// Shape is what it takes the file to be.
	Shape

	options Options
	rows    *csv.Reader
	input   *uncommented
	sample  []row
	err     error // which came after the sample
}

type row struct {
	line  int
	cells []string
}

// NewReader reads the start of UTF-8 text. If that can be taken in more than one way, it says why.
func NewReader(text io.Reader, options Options) (*Reader, error) {
	buffered := bufio.NewReaderSize(text, maxRow)
	start, err := buffered.Peek(maxRow)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := checkFormat(start); err != nil {
		return nil, err
	}
	r, mark := &Reader{options: options}, byte('#')
	if bytes.HasPrefix(start, []byte("% ")) {
		mark = '%'
	}
	if r.Delimiter = options.Delimiter; r.Delimiter == "" {
		// Any fault in it comes up again when it is read as rows.
		plain, _ := io.ReadAll(uncomment(bytes.NewReader(start), mark, true))
		if r.Delimiter, err = findDelimiter(string(plain)); err != nil {
			return nil, err
		}
	}
	r.input = uncomment(buffered, mark, r.Delimiter == "space")
	r.rows = csv.NewReader(r.input)
	r.rows.Comma, r.rows.FieldsPerRecord = Delimiters[r.Delimiter], -1
	r.rows.TrimLeadingSpace = r.rows.Comma != '\t'
	for r.err == nil && len(r.sample) < sampleRows {
		var next row
		if next, r.err = r.readRow(); r.err == nil {
			r.sample = append(r.sample, next)
		}
	}
	if len(r.sample) == 0 {
		return r, nil
	}
	if err := r.findColumns(r.sample, options); err != nil {
		return nil, fmt.Errorf("line %d: %w", r.sample[0].line, err)
	}
	if r.Header {
		r.sample = r.sample[1:]
	}
	return r, nil
}

// Comments is how many lines have been passed over as such.
func (r *Reader) Comments() int { return r.input.comments }

// readRow returns the next that is not empty, without the empty cells at its end.
func (r *Reader) readRow() (row, error) {
	for {
		cells, err := r.rows.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return row{}, fmt.Errorf("line %d: %w: put the whole name in quotes, and double each quote in it", parse.StartLine, parse.Err)
		} else if err != nil {
			return row{}, err
		}
		line, _ := r.rows.FieldPos(0)
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) > 0 {
			return row{line, cells}, nil
		}
	}
}

// Next returns an edge and its line, or io.EOF.
func (r *Reader) Next() (graph.Edge, int, error) {
	var next row
	if len(r.sample) > 0 {
		next, r.sample = r.sample[0], r.sample[1:]
	} else if r.err != nil {
		return graph.Edge{}, 0, r.err
	} else if next, r.err = r.readRow(); r.err != nil {
		return graph.Edge{}, 0, r.err
	}
	e, err := r.edge(next.cells)
	if err != nil {
		return e, 0, fmt.Errorf("line %d: %w", next.line, err)
	}
	return e, next.line, nil
}

func (r *Reader) edge(cells []string) (graph.Edge, error) {
	e := graph.Edge{Type: r.options.Type}
	// Between spaces no cell can be empty, so a row of another length has a name with a space in it.
	if len(cells) > len(r.Columns) || r.rows.Comma == ' ' && len(cells) < len(r.Columns) {
		return e, fmt.Errorf("it has %d columns, and the file has %d (%s): put a name with a %s in it in double quotes, or name each column with --columns",
			len(cells), len(r.Columns), strings.Join(r.Columns, ", "), r.Delimiter)
	}
	for i, cell := range cells {
		switch column := r.Columns[i]; {
		case !utf8.ValidString(cell) || strings.ContainsRune(cell, 0):
			return e, fmt.Errorf("%.40q is not UTF-8 text: save the file as UTF-8", cell)
		case strings.HasPrefix(cell, "\ufeff"):
			return e, errors.New("it starts with a byte order mark, as another file would: import each file by itself")
		case cell == "" || column == ignored:
		case column == from:
			e.From = cell
		case column == to:
			e.To = cell
		case column == kind:
			e.Type = cell
		case e.Properties == nil:
			e.Properties = map[string]string{column: cell}
		default:
			e.Properties[column] = cell
		}
	}
	if e.From == "" || e.To == "" {
		return e, fmt.Errorf("an edge needs two vertices that are not empty, with a %s between them", r.Delimiter)
	}
	return e, nil
}
