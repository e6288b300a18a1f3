package edgelist

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/picketdb/picket/internal/cypher/value"
)

// markdownFence closes a table that was copied as a block of code. The line that opens it is a title.
const markdownFence = "```"

// A Node is one row of a table of nodes.
type Node struct {
	// Name is its id in the file, by which edges refer to it.
	Name string
	// Labels are sorted, and each there once.
	Labels []string
	// Properties does not have the name.
	Properties value.Map
	Line       int
	// Size is about how many bytes it takes.
	Size int
}

// nodeRows reads the rows of a table that are nodes.
type nodeRows struct {
	*table
	layout  *nodeLayout
	options Options
	// header is the first row, if that names the columns.
	header []string
	tally  Tally
}

func openNodeRows(text io.Reader, options Options) (*nodeRows, error) {
	t, err := openTable(text, options, (*start).findNodeHeader)
	if err != nil {
		return nil, err
	}
	r := &nodeRows{table: t, options: options, layout: &nodeLayout{}}
	if len(t.sample) == 0 {
		return r, nil
	}
	first := t.sample[0]
	err = r.readHeader(first.cells)
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", first.line, err)
	}
	return r, nil
}

func (r *nodeRows) readHeader(first []string) (err error) {
	hasHeader := r.options.Columns == nil || findID(first) >= 0
	if r.options.Header != nil {
		hasHeader = *r.options.Header
	} else if findID(first) < 0 && hasHeader && hasNumber(first) {
		return errors.New("it looks like a node, and not like a header: name the columns with --columns, or if it is one, give --header")
	}
	if hasHeader {
		r.header = first
		r.skipHeader()
	}
	headings := r.options.Columns
	if headings == nil {
		headings = r.header
	}
	err = checkText(headings)
	if err != nil {
		return err
	}
	r.layout, err = newNodeLayout(headings, r.sample)
	return err
}

// all yields rows that have an id and a cell for each column. An error is the last that it yields.
func (r *nodeRows) all(yield func(row, error) bool) {
	for {
		next, err := r.nextRow()
		switch {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			yield(next, err)
			return
		case slices.Equal(next.cells, []string{markdownFence}):
			continue
		case slices.Equal(next.cells, r.header):
			r.tally.Headers++
			continue
		case r.layout.hasEdgeRows && next.cells[0] == "" && len(next.cells) > slices.Index(r.header, "_start"):
			r.tally.Edges++
			continue
		}
		next.cells, err = r.complete(next.cells)
		if err != nil {
			yield(next, fmt.Errorf("line %d: %w", next.line, err))
			return
		}
		if !yield(next, nil) {
			return
		}
	}
}

// complete adds the empty cells at a row's end, and refuses a row that is no node.
func (r *nodeRows) complete(cells []string) ([]string, error) {
	width := len(r.layout.columns)
	// Between spaces no cell can be empty, so a row of another length has a value with a space in it.
	if len(cells) > width || r.start.delimiter == "space" && len(cells) < width {
		return nil, fmt.Errorf("it has %d columns, and the file has %d: put a value with a %s in it in double quotes, or name each column with --columns",
			len(cells), width, r.start.delimiter)
	}
	cells = append(cells, make([]string, width-len(cells))...)
	id, isGuarded := cells[r.layout.id], r.options.Columns == nil
	switch {
	case id == "":
		return nil, fmt.Errorf("a node needs an id, and the column %.40q is empty", r.layout.columns[r.layout.id].heading)
	case isGuarded && slices.Contains(sheetErrors, id):
		return nil, fmt.Errorf("the id %q stands for a missing value: remove the row, or if that is a name, give --columns", id)
	case isGuarded && total.MatchString(id) && allNumbers(filledCells(row{cells: cells[r.layout.id+1:]})):
		return nil, fmt.Errorf("%q looks like the sum of the rows above: remove the row, or if that is a name, give --columns", id)
	}
	return cells, checkText(cells)
}

// Nodes reads the surveyed text again, and yields its nodes. An error is the last that it yields.
func (s *Survey) Nodes(text io.Reader) iter.Seq2[Node, error] {
	return func(yield func(Node, error) bool) {
		rows, err := openNodeRows(text, s.options)
		if err == nil && len(rows.layout.columns) != len(s.layout.columns) {
			err = errors.New("the file has changed while it was read")
		}
		if err != nil {
			yield(Node{}, err)
			return
		}
		for next, err := range rows.all {
			var n Node
			if err == nil {
				n, err = s.node(next)
			}
			if !yield(n, err) || err != nil {
				return
			}
		}
	}
}

func (s *Survey) node(r row) (Node, error) {
	n := Node{Name: r.cells[s.layout.id], Labels: slices.Concat(s.options.Labels, s.layout.labels), Properties: value.Map{}, Line: r.line}
	for i, c := range s.layout.columns {
		cell := r.cells[i]
		n.Size += len(c.key) + len(cell)
		switch {
		case c.labels:
			n.Labels = append(n.Labels, splitLabels(cell)...)
		case c.key != "" && !s.types[i].isEmpty(cell):
			v, err := s.types[i].parse(cell)
			if err != nil {
				return n, c.blame(r.line, err)
			}
			n.Properties[c.key] = v
		}
	}
	slices.Sort(n.Labels)
	n.Labels = slices.Compact(n.Labels)
	return n, nil
}

func (c nodeColumn) blame(line int, err error) error {
	return fmt.Errorf("line %d: in the column %.40q, %w", line, c.heading, err)
}
