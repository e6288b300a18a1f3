// Package results writes what a Cypher statement returns: as text for people, or as JSON Lines.
package results

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/value"
)

const (
	// The widths of the columns are those of the first rows, which are held back until one of these limits is reached.
	heldRows, heldBytes = 1000, 1 << 20
	// maxWidth keeps one long value from padding every other row.
	maxWidth = 80
)

// WriteTable writes the rows in aligned columns, with each value as Cypher spells it, and returns how many there were.
// If the rows end in an error, it writes those before it.
func WriteTable(out io.Writer, result *cypher.Result) (rows int, err error) {
	t := &table{out: out, columns: result.Columns, widths: make([]int, len(result.Columns))}
	for row, err := range result.Rows {
		if err != nil && rows == 0 {
			return 0, err
		}
		if err != nil {
			return rows, cmp.Or(err, t.release())
		}
		rows++
		err = t.add(row)
		if err != nil {
			return rows, err
		}
	}
	return rows, t.release()
}

type table struct {
	out     io.Writer
	columns []string
	widths  []int

	held     [][]string
	size     int // of the held cells
	released bool
}

func (t *table) add(row []value.Value) error {
	cells := make([]string, len(row))
	for i, v := range row {
		cells[i] = printable(value.Format(v))
		t.size += len(cells[i])
	}
	if t.released {
		return t.writeLine(cells)
	}
	t.held = append(t.held, cells)
	if len(t.held) < heldRows && t.size < heldBytes {
		return nil
	}
	return t.release()
}

// release settles the widths, and writes the header and the rows that were held back.
func (t *table) release() error {
	if t.released {
		return nil
	}
	header, rule := make([]string, len(t.columns)), make([]string, len(t.columns))
	for i, name := range t.columns {
		header[i] = printable(name)
		width := uniseg.StringWidth(header[i])
		for _, cells := range t.held {
			width = max(width, uniseg.StringWidth(cells[i]))
		}
		t.widths[i] = min(width, maxWidth)
		rule[i] = strings.Repeat("-", t.widths[i])
	}
	lines := append([][]string{header, rule}, t.held...)
	t.held, t.released = nil, true
	for _, cells := range lines {
		err := t.writeLine(cells)
		if err != nil {
			return err
		}
	}
	return nil
}

// writeLine cuts nothing short: a cell that is wider than its column moves those after it.
func (t *table) writeLine(cells []string) error {
	for i := range len(cells) - 1 {
		cells[i] += strings.Repeat(" ", max(0, t.widths[i]-uniseg.StringWidth(cells[i])))
	}
	_, err := fmt.Fprintln(t.out, strings.Join(cells, " | "))
	return err
}

// printable escapes what a terminal would obey, or could not show.
func printable(text string) string {
	var shown strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		character := text[:size]
		if r == utf8.RuneError && size == 1 || unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			character = strings.Trim(strconv.Quote(character), `"`)
		}
		shown.WriteString(character)
		text = text[size:]
	}
	return shown.String()
}
