// Package cypher runs openCypher on a property graph, with Picket's public API alone.
//
// A statement goes through four packages in turn: syntax parses it, check resolves its names and types, plan chooses
// how to find its patterns, and run carries that out. Only package store knows the keys.
package cypher

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/check"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/run"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A Statement has been parsed and checked. It is safe for concurrent use, and can be run any number of times.
type Statement struct {
	text string
	tree *syntax.Statement
	// info is nil for a command.
	info *check.Info
}

// Prepare parses and checks a statement. Its error is a *fault.Error.
func Prepare(text string) (*Statement, error) {
	tree, err := syntax.Parse(text)
	s := &Statement{text: text, tree: tree}
	if err == nil && tree.Query != nil {
		s.info, err = check.Query(tree.Query)
	}
	if err != nil {
		return nil, fault.Locate(err, text)
	}
	return s, nil
}

// Writes reports whether the statement may change the graph or its schema. With EXPLAIN, none does.
func (s *Statement) Writes() bool {
	return s.ChangesSchema() || !s.tree.Explain && s.info != nil && s.info.Writes
}

// ChangesSchema reports whether it makes or drops an index or a constraint.
func (s *Statement) ChangesSchema() bool {
	_, shows := s.tree.Command.(*syntax.ShowIndexes)
	return !s.tree.Explain && s.tree.Command != nil && !shows
}

const (
	// DefaultTimeout is the limit on a statement's time, unless its Options have another.
	DefaultTimeout = time.Minute
	// MaxMemory is the limit on what a statement keeps in memory, by its own count.
	MaxMemory = 256 << 20
)

// Options are for one run of a statement.
type Options struct {
	// Prefix is what the graph's keys start with.
	Prefix     string
	Parameters value.Map
	// Timeout does not count the time for which the caller keeps a row.
	Timeout time.Duration
	// Reserve, unless it is nil, is told each new peak of the statement's memory, and may refuse it. So statements can share a limit.
	Reserve func(total int) error
	// BuildLater makes a change of the schema only declare itself, and leave the rest to its Result's Build.
	// Without it, the transaction fills or empties the whole index.
	BuildLater bool
}

// A Result is what a statement returns.
type Result struct {
	// Columns is empty without RETURN.
	Columns []string
	// Rows can be used once, and while the transaction lasts unless the statement Writes. An error is the last that it yields.
	// The caller may keep each row.
	Rows    iter.Seq2[[]value.Value, error]
	Changes Changes
	// Plan is set by EXPLAIN, which gives no rows.
	Plan *Plan
	// Build, unless it is nil, is to be called once the transaction has committed. It finishes a change of the schema in
	// many small transactions, while writes go on. A constraint that the graph breaks is dropped, and reported as a *fault.Error.
	Build func(ctx context.Context, db *picket.DB) error
}

// Changes counts what a statement has written.
type Changes = store.Changes

// A Plan is an operator, with those that give it its rows.
type Plan = plan.Description

// Run starts the statement in tx. One that Writes has done all its work when Run returns, or else none of it.
// Any other does its work as the rows are asked for, and sees no later write of tx.
// An error is a *fault.Error, or one of the database's or of ctx.
func (s *Statement) Run(ctx context.Context, tx *picket.Tx, options Options) (*Result, error) {
	if s.Writes() && !tx.Serializable() {
		return nil, fault.New(fault.Semantic, "", "a statement cannot write under snapshot isolation, which would not keep constraints, or relationships with their nodes")
	}
	if !s.Writes() {
		tx = tx.Frozen()
	}
	budget := run.NewBudget(ctx, cmp.Or(options.Timeout, DefaultTimeout), MaxMemory, options.Reserve)
	graph := store.Open(tx, store.Layout(options.Prefix), budget, s.Writes())
	var result *Result
	var err error
	if s.info == nil {
		result, err = s.runCommand(graph, options)
	} else {
		result, err = s.runQuery(graph, budget, options.Parameters)
	}
	if err == nil && s.Writes() {
		err = graph.Finish()
	}
	if err != nil {
		return nil, fault.Locate(err, s.text)
	}
	result.Changes = graph.Changes
	return result, nil
}

func (s *Statement) runQuery(graph *store.Graph, budget *run.Budget, parameters value.Map) (*Result, error) {
	p, err := plan.New(s.tree.Query, s.info, graph.Indexes, budget.Step)
	if err != nil {
		return nil, err
	}
	result := &Result{Columns: slices.Clone(s.info.Columns), Rows: rowsOf(nil)}
	if s.tree.Explain {
		result.Plan = p.Explain(s.info.Columns, s.info.Subqueries)
		return result, nil
	}
	for _, used := range s.info.Parameters {
		if _, given := parameters[used.Name]; !given {
			return nil, fault.New(fault.ParameterMissing, "MissingParameter", "no value is given for the parameter %s", syntax.Format(used)).At(used.Pos())
		}
	}
	runner := run.New(p, graph, budget, parameters)
	if !s.Writes() {
		result.Rows = s.stream(runner, budget)
		return result, nil
	}
	rows, err := runner.All()
	result.Rows = rowsOf(rows)
	return result, err
}

func rowsOf(rows [][]value.Value) iter.Seq2[[]value.Value, error] {
	return func(yield func([]value.Value, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

var errUnwanted = errors.New("no more rows are wanted")

// stream keeps the clock stopped whenever the caller has the turn.
func (s *Statement) stream(runner *run.Runner, budget *run.Budget) iter.Seq2[[]value.Value, error] {
	resume, used := budget.Pause(), false
	return func(yield func([]value.Value, error) bool) {
		if used {
			yield(nil, errors.New("the rows of a result can be read only once"))
			return
		}
		used = true
		resume()
		err := runner.Each(func(row []value.Value) error {
			defer budget.Pause()()
			if !yield(row, nil) {
				return errUnwanted
			}
			return nil
		})
		if err != nil && !errors.Is(err, errUnwanted) {
			yield(nil, fault.Locate(err, s.text))
		}
	}
}
