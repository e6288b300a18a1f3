package edgelist

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A Shape is how a file is laid out.
type Shape struct {
	Delimiter string `json:"delimiter"`
	Header    bool   `json:"header"`
	// Columns are from, to, type, a dash for one that is left out, or else a property's name.
	Columns []string `json:"columns"`
}

const from, to, kind, ignored = "from", "to", "type", "-"

// Delimiters are those that a file may have, by name.
var Delimiters = map[string]rune{"comma": ',', "semicolon": ';', "pipe": '|', "tab": '\t', "space": ' '}

var (
	quoted = regexp.MustCompile(`"[^"]*"`)
	number = regexp.MustCompile(`^[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?$`)
	// headings match what headers call the columns, in lower case and with only letters and digits left.
	headings = map[string]*regexp.Regexp{
		from: regexp.MustCompile(`^((from|source|src|start|origin|subject)(node|vertex)?(id|name)?|(node|vertex|id)(1|a))$`),
		to:   regexp.MustCompile(`^((to|target|dst|dest|destination|end|object)(node|vertex)?(id|name)?|(node|vertex|id)(2|b))$`),
		kind: regexp.MustCompile(`^((edge|rel|relation|relationship)?type|relation|relationship|predicate)$`),
	}
	notHeading = regexp.MustCompile(`[^\pL\pN]`)
)

// findDelimiter goes by the first rows. One that they all have counts before one that is only in some names.
func findDelimiter(text string) (string, error) {
	var rows []string
	for line := range strings.Lines(quoted.ReplaceAllString(text, "q")) {
		if line = strings.TrimSpace(line); strings.Trim(line, ",;") != "" && len(rows) < sampleRows {
			rows = append(rows, line)
		}
	}
	// The last may be cut short, and a title above the rest is told apart later.
	if len(rows) > 2 {
		rows = rows[:len(rows)-1]
	}
	inAll := func(delimiter string) bool {
		return len(rows) > 0 && !slices.ContainsFunc(rows, func(row string) bool { return !strings.Contains(row, delimiter) })
	}
	switch {
	case inAll("\t"):
		return "tab", nil
	case inAll(",") && inAll(";"):
		return "", errors.New("its rows have both commas and semicolons: say with --delimiter which parts the columns")
	case inAll(","):
		return "comma", nil
	case inAll(";"):
		return "semicolon", nil
	case inAll("|"):
		return "pipe", nil
	}
	for _, name := range []string{"tab", "comma", "semicolon"} {
		has := func(row string) bool { return strings.ContainsRune(row, Delimiters[name]) }
		if i := slices.IndexFunc(rows, has); i == 0 && !inAll(" ") {
			return name, nil // and a row without it is a bad one
		} else if i >= 0 {
			without := rows[slices.IndexFunc(rows, func(row string) bool { return !has(row) })]
			return "", fmt.Errorf("some rows have a %s and some, such as %.40q, do not: put # before a title, or give --delimiter", name, without)
		}
	}
	return "space", nil
}

// otherFormats would be misread as edge lists. Each is known by its start.
var otherFormats = map[string]*regexp.Regexp{
	"its lines end in lone carriage returns: end them with LF or CRLF":                          regexp.MustCompile(`\A[^\n]*\r[^\n]+\z`),
	"it is a Matrix Market file: remove its comments and its line of sizes":                     regexp.MustCompile(`\A%%MatrixMarket`),
	"it is compressed: unpack it first":                                                         regexp.MustCompile(`\A(\x1f.\x08|PK\x03\x04)`),
	"its rows end in a Python dictionary: write it from networkx with data=False or data=[...]": regexp.MustCompile(`\A(#.*\n)*.*[ ,;\t]\{('.*)?\}\r?(\n|\z)`),
}

func checkFormat(start []byte) error {
	for _, why := range slices.Sorted(maps.Keys(otherFormats)) {
		if otherFormats[why].Match(start) {
			return errors.New(why)
		}
	}
	return nil
}

