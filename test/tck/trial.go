package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

const executingQuery = "executing query:"

var (
	namedGraphStep = regexp.MustCompile(`^the (\S+) graph$`)
	resultStep     = regexp.MustCompile(`^the result should be(, in order|, in any order)?( \(ignoring element order for lists\))?:$`)
	errorStep      = regexp.MustCompile(`^an? (\w+) should be raised at (compile time|runtime|any time): (\S+)$`)
)

// A trial is one run of a scenario, on a graph of its own.
type trial struct {
	graph graph
	// folder is where the search for a named graph starts.
	folder     string
	parameters value.Map
	// before is the graph as the last query found it. A control query does not count.
	before contents
	// last is what the last query gave, and checked is whether a step has looked at that.
	last    *outcome
	checked bool
}

// run returns why the scenario fails, or nil.
func (t *trial) run(ctx context.Context, steps []step) error {
	for _, s := range steps {
		err := t.take(ctx, s)
		if err != nil {
			return err
		}
	}
	if !t.checked {
		return errors.New("the scenario ends with no check of a result or an error")
	}
	return nil
}

func (t *trial) take(ctx context.Context, s step) error {
	switch s.line {
	case "an empty graph", "any graph":
		return nil
	case "having executed:", "after having executed:":
		return t.setUp(ctx, s.text)
	case "parameters are:", "parameter values are:":
		return t.setParameters(s.table)
	case executingQuery:
		return t.measureAndExecute(ctx, s.text)
	case "executing control query:":
		return t.execute(ctx, s.text)
	}
	if name := namedGraphStep.FindStringSubmatch(s.line); name != nil {
		return t.loadGraph(ctx, name[1])
	}
	if strings.HasPrefix(s.line, "there exists a procedure ") {
		return errors.New("the engine has no procedures")
	}
	return t.check(ctx, s)
}

func (t *trial) check(ctx context.Context, s step) error {
	if t.last == nil {
		return fmt.Errorf("the step %q is unknown, or comes before any query", s.line)
	}
	switch s.line {
	case "no side effects", "the side effects should be:":
		return t.checkSideEffects(ctx, s.table)
	case "the result should be empty":
		t.checked = true
		return t.last.checkEmpty()
	}
	if how := resultStep.FindStringSubmatch(s.line); how != nil {
		t.checked = true
		return t.last.checkRows(s.table, how[1] == ", in order", notation{sortLists: how[2] != ""})
	}
	if want := errorStep.FindStringSubmatch(s.line); want != nil {
		t.checked = true
		return errors.Join(t.last.checkError(want[1], phase(want[2]), want[3]), t.checkSideEffects(ctx, nil))
	}
	return fmt.Errorf("the step %q is unknown", s.line)
}

func (t *trial) setUp(ctx context.Context, query string) error {
	_, err := t.graph.rows(ctx, query, t.parameters)
	if err != nil {
		return fmt.Errorf("cannot set the graph up: %w", err)
	}
	return nil
}

// loadGraph runs the nearest graphs/NAME/NAME.cypher, in the scenario's folder or above it.
func (t *trial) loadGraph(ctx context.Context, name string) error {
	file := filepath.Join("graphs", name, name+".cypher")
	for folder := t.folder; ; folder = filepath.Dir(folder) {
		script, err := os.ReadFile(filepath.Join(folder, file))
		switch {
		case err == nil:
			return t.setUp(ctx, strings.TrimSuffix(strings.TrimSpace(string(script)), ";"))
		case !errors.Is(err, fs.ErrNotExist):
			return err
		case folder == filepath.Dir(folder):
			return fmt.Errorf("there is no %s in or above %s", file, t.folder)
		}
	}
}

func (t *trial) setParameters(table [][]string) error {
	t.parameters = value.Map{}
	for _, row := range table {
		if len(row) != 2 {
			return fmt.Errorf("the parameter %q is not a name and a value", row)
		}
		v, err := parseValue(row[1])
		if err != nil {
			return err
		}
		t.parameters[row[0]] = v
	}
	return nil
}

func (t *trial) measureAndExecute(ctx context.Context, query string) (err error) {
	t.before, err = t.graph.contents(ctx)
	if err != nil {
		return err
	}
	return t.execute(ctx, query)
}

func (t *trial) execute(ctx context.Context, query string) (err error) {
	if t.last != nil && t.last.err != nil && !t.checked {
		return t.last.unexpectedError()
	}
	t.checked = false
	t.last, err = t.graph.execute(ctx, query, t.parameters)
	return err
}

func (t *trial) checkSideEffects(ctx context.Context, table [][]string) error {
	want, err := parseSideEffects(table)
	if err != nil {
		return err
	}
	after, err := t.graph.contents(ctx)
	if err != nil {
		return err
	}
	return want.check(sideEffectsBetween(t.before, after))
}
