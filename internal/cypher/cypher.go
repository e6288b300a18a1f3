// Package cypher runs openCypher on a property graph, with Picket's public API alone.
//
// A statement goes through four packages in turn: syntax parses it, check resolves its names and types, plan chooses
// how to find its patterns, and run carries that out. Only package store knows the keys.
package cypher

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A Statement has been parsed and checked. It is safe for concurrent use, and can be run any number of times.
type Statement struct{}

// Prepare parses and checks a statement. Its error is a *fault.Error.
func Prepare(text string) (*Statement, error) { return nil, errors.ErrUnsupported }

// Writes reports whether the statement may change the graph or its schema. With EXPLAIN, none does.
func (s *Statement) Writes() bool { return false }

// ChangesSchema reports whether it makes or drops an index or a constraint.
func (s *Statement) ChangesSchema() bool { return false }

// DefaultTimeout is the limit on a statement's time, unless its Options have another.
const DefaultTimeout = time.Minute

// Options are for one run of a statement.
type Options struct {
	// Prefix is what the graph's keys start with.
	Prefix     string
	Parameters value.Map
	// Timeout does not count the time for which the caller keeps a row.
	Timeout time.Duration
	// BuildLater makes a change of the schema only declare itself. The caller commits, and then calls BuildIndexes.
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
}

// Changes counts what a statement has written.
type Changes struct {
	NodesCreated, NodesDeleted                 int
	RelationshipsCreated, RelationshipsDeleted int
	PropertiesSet, LabelsAdded, LabelsRemoved  int
	IndexesAdded, IndexesRemoved               int
	ConstraintsAdded, ConstraintsRemoved       int
}

// A Plan is an operator, with those that give it its rows.
type Plan struct {
	Operator, Details string
	Children          []*Plan
}

// Run starts the statement in tx. One that Writes has done all its work when Run returns, or else none of it.
// Any other does its work as the rows are asked for. An error is a *fault.Error, or one of the database's or of ctx.
func (s *Statement) Run(ctx context.Context, tx *picket.Tx, options Options) (*Result, error) {
	return nil, errors.ErrUnsupported
}

// BuildIndexes finishes every change of the schema that has been declared, in many small transactions, while writes go on.
// A constraint that the graph breaks is dropped, and reported as a *fault.Error.
func BuildIndexes(ctx context.Context, db *picket.DB, prefix string) error { return errors.ErrUnsupported }
