package edgelist

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxRow is the longest that a row may be.
const maxRow = 1 << 20

var errLongRow = fmt.Errorf("a row is longer than the limit of %d MiB: is a quote left open?", maxRow>>20)

// A dialect says what in a file's lines is not CSV.
type dialect struct {
	// mark starts a comment.
	mark byte
	// trailing is set if a comment may follow a row's last column.
	trailing bool
	// skip is how many lines at the top are no rows.
	skip int
	// dictionaries is set if rows end in one of Python's.
	dictionaries bool
}

// csvText is a file as CSV. What is no row is blanked, so that lines keep their numbers.
type csvText struct {
	dialect
	lines    *bufio.Scanner
	comments int // lines that were nothing else

	pending []byte
	quoted  bool
	row     int // its bytes so far
}

func (d dialect) asCSV(text io.Reader) *csvText {
	c := &csvText{dialect: d, lines: bufio.NewScanner(text)}
	c.lines.Buffer(nil, maxRow)
	c.lines.Split(splitLine)
	return c
}

// splitLine returns a line with its end, which is LF, CRLF or CR.
func splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n") + 1
	switch {
	case len(data) == 0:
		return 0, nil, nil
	case !atEOF && (end == 0 || end == len(data) && data[end-1] == '\r'):
		return 0, nil, nil
	case end == 0:
		end = len(data)
	case bytes.HasPrefix(data[end-1:], []byte("\r\n")):
		end++
	}
	return end, data[:end], nil
}

func (c *csvText) Read(p []byte) (int, error) {
	if len(c.pending) == 0 {
		if err := c.readLine(); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.pending)
	c.pending = c.pending[n:]
	return n, nil
}

func (c *csvText) readLine() error {
	// After a failed read, the scanner's last line may be only part of one.
	more, err := c.lines.Scan(), c.lines.Err()
	line := c.lines.Bytes()
	if !c.quoted {
		c.row = 0
	}
	c.row += len(line)
	if errors.Is(err, bufio.ErrTooLong) || c.row > maxRow {
		return errLongRow
	} else if !more || err != nil {
		return cmp.Or(err, io.EOF)
	}
	text, end := c.convert(bytes.TrimRight(line, "\r\n")), byte('\n')
	if c.quoted && bytes.HasSuffix(line, []byte("\r")) {
		end = '\r' // it is part of a name
	}
	c.pending = append(bytes.Clone(text), end)
	return nil
}

// isComment is false for a row that starts with a spreadsheet's error, such as #N/A.
func (d dialect) isComment(line []byte) bool {
	line = bytes.TrimLeft(line, " ")
	return bytes.HasPrefix(line, []byte{d.mark}) && !slices.ContainsFunc(sheetErrors, func(e string) bool { return bytes.HasPrefix(line, []byte(e)) })
}

func (c *csvText) convert(line []byte) []byte {
	skipped := c.skip > 0
	if skipped {
		c.skip--
	}
	switch {
	case !c.quoted && c.isComment(line):
		c.comments++
		return nil
	case skipped:
		return nil
	case c.dictionaries:
		line = quoteDictionary(line)
	}
	for i, b := range line {
		c.quoted = c.quoted != (b == '"')
		if c.trailing && !c.quoted && bytes.HasPrefix(line[i:], []byte{' ', c.mark, ' '}) {
			return line[:i]
		}
	}
	return line
}
