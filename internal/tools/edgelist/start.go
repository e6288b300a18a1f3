package edgelist

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// maxTitles is the most lines of text that may stand above a header.
const maxTitles = 10

// excelSeparator is a first line that tells Excel the delimiter.
var excelSeparator = regexp.MustCompile(`(?i)^"?sep=(.)"?[,;\t]*$`)

// A start is the first lines of a file, and what they show before any is read as a row.
type start struct {
	dialect
	lines []string
	// filled are the indexes of the lines that hold some text, and are no comments.
	filled    []int
	delimiter string
	titles    []string
}

func readStart(text []byte, options Options, findHeader func(*start, Options) error) (*start, error) {
	s := &start{dialect: dialect{mark: '#'}, delimiter: options.Delimiter}
	if bytes.HasPrefix(text, []byte("% ")) {
		s.mark = '%'
	}
	for rest := text; len(rest) > 0 && len(s.filled) < sampleRows; {
		n, line, _ := splitLine(rest, true) // it never fails
		line, rest = bytes.TrimRight(line, "\r\n"), rest[n:]
		if len(bytes.Trim(line, ",;\t \"")) > 0 && !s.isComment(line) {
			s.filled = append(s.filled, len(s.lines))
		}
		s.lines = append(s.lines, string(line))
	}
	if err := cmp.Or(checkFormat(s.lines, options), s.readSeparator()); err != nil {
		return nil, err
	}
	s.findDictionaries()
	if options.SIF && options.Columns == nil {
		s.delimiter = cmp.Or(s.delimiter, sifDelimiter(text))
	}
	if options.Header == nil || *options.Header {
		if err := findHeader(s, options); err != nil {
			return nil, err
		}
	}
	if s.delimiter == "" {
		// Any fault in it comes up again when it is read as rows.
		plain, _ := io.ReadAll(dialect{mark: s.mark, skip: s.skip, trailing: true}.asCSV(bytes.NewReader(text)))
		var err error
		if s.delimiter, err = findDelimiter(string(plain)); err != nil {
			return nil, err
		}
	}
	s.trailing = s.delimiter == "space"
	return s, nil
}

func (s *start) readSeparator() error {
	if len(s.filled) == 0 {
		return nil
	}
	match := excelSeparator.FindStringSubmatch(s.lines[s.filled[0]])
	if match == nil {
		return nil
	}
	s.delimiter = cmp.Or(s.delimiter, delimiterName(match[1]))
	if s.delimiter == "" {
		return fmt.Errorf("it says that %q parts its columns: want a comma, semicolon, pipe, tab or space", match[1])
	}
	s.skip, s.filled = s.filled[0]+1, s.filled[1:]
	return nil
}

func (s *start) findDictionaries() {
	if len(s.filled) > 0 && networkxRow.MatchString(s.lines[s.filled[0]]) {
		s.dictionaries = true
		s.delimiter = cmp.Or(s.delimiter, delimiterName(dictionaryAtEnd.FindStringSubmatch(s.lines[s.filled[0]])[1]))
	}
}

// split takes a line's cells as well as it can, since a title need not be good CSV.
func split(line, delimiter string) []string {
	r := newCSVReader(strings.NewReader(line), delimiter)
	r.LazyQuotes = true
	cells, _ := r.Read() // a line that cannot be read has no cells
	return tidy(cells)
}

func newCSVReader(text io.Reader, delimiter string) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord = Delimiters[delimiter], -1
	r.TrimLeadingSpace = r.Comma != '\t'
	return r
}

func (s *start) rows(delimiter string) (rows []row) {
	for _, i := range s.filled {
		line := s.lines[i]
		if delimiter == "space" {
			line, _, _ = strings.Cut(line, " "+string(s.mark)+" ")
		}
		rows = append(rows, row{i + 1, split(line, delimiter)})
	}
	return rows
}

// findEdgeHeader looks for a row that names both ends. It shows the delimiter, and what stands above it is a title.
func (s *start) findEdgeHeader(options Options) error {
	known := options.Header != nil
	for _, delimiter := range s.possibleDelimiters() {
		rows := s.rows(delimiter)
		for i := range min(len(rows), maxTitles+1) {
			if !looksLikeHeader(rows, i, delimiter) {
				continue
			}
			isHeader, err := isBelowTitle(rows, i, delimiter, known)
			if isHeader {
				s.takeHeader(rows, i, delimiter)
			}
			return err
		}
	}
	if known {
		s.findUnknownHeader()
	}
	return nil
}

// findUnknownHeader is for a file that is known to have one. It is taken to be the first row with several cells.
func (s *start) findUnknownHeader() {
	for _, delimiter := range s.possibleDelimiters() {
		rows := s.rows(delimiter)
		i := slices.IndexFunc(rows, func(r row) bool { return len(r.cells) > 1 })
		if i > 0 && i <= maxTitles && !slices.ContainsFunc(rows[i:], hasOneCell) {
			s.takeHeader(rows, i, delimiter)
			break
		} else if i == 0 {
			break
		}
	}
}

func hasOneCell(r row) bool { return len(r.cells) < 2 }

// possibleDelimiters has only those that part every line, if any does. Otherwise a name such as "from here to there"
// could pass for a header between spaces. Spaces in every line show nothing, since a title has them too.
func (s *start) possibleDelimiters() []string {
	if s.delimiter != "" {
		return []string{s.delimiter}
	}
	inAll := slices.DeleteFunc(slices.Clone(delimiterOrder), func(delimiter string) bool {
		return delimiter == "space" || slices.ContainsFunc(s.rows(delimiter), hasOneCell)
	})
	if len(inAll) > 0 {
		return inAll
	}
	return delimiterOrder
}

func looksLikeHeader(rows []row, i int, delimiter string) bool {
	cells := rows[i].cells
	if !namesBothEnds(namedRoles(cells)) {
		return false
	}
	if i == len(rows)-1 {
		return true
	}
	// A title such as "Flights from Oslo to Rome" names both ends too, but the row below does not fit it.
	below := len(rows[i+1].cells)
	return below >= 2 && (delimiter != "space" || below == len(cells) || below == len(cells)+1)
}

func (s *start) takeHeader(rows []row, header int, delimiter string) {
	for _, title := range rows[:header] {
		s.titles = append(s.titles, s.lines[title.line-1])
	}
	s.delimiter, s.skip, s.filled = delimiter, rows[header].line-1, s.filled[header:]
}

// commentAbove returns the cells of the comment just above the first row, where some tools put the header.
func (s *start) commentAbove() row {
	if len(s.filled) == 0 || s.filled[0] == 0 {
		return row{}
	}
	text, isComment := strings.CutPrefix(s.lines[s.filled[0]-1], string(s.mark))
	if !isComment {
		return row{}
	}
	return row{s.filled[0], split(text, s.delimiter)}
}
