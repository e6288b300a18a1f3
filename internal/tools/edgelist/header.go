package edgelist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A row that is taken for a header or a title is not imported. So that takes evidence beside its words,
// which may be the names of vertices too.

// numbered is a heading such as node1, which a vertex may be called as well.
var numbered = regexp.MustCompile(`^(.*\D)\d+$`)

// startsWithHeader fails if the first row may be a header, and may be an edge.
func startsWithHeader(rows []row, options Options) (bool, error) {
	first, body := rows[0].cells, without(rows[1:], rows[0].cells)
	roles := namedRoles(first)
	switch {
	case namesBothEnds(roles):
		return isFirstRowHeader(first, body)
	case options.SIF:
		return false, nil
	case options.Columns == nil && isMatrix(first, body):
		return false, errMatrix
	case options.Columns == nil && isVertexTable(first):
		return false, errVertexTable
	case len(first) > maxGuessedColumns:
		return false, nil
	case startsWithIndex(first, body):
		return true, nil
	case len(first) > 1 && first[0] == "V1" && first[1] == "V2" && len(body) > 0 && !hasSiblings("V1", body):
		if allNumbers(cellsAt(body, 0)) {
			return true, nil
		}
		return false, mayBeHeader(errors.New("it has V1 and V2, as R calls columns"))
	}
	return false, mayBeHeader(checkNoHeader(roles, first, rows[1:]))
}

// isFirstRowHeader is given one that names both ends.
func isFirstRowHeader(first []string, body []row) (bool, error) {
	source, target := endNames(first)
	if slices.Contains(namedRoles(first), kind) || standsApart(first, body) {
		return true, nil
	}
	switch headAndTail := strings.HasPrefix(simplified(source), "head"); {
	case headAndTail && fitsAsEdge(first, body):
		return false, nil
	case headAndTail:
		return false, mayBeHeader(fmt.Errorf("it has %.40q and %.40q", source, target))
	case len(first) > 3:
		return true, nil
	case hasSiblings(source, body), recurs(source, body) && recurs(target, body):
		return false, mayBeHeader(fmt.Errorf("it has %.40q and %.40q, and there are vertices with such names", source, target))
	case len(first) == 3 && (slices.Contains(cellsAt(body, 2), first[2]) || number.MatchString(first[2]) && allNumbers(cellsAt(body, 2))):
		return false, mayBeHeader(fmt.Errorf("it has %.40q and %.40q, though with a third cell like those below", source, target))
	}
	return true, nil
}

func mayBeHeader(why error) error {
	if why == nil {
		return nil
	}
	return fmt.Errorf("%w, so it may name the columns: give --header if it does, or --header=false if it is an edge", why)
}

// checkNoHeader says what sets the first row apart from an edge.
func checkNoHeader(roles, first []string, body []row) error {
	for i, cell := range first {
		below := cellsAt(body, i)
		switch {
		case isWordAboveNumbers(cell, below):
			return fmt.Errorf("it has %.40q above a column of numbers", cell)
		case i == 1 && first[0] == "0" && counts(first) && len(below) > 0 && !hasNumber(slices.Concat(cellsAt(body, 0), below)):
			return errors.New("it counts from 0 above columns of names, as pandas does")
		case roles[i] != "" && !recurs(cell, body): // a vertex that is called "start" is likely to come up again
			return fmt.Errorf("it has %.40q", cell)
		}
	}
	return nil
}

// isBelowTitle reports whether rows[i], which names both ends, is a header below a title.
// If not, all are rows like any other. It fails where the file does not show which.
func isBelowTitle(rows []row, i int, delimiter string, announced bool) (bool, error) {
	header, body := rows[i].cells, without(rows[i+1:], rows[i].cells)
	mayBeEdges := slices.DeleteFunc(slices.Clone(rows[:i]), func(r row) bool {
		return len(filledCells(r)) < 2 || delimiter == "space" && len(r.cells) != len(header)
	})
	if len(mayBeEdges) == 0 {
		return true, nil
	}
	apart := standsApart(header, body)
	if !apart && fitsAsEdge(header, slices.Concat(rows[:i], body)) {
		return false, nil
	}
	var (
		above          = filledCells(mayBeEdges[0])
		source, target = endNames(header)
		// Unlike from and to, or start and end, these are seldom a pair of words in a list.
		usual   = strings.EqualFold(source, "source") && strings.EqualFold(target, "target")
		capital = isCapitalized(above[0])
		alone   = len(mayBeEdges) == 1 && !recurs(above[0], body) && !recurs(above[1], body)
	)
	switch {
	case capital && alone && (apart || usual):
		return true, nil
	case apart, !announced && (usual && (capital || alone) || capital && alone):
		return false, fmt.Errorf("line %d looks like a header, but line %d above it may be an edge: "+
			"put # before each line of a title, or if both are edges, give --header=false", rows[i].line, mayBeEdges[0].line)
	}
	return false, nil
}

// endNames returns the headings of the two ends.
func endNames(header []string) (source, target string) {
	roles := namedRoles(header)
	return header[slices.Index(roles, from)], header[slices.Index(roles, to)]
}

// standsApart reports whether a row that names both ends is written unlike those below: in words above numbers,
// or with a capital above names that have none.
func standsApart(header []string, body []row) bool {
	for i, cell := range header[:min(len(header), maxGuessedColumns)] {
		if isWordAboveNumbers(cell, cellsAt(body, i)) {
			return true
		}
	}
	source, _ := endNames(header)
	sources := cellsAt(body, slices.Index(header, source))
	return isCapitalized(source) && len(sources) > 0 && !slices.ContainsFunc(sources, isCapitalized)
}

// fitsAsEdge reports whether a row that names both ends has a weight, or vertices like those of the other rows.
func fitsAsEdge(cells []string, others []row) bool {
	source, target := endNames(cells)
	return hasNumber(cells) || recurs(source, others) || recurs(target, others) || hasSiblings(source, others)
}

// mayRepeat reports whether a later row that equals the header is the header again, as in two files put together.
// Below a header such as 0,1 or node1,node2 it is an edge.
func mayRepeat(header []string, body []row) bool {
	body = without(body, header)
	return namesBothEnds(namedRoles(header)) && (len(header) > 2 || !fitsAsEdge(header, body))
}

func isWordAboveNumbers(cell string, below []string) bool {
	return cell != "" && !number.MatchString(cell) && allNumbers(below)
}

func isCapitalized(name string) bool {
	first, _ := utf8.DecodeRuneInString(name)
	return unicode.IsUpper(first)
}

// hasSiblings reports whether a name such as node1 has others such as node7 below it.
func hasSiblings(name string, body []row) bool {
	stem := numbered.FindStringSubmatch(name)
	isSibling := func(cell string) bool {
		return numbered.MatchString(cell) && numbered.FindStringSubmatch(cell)[1] == stem[1]
	}
	return stem != nil && slices.ContainsFunc(body, func(r row) bool { return slices.ContainsFunc(r.cells, isSibling) })
}

// startsWithIndex knows the header of pandas or R by its empty corner, whatever the columns are called.
func startsWithIndex(first []string, body []row) bool {
	index := cellsAt(body, 0)
	if len(first) < 3 || len(index) == 0 || !isIndex(first[0], index) {
		return false
	}
	return counts(first[1:]) || !slices.ContainsFunc(first[1:], func(cell string) bool { return number.MatchString(cell) || recurs(cell, body) })
}
