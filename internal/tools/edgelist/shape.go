package edgelist

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Shape is how a file is laid out.
type Shape struct {
	Delimiter string `json:"delimiter"`
	Header    bool   `json:"header"`
	// Columns are from, to, type, a dash for one that is left out, or else a property's name.
	Columns []string `json:"columns"`
	// Titles are the lines above the header.
	Titles []string `json:"titles,omitzero"`
}

// The roles of columns. The last two come only from files, and Options cannot name them.
const (
	from, to, kind, ignored = "from", "to", "type", "-"
	direction, dictionary   = "(direction)", "(dictionary)"
)

// A column has a role, or else holds a property.
type column struct{ role, property string }

func namedColumn(name string) column {
	if slices.Contains([]string{from, to, kind, ignored}, name) {
		return column{role: name}
	}
	return column{property: name}
}

func namedColumns(names ...string) (columns []column) {
	for _, name := range names {
		columns = append(columns, namedColumn(name))
	}
	return columns
}

// String puts a property in quotes if its name is that of a role.
func (c column) String() string {
	if c.role == "" && namedColumn(c.property).role != "" {
		return strconv.Quote(c.property)
	}
	return c.role + c.property
}

func columnNames(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.String())
	}
	return names
}

// A layout says how rows become edges.
type layout struct {
	columns []column
	// header is the first row, if that names the columns.
	header []string
	// repeats is set if a later row that equals the header is no edge.
	repeats bool
	// sif is set if a row is a vertex, a type, and any number of vertices that it leads to.
	sif bool
	// vertexRows is set if a row with neither end is a vertex.
	vertexRows bool
	// twoSpaces is set if the file numbers the vertices at one end apart from those at the other.
	twoSpaces bool
	// fromR is set if NA stands for an empty cell.
	fromR bool
	// numbered is set if the vertices of the first rows are numbers.
	numbered bool
	// totals is set if a row such as Total,12 is unlike the first rows.
	totals bool
}

// findLayout is given the first rows, and there is at least one.
func findLayout(s *start, rows []row, options Options) (l layout, err error) {
	first, body := rows[0].cells, rows
	hasHeader := options.Header != nil && *options.Header
	if options.Header == nil {
		if hasHeader, err = startsWithHeader(rows, options); err != nil {
			return l, err
		}
	}
	if hasHeader {
		l.header, body = first, rows[1:]
		l.repeats = mayRepeat(first, body)
	}
	switch comment := s.commentAbove().cells; {
	case options.Columns != nil:
		l.columns = namedColumns(options.Columns...)
	case hasHeader:
		err = l.readHeader(first, body)
	case s.dictionaries:
		l.columns = []column{{role: from}, {role: to}, {role: dictionary}}
	case options.SIF:
		l.columns, l.sif = namedColumns(from, kind, to), true
	case overridesOrder(comment, first):
		err = l.readHeader(comment, body)
	default:
		l.columns, err = guessColumns(body)
		l.twoSpaces = strings.HasPrefix(s.lines[0], "% bip ") // as KONECT marks a bipartite graph
	}
	if err != nil {
		return l, err
	}
	if err := CheckColumns(columnNames(l.columns)); err != nil {
		return l, fmt.Errorf("%w: name them with --columns", err)
	}
	if options.Columns != nil {
		return l, nil
	}
	sources, targets := cellsAt(body, slices.Index(l.columns, column{role: from})), cellsAt(body, slices.Index(l.columns, column{role: to}))
	l.numbered = allNumbers(slices.DeleteFunc(slices.Concat(sources, targets), func(cell string) bool { return slices.Contains(noValues, cell) }))
	edges := slices.DeleteFunc(slices.Clone(body), func(r row) bool { return total.MatchString(r.cells[0]) })
	l.totals = len(edges) > 0 && (allNumbers(cellsAt(edges, 0)) || !hasNumber(cellsAt(edges, 1)))
	if !hasHeader {
		return l, nil // pandas writes one
	}
	return l, cmp.Or(checkSameSpelling(sources, targets), checkSameSpelling(targets, sources))
}

