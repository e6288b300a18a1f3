package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A graph is the keys of one scenario.
type graph struct {
	db     *picket.DB
	prefix string
}

// execute runs a query in a transaction of its own. Its error is the database's, and the query's is in the outcome.
//
// It commits even after the query has failed. A rollback would hide whatever the engine has left behind.
func (g graph) execute(ctx context.Context, query string, parameters value.Map) (*outcome, error) {
	statement, err := cypher.Prepare(query)
	if err != nil {
		return &outcome{err: err, phase: compileTime}, nil //nolint:nilerr // The scenario may expect it.
	}
	var o *outcome
	err = g.db.Update(ctx, func(tx *picket.Tx) error {
		o = &outcome{phase: runtime}
		o.err = o.collect(statement.Run(ctx, tx, cypher.Options{Prefix: g.prefix, Parameters: parameters}))
		if errors.Is(o.err, fault.ErrStatement) {
			return nil
		}
		return o.err
	})
	if err != nil {
		return nil, fmt.Errorf("an error that is not the statement's: %w", err)
	}
	// The kit's compiler is given the parameters, and Prepare is not.
	if f, ok := errors.AsType[*fault.Error](o.err); ok && f.Class == fault.ParameterMissing {
		o.phase = compileTime
	}
	return o, nil
}

// rows runs a query that must not fail.
func (g graph) rows(ctx context.Context, query string, parameters value.Map) ([][]value.Value, error) {
	o, err := g.execute(ctx, query, parameters)
	if err != nil {
		return nil, err
	}
	return o.rows, o.err
}

// contents reads the whole graph, as any user would.
func (g graph) contents(ctx context.Context) (contents, error) {
	found := contents{}
	for _, query := range []string{"MATCH (n) RETURN n", "MATCH ()-[r]->() RETURN r"} {
		rows, err := g.rows(ctx, query, nil)
		if err != nil {
			return nil, fmt.Errorf("cannot read the graph with %s: %w", query, err)
		}
		for _, row := range rows {
			err = found.add(row[0])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", query, err)
			}
		}
	}
	return found, nil
}
