package edgelist

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
)

// A table is a file's rows, whether they are edges or nodes.
type table struct {
	start *start
	rows  *csv.Reader
	input *csvText
	// sample has the first rows, until they are returned.
	sample []row
	err    error // which came after the sample
}

// openTable reads the start of UTF-8 text, with findHeader to say where the rows begin.
func openTable(text io.Reader, options Options, findHeader func(*start, Options) error) (*table, error) {
	buffered := bufio.NewReaderSize(text, maxRow)
	peeked, err := buffered.Peek(maxRow)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	s, err := readStart(peeked, options, findHeader)
	if err != nil {
		return nil, err
	}
	t := &table{start: s, input: s.asCSV(buffered)}
	t.rows = newCSVReader(t.input, s.delimiter)
	for t.err == nil && len(t.sample) < sampleRows {
		var next row
		next, t.err = t.readRow()
		if t.err == nil {
			t.sample = append(t.sample, next)
		}
	}
	return t, nil
}

// skipHeader passes over the first row, and any rule that is drawn below it.
func (t *table) skipHeader() {
	t.sample = t.sample[1:]
	if len(t.sample) > 0 && isRule(t.sample[0]) {
		t.sample = t.sample[1:]
	}
}

// readRow returns the next that is not empty.
func (t *table) readRow() (row, error) {
	for {
		cells, err := t.rows.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return row{}, fmt.Errorf("line %d: %w: put the whole name in quotes, and double each quote in it", parse.StartLine, parse.Err)
		} else if err != nil {
			return row{}, err
		}
		line, _ := t.rows.FieldPos(0)
		if cells := tidy(cells); len(cells) > 0 {
			return row{line, cells}, nil
		}
	}
}

func (t *table) nextRow() (next row, err error) {
	if len(t.sample) > 0 {
		next, t.sample = t.sample[0], t.sample[1:]
		return next, nil
	}
	if t.err == nil {
		next, t.err = t.readRow()
	}
	return next, t.err
}
