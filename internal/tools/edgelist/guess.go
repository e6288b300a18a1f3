package edgelist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Columns that a file does not name are from, to, and then the rest. Only where its first rows speak strongly against that is it refused.

// maxGuessedColumns bounds the search for each cell of the first row in all the others.
const maxGuessedColumns = 200

// nameThem gives no order as an example, since whoever copied it could store wrong edges.
const nameThem = "list them in order with --columns, where each is from, to, type, - to leave it out, or a property's name"

var (
	errMatrix      = errors.New("it looks like an adjacency matrix" + convert)
	errVertexTable = errors.New("it looks like a table of vertices, since its header names no two ends: " +
		"if it has edges, give --columns, and --header if it has one")

	vertexID = regexp.MustCompile(`(?i)^(.*:ID(\(.*\))?|~id|_id|id|suid)$`)
	// vertexName follows the id in a table of vertices. Neo4j's and Neptune's have a markedLabel anywhere.
	vertexName = regexp.MustCompile(`(?i)^(label|name|shared name)$`)
)

// isMatrix looks for a header that names the rows again, in their order.
func isMatrix(header []string, body []row) bool {
	names, rows := header[1:], cellsAt(body, 0)
	if len(body) >= sampleRows-1 {
		names = names[:min(len(names), len(rows))]
	}
	return header[0] == "" && len(names) > 1 && slices.Equal(names, rows) && allNumbers(body[0].cells[1:])
}

func isVertexTable(header []string) bool {
	return len(header) > 1 && vertexID.MatchString(header[0]) &&
		(vertexName.MatchString(header[1]) || slices.ContainsFunc(header, markedLabel.MatchString))
}

// checkSameSpelling knows how pandas writes a column of whole numbers once it has had a missing value.
func checkSameSpelling(column, other []string) error {
	if !allNumbers(column) || slices.ContainsFunc(column, func(end string) bool { return !strings.HasSuffix(end, ".0") }) {
		return nil
	}
	for _, end := range column {
		if whole := strings.TrimSuffix(end, ".0"); slices.Contains(other, whole) {
			return fmt.Errorf("it has both %s and %s, which would be two vertices: write them alike, or if they are two, give --columns", whole, end)
		}
	}
	return nil
}

// guessEnds is for a header that names neither end. They are its first two columns, but for an index or a relation between them.
func guessEnds(roles, header []string, body []row) error {
	switch {
	case isMatrix(header, body):
		return errMatrix
	case isVertexTable(header):
		return errVertexTable
	}
	first := 0
	if isIndex(header[0], cellsAt(body, 0)) {
		first = 1
	}
	width, second := len(header)-first, first+1
	if width < 2 {
		return nil // and the columns lack an end
	}
	doubtful := header[first] == ""
	// A column that is called just "type" may hold vertices, as in field,type,size.
	relationIsSecond := roles[second] == kind && simplified(header[second]) != "type"
	switch {
	case width == 3 && relationIsSecond:
		doubtful = doubtful || simplified(header[first]) == "tail"
		second++
	case width > 2:
		doubtful = doubtful || relationIsSecond || roles[first] == kind ||
			endsMayBeOthers(cellsAt(body, first), cellsAt(body, second), cellsAt(body, second+1)) != nil
	}
	if doubtful {
		return fmt.Errorf("its header (%.200s) does not show which columns are the ends: %s", strings.Join(header, ", "), nameThem)
	}
	roles[first], roles[second] = from, to
	return nil
}

// guessColumns is for rows with no header.
func guessColumns(rows []row) ([]column, error) {
	first, second, third := cellsAt(rows, 0), cellsAt(rows, 1), cellsAt(rows, 2)
	switch width := len(rows[0].cells); {
	case width < 2:
		return nil, fmt.Errorf("%.40q is not an edge: want two vertices, with a comma, tab or space between; put # before a title", rows[0].cells[0])
	case width == 2:
		return namedColumns(from, to), nil
	case width > 3 && len(rows) == width && !slices.ContainsFunc(rows, isNotBits):
		return nil, errMatrix
	case width > 3:
		return nil, fmt.Errorf("it has %d columns and no header that is known: give --header if this row names them, or %s", width, nameThem)
	case allNumbers(third):
		return namedColumns(from, to, "weight"), nil
	case hasNumber(third):
		return nil, errors.New("the third column has both numbers and words: give --columns from,to,type if it is a type, or from,to,weight if it is a weight")
	}
	if err := endsMayBeOthers(first, second, third); err != nil {
		return nil, err
	}
	if len(rows) >= 4 && distinct(second) < distinct(third) {
		return nil, eitherIsType("the second column has fewer different words than the third", second[0])
	}
	return namedColumns(from, to, kind), nil
}

func isNotBits(r row) bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool { return cell != "0" && cell != "1" })
}

// endsMayBeOthers fails if the third column shares names with one of the first two, and those share none.
// Numbers show nothing, since a weight is often a vertex's number too.
func endsMayBeOthers(first, second, third []string) error {
	switch {
	case len(second) == 0 || hasNumber(third) || overlap(first, second):
	case overlap(first, third):
		return eitherIsType("the third column has names from the first, and the second has none", second[0])
	case counts(first) && overlap(second, third):
		return errors.New("the first column may only number the rows: give --columns=-,from,to if it does, or --columns from,to,type if those are vertices")
	}
	return nil
}

func eitherIsType(why, second string) error {
	return fmt.Errorf("%s, so either may be the type: give --columns from,to,type if %.40q is a vertex, or from,type,to if it is a type", why, second)
}