// findColumns is given the first rows.
func (s *Shape) findColumns(rows []row, options Options) (err error) {
	first := rows[0].cells
	named := roles(first)
	switch {
	case options.Header != nil:
		s.Header = *options.Header
	case slices.Contains(named, from) && slices.Contains(named, to):
		s.Header = true
	default:
		if err := checkNoHeader(named, rows); err != nil {
			return fmt.Errorf("%w, so it may name the columns: give --header or --header=false", err)
		}
	}
	switch {
	case options.Columns != nil:
		s.Columns = options.Columns
	case !s.Header:
		s.Columns, err = unnamedColumns(rows)
	case !slices.Contains(named, from) && !slices.Contains(named, to) && len(named) >= 2:
		s.Columns = append([]string{from, to}, named[2:]...)
	default:
		s.Columns = named
	}
	if err != nil {
		return err
	}
	if err := CheckColumns(s.Columns); err != nil {
		return fmt.Errorf("%w: name them with --columns", err)
	}
	return nil
}

// roles returns what the cells would mean as a header.
func roles(cells []string) []string {
	named := slices.Clone(cells)
	for i, cell := range cells {
		for role, heading := range headings {
			if heading.MatchString(notHeading.ReplaceAllString(strings.ToLower(cell), "")) {
				named[i] = role
			}
		}
		named[i] = cmp.Or(named[i], fmt.Sprint("column", i+1))
	}
	return named
}

// checkNoHeader says what sets the first row apart from an edge.
func checkNoHeader(named []string, rows []row) error {
	for i, cell := range rows[0].cells {
		below := column(rows[1:], i)
		if len(below) > 0 && !number.MatchString(cell) && countNumbers(below) == len(below) {
			return fmt.Errorf("it has %.40q above a column of numbers", cell)
		}
		// A vertex that is called "start" is likely to come up again.
		again := slices.ContainsFunc(rows[1:], func(r row) bool { return slices.Contains(r.cells, cell) })
		if headings[named[i]] != nil && !again {
			return fmt.Errorf("it has %.40q", cell)
		}
	}
	return nil
}

func unnamedColumns(rows []row) ([]string, error) {
	width := len(rows[0].cells)
	switch third := column(rows, 2); {
	case width < 2:
		return nil, fmt.Errorf("%.40q is not an edge: want two vertices, with a comma, tab or space between; put # before a title", rows[0].cells[0])
	case width == 2:
		return []string{from, to}, nil
	case width > 3:
		return nil, fmt.Errorf("it has %d columns and no header that is known: give --header, or name them, as in --columns from,to,type,weight", width)
	case countNumbers(third) == len(third):
		return []string{from, to, "weight"}, nil
	case countNumbers(third) > 0:
		return nil, errors.New("the third column has both numbers and words, so it may be a weight or a type: name them, as in --columns from,to,type")
	case len(rows) >= 4 && distinct(column(rows, 1)) < distinct(third):
		return nil, errors.New("the second column has fewer different words than the third, so either may be the type: give --columns from,to,type or from,type,to")
	}
	return []string{from, to, kind}, nil
}

// column leaves out empty cells.
func column(rows []row, i int) (cells []string) {
	for _, r := range rows {
		if i < len(r.cells) && r.cells[i] != "" {
			cells = append(cells, r.cells[i])
		}
	}
	return cells
}

func countNumbers(cells []string) int {
	return len(cells) - len(slices.DeleteFunc(slices.Clone(cells), number.MatchString))
}

func distinct(cells []string) int { return len(slices.Compact(slices.Sorted(slices.Values(cells)))) }

// CheckColumns refuses names that do not make an edge.
func CheckColumns(columns []string) error {
	for i, name := range columns {
		if name != ignored && slices.Index(columns, name) < i {
			return fmt.Errorf("two columns are taken for %.40q", name)
		}
	}
	if !slices.Contains(columns, from) || !slices.Contains(columns, to) {
		return fmt.Errorf("the columns (%.200s) lack from or to", strings.Join(columns, ", "))
	}
	return nil
}