// overridesOrder reports whether a comment is a header which says more than that the ends come first.
func overridesOrder(comment, first []string) bool {
	roles := namedRoles(comment)
	return len(comment) == len(first) && namesBothEnds(roles) && (roles[0] != from || roles[1] != to || len(roles) > 3)
}

// readHeader is given the rows below it.
func (l *layout) readHeader(header []string, body []row) error {
	if lacksRowNames(header, body) {
		header = slices.Concat([]string{""}, header)
	}
	roles := namedRoles(header)
	if !namesAnEnd(roles) {
		if err := guessEnds(roles, header, body); err != nil {
			return err
		}
	}
	if isGephi(header, body) {
		roles[2] = direction
	}
	hasValueTypes := slices.ContainsFunc(header, marked[0].name.MatchString)
	for i, name := range header {
		if hasValueTypes {
			name = valueType.ReplaceAllString(name, "")
		}
		l.columns = append(l.columns, headedColumn(roles[i], name, i, cellsAt(body, i)))
	}
	// APOC puts vertices and edges in one file, with the vertices' columns first.
	if start := slices.Index(header, "_start"); start > 0 && slices.Contains(header[:start], "_labels") {
		l.vertexRows = true
		copy(l.columns, slices.Repeat([]column{{role: ignored}}, start))
	}
	spaces := idSpace.FindAllStringSubmatch(strings.Join(header, ","), -1)
	l.twoSpaces = len(spaces) == 1 || len(spaces) == 2 && spaces[0][1] != spaces[1][1]
	l.fromR = header[0] == "" && len(body) > 0 && body[0].cells[0] == "1"
	return nil
}

// headedColumn is given the role that the header names for column i, if any, and the cells below.
func headedColumn(role, name string, i int, cells []string) column {
	switch {
	case role != "":
		return column{role: role}
	case isIndex(name, cells) && i == 0, strings.HasSuffix(strings.ToUpper(name), ":IGNORE"):
		return column{role: ignored}
	}
	return column{property: cmp.Or(name, fmt.Sprint("column", i+1))}
}

// isGephi reports whether the third column is what Gephi means by Type. Since someone may have directed a film,
// it takes Gephi's spelling, and either the Id that Gephi writes next or a row that is Undirected.
func isGephi(header []string, body []row) bool {
	types := cellsAt(body, 2)
	if len(header) < 3 || !slices.Equal(header[:3], []string{"Source", "Target", "Type"}) || len(types) == 0 || slices.ContainsFunc(types, isNoDirection) {
		return false
	}
	return len(header) > 3 && header[3] == "Id" || slices.Contains(types, "Undirected")
}

func isNoDirection(cell string) bool { return cell != "Directed" && cell != "Undirected" }

// isIndex reports whether a column is the numbers that pandas and R give to rows.
func isIndex(name string, cells []string) bool {
	return (name == "" || name == "Unnamed: 0") && (len(cells) == 0 || allNumbers(cells) && distinct(cells) == len(cells))
}

// lacksRowNames knows R's write.table, which numbers the rows and has no heading above the numbers.
// A short path such as 1 2, 2 3 counts upward too, so a few rows of numbers alone are not enough.
func lacksRowNames(header []string, body []row) bool {
	wider := !slices.ContainsFunc(body, func(r row) bool { return len(r.cells) != len(header)+1 })
	return wider && counts(cellsAt(body, 0)) && (len(body) >= 5 || !hasNumber(cellsAt(body, 1)))
}

// CheckColumns refuses names that do not make an edge.
func CheckColumns(columns []string) error {
	seen := map[string]bool{}
	for _, name := range columns {
		if name != ignored && seen[name] {
			return fmt.Errorf("two columns are taken for %.40q", name)
		}
		seen[name] = true
	}
	if !seen[from] || !seen[to] {
		return fmt.Errorf("the columns (%.200s) lack from or to", strings.Join(columns, ", "))
	}
	return nil
}
