package graph

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

var (
	// ErrQuery reports a statement that is wrong, that does not fit its data, or that is past a limit. To run it again
	// does not help. Past a limit, the error is also a [picket.ErrTooLarge] or a [context.DeadlineExceeded].
	ErrQuery = fault.ErrStatement
	// ErrConstraint is an ErrQuery that would break a uniqueness constraint, or delete a node that has relationships.
	ErrConstraint = fault.ErrConstraint
)

// A Result is what a statement returns.
type Result struct {
	// Columns is empty without RETURN.
	Columns []string
	// Plan is set by EXPLAIN, which runs nothing. It is for people, and its form may change.
	Plan string

	rows iter.Seq2[[]value.Value, error]
}

// Query runs one statement of openCypher in tx. It sees the transaction's earlier writes.
//
// A statement that writes has done all its work when Query returns, or else none of it. One that only reads does its
// work as [Result.Rows] are asked for, so read them before the transaction ends. They show none of its later writes.
//
// A parameter is nil, a bool, a number, a string, a []byte, or a slice or a map with string keys of those.
// The statement may run until the deadline of ctx, or for a minute if that has none.
func (g Graph) Query(ctx context.Context, tx *picket.Tx, text string, parameters map[string]any) (*Result, error) {
	statement, err := cypher.Prepare(text)
	if err != nil {
		return nil, err
	}
	options := cypher.Options{Prefix: string(g.layout), Parameters: make(value.Map, len(parameters))}
	for name, parameter := range parameters {
		if options.Parameters[name], err = value.FromGo(parameter); err != nil {
			return nil, fmt.Errorf("the parameter %.80q: %w", name, err)
		}
	}
	if deadline, ok := ctx.Deadline(); ok {
		options.Timeout = time.Until(deadline)
	}
	result, err := statement.Run(ctx, tx, options)
	if err != nil {
		return nil, err
	}
	return &Result{Columns: result.Columns, Plan: result.Plan.String(), rows: result.Rows}, nil
}

// Rows yields each row, once. An error is yielded once, and is the last. The rows are the caller's to keep.
//
// A value is nil, a bool, an int64, a float64, a string, a []byte, a []any, a map[string]any, a [Node], a [Relationship] or a [Path].
func (r *Result) Rows() iter.Seq2[[]any, error] {
	return func(yield func([]any, error) bool) {
		for row, err := range r.rows {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(toSlice(row), nil) {
				return
			}
		}
	}
}

// Alter runs a statement that makes or drops an index or a constraint, and returns once that is done. It takes many
// small transactions, so other writes go on, and the graph may have any size. [Graph.Query] does the same within one.
//
// If Alter is cut short, call it again.
func (g Graph) Alter(ctx context.Context, db *picket.DB, text string) error {
	statement, err := cypher.Prepare(text)
	if err != nil {
		return err
	}
	if !statement.ChangesSchema() {
		return fault.New(fault.Semantic, "", "Alter takes CREATE or DROP of an INDEX or a CONSTRAINT: run other statements with Query")
	}
	var result *cypher.Result
	err = db.Update(ctx, func(tx *picket.Tx) (err error) {
		result, err = statement.Run(ctx, tx, cypher.Options{Prefix: string(g.layout), BuildLater: true})
		return err
	})
	if err != nil {
		return err
	}
	return result.Build(ctx, db)
}
