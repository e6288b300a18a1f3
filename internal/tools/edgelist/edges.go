package edgelist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/picketdb/picket/graph"
)

var (
	rule = regexp.MustCompile(`^[-:+]*--[-:+]*$`)
	// total is how a spreadsheet's last row starts.
	total = regexp.MustCompile(`^(Grand )?(Total|TOTAL)s?:?$`)

	noValues    = []string{"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", `\N`}
	sheetErrors = []string{"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
)

// isRule knows the line that Markdown and SQL shells draw under a header.
func isRule(r row) bool {
	return !slices.ContainsFunc(r.cells, func(cell string) bool { return cell != "" && !rule.MatchString(cell) })
}

// edges returns those of a row, which may have none.
func (r *Reader) edges(cells []string) ([]graph.Edge, error) {
	if err := checkText(cells); err != nil {
		return nil, err
	}
	switch {
	case r.layout.repeats && slices.Equal(cells, r.layout.header):
		r.tally.Headers++
		return nil, nil
	case r.layout.sif:
		return r.sifEdges(cells)
	}
	e, undirected, err := r.edge(cells)
	if err != nil {
		return nil, err
	}
	if r.layout.vertexRows && e.From == "" && e.To == "" {
		r.tally.Vertices++
		return nil, nil
	}
	if err := cmp.Or(r.checkEnds(e), r.checkSpaces(e)); err != nil {
		return nil, err
	}
	if !undirected || e.From == e.To {
		return []graph.Edge{e}, nil
	}
	r.tally.Undirected++
	return []graph.Edge{e, {From: e.To, To: e.From, Type: e.Type, Properties: e.Properties}}, nil
}

func checkText(cells []string) error {
	for _, cell := range cells {
		if strings.ContainsRune(cell, 0) {
			return fmt.Errorf("%.40q has a zero byte: remove it, or if the file is UTF-16, save it as UTF-8", cell)
		}
		if !utf8.ValidString(cell) {
			return fmt.Errorf("%.40q is not UTF-8 text: save the file as UTF-8", cell)
		}
		if strings.HasPrefix(cell, "\ufeff") {
			return errors.New("it starts with a byte order mark, as another file would: import each file by itself")
		}
	}
	return nil
}

func (r *Reader) sifEdges(cells []string) (edges []graph.Edge, err error) {
	if len(cells) == 1 {
		r.tally.Vertices++
		return nil, nil
	}
	if len(cells) == 2 || slices.Contains(cells, "") {
		return nil, errors.New("a row of a SIF file is a vertex alone, or a vertex, a type and the vertices that it leads to")
	}
	for _, target := range cells[2:] {
		edges = append(edges, graph.Edge{From: cells[0], To: target, Type: cells[1]})
	}
	return edges, nil
}

func (r *Reader) edge(cells []string) (e graph.Edge, undirected bool, err error) {
	// Between spaces no cell can be empty, so a row of another length has a name with a space in it.
	if len(cells) > len(r.Columns) || r.rows.Comma == ' ' && len(cells) < len(r.Columns) {
		return e, false, fmt.Errorf("it has %d columns, and the file has %d (%s): put a name with a %s in it in double quotes, or name each column with --columns",
			len(cells), len(r.Columns), strings.Join(r.Columns, ", "), r.Delimiter)
	}
	e.Type = r.options.Type
	for i, cell := range cells {
		switch c := r.layout.columns[i]; {
		case cell == "" || c.role == ignored:
		case c.role == from:
			e.From = cell
		case c.role == to:
			e.To = cell
		case c.role == kind:
			e.Type = cell
		case c.role == direction && isNoDirection(cell):
			return e, false, fmt.Errorf("it has %.40q where the rows above say Directed or Undirected: correct it, or if all are types, import the file into an empty graph with --columns", cell)
		case c.role == direction:
			undirected = cell == "Undirected"
		case c.role == dictionary:
			err = setAttributes(&e, cell)
		default:
			setProperty(&e, c.property, cell)
		}
	}
	return e, undirected, err
}

func setProperty(e *graph.Edge, name, value string) {
	if e.Properties == nil {
		e.Properties = map[string]string{}
	}
	e.Properties[name] = value
}

func setAttributes(e *graph.Edge, cell string) error {
	attributes, err := parseDictionary(cell)
	for name, value := range attributes {
		switch {
		case value == "":
		case name == kind:
			e.Type = value
		default:
			setProperty(e, name, value)
		}
	}
	return err
}

// checkEnds refuses a row that is no edge, though it may have the cells of one.
func (r *Reader) checkEnds(e graph.Edge) error {
	switch {
	case e.From == "" || e.To == "":
		return fmt.Errorf("an edge needs two vertices that are not empty, with a %s between them", r.Delimiter)
	case r.options.Columns == nil && (r.isMissing(e.From) || r.isMissing(e.To)):
		return fmt.Errorf("%.40q to %.40q has an end that stands for a missing value: remove the row, or if that is a name, give --columns", e.From, e.To)
	case r.layout.totals && total.MatchString(e.From) && number.MatchString(e.To):
		return fmt.Errorf("%q looks like the sum of the rows above: remove the row, or if that is a name, give --columns", e.From)
	}
	return nil
}

// isMissing knows what tools write for no value. As a vertex, it would join all the rows that have it.
// Among names, NA and None may be names too.
func (r *Reader) isMissing(end string) bool {
	return slices.Contains(sheetErrors, end) || r.layout.fromR && end == "NA" || r.layout.numbered && slices.Contains(noValues, end)
}

// checkSpaces keeps person 1 and movie 1 from becoming one vertex.
func (r *Reader) checkSpaces(e graph.Edge) error {
	if !r.layout.twoSpaces {
		return nil
	}
	r.ends[e.From] = cmp.Or(r.ends[e.From], from)
	r.ends[e.To] = cmp.Or(r.ends[e.To], to)
	shared := e.To
	if r.ends[e.From] != from {
		shared = e.From
	} else if r.ends[e.To] == to {
		return nil
	}
	return fmt.Errorf("the file keeps the ids of its two ends apart, and %.40q is at both, so two vertices would become one: "+
		"put a prefix on each end's ids, or if they are the same vertices, give --columns", shared)
}
