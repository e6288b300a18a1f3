package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A phase is when an error is raised, in the kit's words.
type phase string

const (
	compileTime phase = "compile time"
	runtime     phase = "runtime"
	anyTime     phase = "any time"
)

// An outcome is what a query gave: rows, or an error in some phase.
type outcome struct {
	columns []string
	rows    [][]value.Value
	err     error
	phase   phase
}

// collect takes what Statement.Run returns, and reads the rows to their end.
func (o *outcome) collect(result *cypher.Result, err error) error {
	if err != nil {
		return err
	}
	o.columns = result.Columns
	for row, err := range result.Rows {
		if err != nil {
			return err
		}
		o.rows = append(o.rows, row)
	}
	return nil
}

func (o *outcome) checkEmpty() error {
	if o.err != nil {
		return o.unexpectedError()
	}
	if len(o.rows) > 0 {
		return fmt.Errorf("the result should be empty, and is %s", strings.Join(notation{}.writeRows(o.rows), " "))
	}
	return nil
}

// checkRows compares the result with a table whose first row has the columns.
func (o *outcome) checkRows(table [][]string, inOrder bool, n notation) error {
	if o.err != nil {
		return o.unexpectedError()
	}
	if len(table) == 0 {
		return errors.New("the step has no table")
	}
	if !slices.Equal(o.columns, table[0]) {
		return fmt.Errorf("the columns are %q, and should be %q", o.columns, table[0])
	}
	expected, err := parseRows(table[1:])
	if err != nil {
		return err
	}
	got, want := n.writeRows(o.rows), n.writeRows(expected)
	missing, extra := without(want, got), without(got, want)
	if len(missing)+len(extra) > 0 {
		return fmt.Errorf("the rows differ: there are %d, and should be %d\nmissing: %s\nextra:   %s",
			len(got), len(want), strings.Join(missing, " "), strings.Join(extra, " "))
	}
	if inOrder && !slices.Equal(got, want) {
		return fmt.Errorf("the rows are out of order\nwant: %s\ngot:  %s", strings.Join(want, " "), strings.Join(got, " "))
	}
	return nil
}

// without takes one row out of rows for each of others that is equal to it.
func without(rows, others []string) (rest []string) {
	counts := map[string]int{}
	for _, row := range others {
		counts[row]++
	}
	for _, row := range rows {
		counts[row]--
		if counts[row] < 0 {
			rest = append(rest, row)
		}
	}
	return rest
}

func (o *outcome) checkError(class string, when phase, detail string) error {
	want := fmt.Sprintf("%s at %s: %s", class, when, detail)
	if o.err == nil {
		return fmt.Errorf("there is no error, and should be %s", want)
	}
	f, ok := errors.AsType[*fault.Error](o.err)
	if ok && string(f.Class) == class && (when == anyTime || when == o.phase) && (detail == "*" || detail == f.Detail) {
		return nil
	}
	return fmt.Errorf("the error should be %s, and is %s", want, o.describeError())
}

func (o *outcome) unexpectedError() error {
	return fmt.Errorf("unexpected %s", o.describeError())
}

func (o *outcome) describeError() string {
	f, ok := errors.AsType[*fault.Error](o.err)
	if !ok {
		return fmt.Sprintf("error of no class at %s (%v)", o.phase, o.err)
	}
	return fmt.Sprintf("%s at %s: %s (%s)", f.Class, o.phase, f.Detail, f.Message)
}
