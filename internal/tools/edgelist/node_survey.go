package edgelist

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// A column that is just called label holds captions if it has more different values than maxPlainLabels,
// or at least minCaptions and no two alike.
const maxPlainLabels, minCaptions = 100, 10

// A Survey is what the whole of a table of nodes shows. A column's type depends on its last cell as much as on its first,
// so a table is read twice: here, and then by [Survey.Nodes].
type Survey struct {
	// Shape has each column as a heading of Neo4j's importer, such as :ID, :LABEL or age:int, or a dash if it is left out.
	Shape
	Tally
	// Notes tell a person of each decision that may surprise.
	Notes []string
	// Space is the name that the file gives to the set of nodes within which its ids differ, or empty.
	Space string

	options Options
	layout  *nodeLayout
	types   []cellType
}

// SurveyNodes reads UTF-8 text to its end, or to its first bad row.
func SurveyNodes(text io.Reader, options Options) (*Survey, error) {
	rows, err := openNodeRows(text, options)
	if err != nil {
		return nil, err
	}
	v := &surveyor{layout: rows.layout, columns: make([]census, len(rows.layout.columns)), ids: map[uint64]struct{}{}, labels: map[string]bool{}}
	v.plainLabels = slices.IndexFunc(v.layout.columns, func(c nodeColumn) bool { return c.labels && plainLabel.MatchString(c.heading) })
	for next, err := range rows.all {
		if err != nil {
			return nil, err
		}
		err = v.add(next)
		if err != nil {
			return nil, err
		}
	}
	v.judgeLabels()

	s := &Survey{Tally: rows.tally, Notes: v.layout.notes, Space: v.layout.space, options: options, layout: v.layout}
	s.Shape = Shape{Delimiter: rows.start.delimiter, Header: rows.header != nil, Titles: rows.start.titles}
	s.Comments = rows.input.comments
	for i := range v.columns {
		s.addColumn(i, &v.columns[i])
	}
	if v.repeats > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("an id comes again in %d of the rows, first %s; such rows are one node, and the later values win", v.repeats, v.firstRepeat))
	}
	if v.pointed > 0 && v.pointed == len(v.ids) {
		s.Notes = append(s.Notes, "warning: every id ends in .0, and an edge to 1 does not reach the node 1.0")
	}
	return s, nil
}

// addColumn settles the type of column i.
func (s *Survey) addColumn(i int, cells *census) {
	c := s.layout.columns[i]
	t, note := cellType{kind: textCell}, ""
	if c.declared != nil {
		t = *c.declared
	} else if c.key != "" {
		t, note = cells.decide(c.key, s.Delimiter)
	}
	if note != "" {
		s.Notes = append(s.Notes, note)
	}
	if t.kind != textCell && cells.missing > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("%.40q has no value in %d of the rows, where the file has NA, null or the like", c.key, cells.missing))
	}
	s.types = append(s.types, t)

	shown := c.key + ":" + t.String()
	switch {
	case i == s.layout.id && c.key != "":
		shown = "name:ID and " + shown
	case i == s.layout.id:
		shown = "name:ID"
	case c.labels:
		shown = ":LABEL"
	case c.key == "":
		shown = ignored
	}
	s.Columns = append(s.Columns, shown)
}

// A surveyor gathers what the rows show.
type surveyor struct {
	layout  *nodeLayout
	columns []census

	// ids has hashes, which take less room. One that is shared by chance only adds to a count.
	ids         map[uint64]struct{}
	repeats     int
	firstRepeat string
	// pointed counts the ids such as 1.0, as pandas writes whole numbers once their column has had a missing value.
	pointed int

	// plainLabels is the column that is just called label, or -1. Its first different cells are in labels.
	plainLabels int
	labels      map[string]bool
}

func (v *surveyor) add(r row) error {
	v.addID(r.cells[v.layout.id], r.line)
	if v.plainLabels >= 0 && len(v.labels) <= maxPlainLabels && r.cells[v.plainLabels] != "" {
		v.labels[r.cells[v.plainLabels]] = true
	}
	for i, c := range v.layout.columns {
		switch cell := r.cells[i]; {
		case cell == "":
		case c.declared == nil, c.declared.isEmpty(cell):
			v.columns[i].add(cell, r.line)
		default:
			_, err := c.declared.parse(cell)
			if err != nil {
				return c.blame(r.line, err)
			}
		}
	}
	return nil
}

func (v *surveyor) addID(id string, line int) {
	hash := xxhash.Sum64String(id)
	if _, seen := v.ids[hash]; !seen {
		v.ids[hash] = struct{}{}
		if strings.HasSuffix(id, ".0") {
			v.pointed++
		}
		return
	}
	v.repeats++
	if v.repeats == 1 {
		v.firstRepeat = fmt.Sprintf("%.40q on line %d", id, line)
	}
}

// judgeLabels keeps captions and the numbers of classes from becoming labels.
func (v *surveyor) judgeLabels() {
	if v.plainLabels < 0 {
		return
	}
	switch cells := v.columns[v.plainLabels]; {
	case len(v.labels) > maxPlainLabels:
		v.layout.keepAsCaptions(v.plainLabels, fmt.Sprintf("it has over %d different values", maxPlainLabels))
	case cells.cells >= minCaptions && len(v.labels) >= cells.cells:
		v.layout.keepAsCaptions(v.plainLabels, "no two rows have the same")
	case cells.cells > 0 && cells.numbers == cells.cells:
		v.layout.keepAsCaptions(v.plainLabels, "it has numbers")
	}
}
