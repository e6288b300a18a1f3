package edgelist

import (
	"bytes"
	"regexp"
	"slices"
)

// The headings that tell a table of nodes. The marked ones are those of Neo4j's importer and Neptune.
var (
	markedID    = regexp.MustCompile(`(?i)^(?:(.*):ID(?:\((.*)\))?\s*(\{.*\})?|~id)$`)
	markedLabel = regexp.MustCompile(`(?i)^(.*:LABEL|~label|_labels)$`)
	plainID     = regexp.MustCompile(`(?i)^(_|(node|vertex)[ _]?)?id$`)
	plainName   = regexp.MustCompile(`(?i)^name(:string)?$`)
	plainLabel  = regexp.MustCompile(`(?i)^labels?$`)
	// ownID is such as personId or user_id. Anywhere but in the first column, it is likely to be another node's.
	ownID = regexp.MustCompile(`(\p{Ll}I[dD]|[ _](?i:id))$`)
)

// A Content is what the start of a file shows its rows to be.
type Content int

// The contents.
const (
	// Edges is also the content of a file that shows nothing.
	Edges Content = iota
	// MaybeNodes has a first row that may head a table of nodes, and may be an edge or head a list of them.
	MaybeNodes
	Nodes
)

// Recognize is given the start of UTF-8 text. Whatever can be read as edges is never Nodes, since scripts depend on that reading.
func Recognize(text []byte, options Options) Content {
	saysEdges := options.Columns != nil || options.Type != "" || options.SIF || options.Header != nil && !*options.Header
	if saysEdges {
		return Edges
	}
	t, err := openTable(bytes.NewReader(text), options, (*start).findNodeHeader)
	if err != nil || len(t.sample) == 0 {
		return Edges // and their reader says what is wrong
	}
	header := t.sample[0].cells
	if findID(header) < 0 || namesBothEnds(namedRoles(header)) {
		return Edges
	}
	_, err = NewReader(bytes.NewReader(text), options)
	if err != nil && isNodeHeader(header) {
		return Nodes
	}
	return MaybeNodes
}

// isNodeHeader is given one that has ids. With only an id and a label, far apart, the columns between may be an edge's ends.
func isNodeHeader(header []string) bool {
	has := func(heading *regexp.Regexp) bool { return slices.ContainsFunc(header, heading.MatchString) }
	return len(header) == 1 || has(markedID) || has(markedLabel) ||
		has(plainName) && (has(plainID) || has(plainLabel)) ||
		plainID.MatchString(header[0]) && plainLabel.MatchString(header[1])
}

// findID returns the column whose heading says best that it has the ids, or -1.
func findID(header []string) int {
	for _, heading := range []*regexp.Regexp{markedID, plainID} {
		i := slices.IndexFunc(header, func(cell string) bool { return heading.MatchString(cell) || heading.MatchString(untyped(cell)) })
		if i >= 0 {
			return i
		}
	}
	first := slices.IndexFunc(header, func(cell string) bool { return !isIndex(cell, nil) })
	if first >= 0 && ownID.MatchString(untyped(header[first])) {
		return first
	}
	return slices.IndexFunc(header, plainName.MatchString)
}

func untyped(heading string) string { return valueType.ReplaceAllString(heading, "") }

// findNodeHeader looks for a row that names the ids. It shows the delimiter, and narrower rows above it are a title.
func (s *start) findNodeHeader(options Options) error {
	for _, delimiter := range s.possibleDelimiters() {
		rows := s.rows(delimiter)
		widestAbove := 1
		for i, r := range rows[:min(len(rows), maxTitles+1)] {
			width := len(filledCells(r))
			if width > widestAbove && findID(r.cells) >= 0 && fitsRowBelow(rows, i, delimiter) {
				s.takeHeader(rows, i, delimiter)
				return nil
			}
			widestAbove = max(widestAbove, width)
		}
	}
	// In a single column, a space or a comma is part of a name.
	if s.delimiter == "" && (len(options.Columns) == 1 || len(s.filled) > 0 && isLoneID(s.lines[s.filled[0]])) {
		s.delimiter = "tab"
	}
	if options.Columns == nil || options.Header != nil {
		s.findUnknownHeader()
	}
	return nil
}

// fitsRowBelow keeps a title such as "People by name" from passing for a header between spaces.
func fitsRowBelow(rows []row, i int, delimiter string) bool {
	return delimiter != "space" || i == len(rows)-1 || len(rows[i+1].cells) == len(rows[i].cells)
}

func isLoneID(line string) bool {
	cells := split(line, "comma")
	return len(cells) == 1 && findID(cells) == 0
}
