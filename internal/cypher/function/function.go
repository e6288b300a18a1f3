// Package function has Cypher's functions. None reads the graph: a node or a relationship comes with all that it has.
package function

import "github.com/picketdb/picket/internal/cypher/value"

// A Function is a scalar one, with Call, or an aggregating one, with Aggregate.
type Function struct {
	// Name is as the manual spells it.
	Name string
	// Takes has the kinds that each argument may have, beside null. The last Optional ones may be left out.
	Takes    []value.Kind
	Optional int
	// Variadic lets the last argument come any number of times.
	Variadic bool
	Returns  value.Kind
	// Random is set if two calls with the same arguments may differ.
	Random bool

	// Call checks the kinds of its arguments, but not their number. It does not keep args.
	Call func(env Env, args []value.Value) (value.Value, error)
	// Aggregate starts on a new group of rows.
	Aggregate func() Aggregator
}

// An Env is what a function needs of the statement that runs it.
type Env interface {
	// Allow returns an error if the statement has no room for a new value of that many bytes.
	Allow(bytes int) error
	// Hold counts a value against the statement's memory, for as long as the aggregation lasts.
	Hold(v value.Value) error
	// StartedAt is in milliseconds since 1970.
	StartedAt() int64
}

// An Aggregator folds the rows of one group.
type Aggregator interface {
	// Add takes a row's arguments, and checks their kinds. The caller leaves out a row whose first is null, and sees to DISTINCT.
	Add(env Env, args []value.Value) error
	Result() (value.Value, error)
}
