// Package run carries out a plan on a graph.
//
// Each operator pushes its rows to the next, so a result streams unless something sorts, aggregates or writes.
package run

import (
	"errors"
	"slices"

	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A Row has a value for each slot. Whoever is given one may keep it and change it.
type Row []value.Value

// A flow gives rows to a function, until that fails.
type flow func(yield func(Row) error) error

// A stage is an operator that is ready to run. It takes the row that its query has started from, and the flow before it.
type stage func(start Row, in flow, yield func(Row) error) error

// A Runner runs one plan once.
type Runner struct {
	plan       *plan.Plan
	graph      *store.Graph
	budget     *Budget
	parameters value.Map
	// env is for the functions that do not aggregate.
	env *holding
	// meter measures what expressions make, and made adds that up.
	meter value.Meter
	made  int
	// subqueries are made ready once, though a plan may have one in two places, and so a nested one in very many.
	subqueries map[*syntax.Subquery]evaluator
}

// New returns a Runner. The parameters must have each that the plan uses.
func New(p *plan.Plan, graph *store.Graph, budget *Budget, parameters value.Map) *Runner {
	return &Runner{plan: p, graph: graph, budget: budget, parameters: parameters, env: budget.newHolding(), subqueries: map[*syntax.Subquery]evaluator{}}
}

// Each gives the columns of each row of the result to yield.
func (x *Runner) Each(yield func(columns []value.Value) error) error {
	return x.query(x.plan.Query)(make(Row, x.plan.Slots), func(_, columns Row) error { return yield(columns) })
}

// All runs the plan to its end, and returns the rows of the result.
func (x *Runner) All() (rows [][]value.Value, _ error) {
	held := x.budget.newHolding()
	err := x.Each(func(columns []value.Value) error {
		if len(columns) == 0 {
			return nil
		}
		rows = append(rows, columns)
		return held.holdRow(columns)
	})
	return rows, err
}

// A query runs from a row, which it does not change. It gives each row that it ends with, and that row's columns.
type query func(start Row, yield func(row, columns Row) error) error

func (x *Runner) query(q *plan.Query) query {
	stages := make([]stage, len(q.Parts))
	for i, part := range q.Parts {
		stages[i] = x.chain(part.Operators)
	}
	return func(start Row, yield func(row, columns Row) error) error {
		seen := x.newSet()
		defer seen.release()
		for i, part := range q.Parts {
			err := stages[i](start, copiesOf(start), func(r Row) error {
				columns := make(Row, len(part.Columns))
				for j, slot := range part.Columns {
					columns[j] = r[slot]
				}
				if q.Distinct {
					if isNew, err := seen.add(columns...); !isNew || err != nil {
						return err
					}
				}
				return yield(r, columns)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// copiesOf is a flow that leaves its rows as they are.
func copiesOf(rows ...Row) flow {
	return func(yield func(Row) error) error {
		for _, r := range rows {
			if err := yield(slices.Clone(r)); err != nil {
				return err
			}
		}
		return nil
	}
}

func discard(Row) error { return nil }

// chain makes one stage of several operators.
func (x *Runner) chain(operators []plan.Operator) stage {
	stages := make([]stage, len(operators))
	for i, operator := range operators {
		stages[i] = x.stage(operator)
	}
	return func(start Row, in flow, yield func(Row) error) error {
		for _, s := range stages {
			before := in
			in = func(yield func(Row) error) error { return s(start, before, yield) }
		}
		return in(yield)
	}
}

func (x *Runner) stage(operator plan.Operator) stage {
	switch o := operator.(type) {
	case *plan.Find:
		return x.find(o)
	case *plan.FindRelationship:
		return x.findRelationship(o)
	case *plan.Require:
		return requireKind(o)
	case *plan.Expand:
		return x.expand(o)
	case *plan.Retrace:
		return x.retrace(o)
	case *plan.Trails:
		return x.trails(o)
	case *plan.Reach:
		return x.reach(o)
	case *plan.Shortest:
		return x.shortest(o)
	case *plan.BindPath:
		return bindPath(o)
	case *plan.Filter:
		return x.filter(o)
	case *plan.Optional:
		return x.optional(o)
	case *plan.Unwind:
		return x.unwind(o)
	case *plan.Project:
		return x.project(o)
	case *plan.Aggregate:
		return x.aggregate(o)
	case *plan.Distinct:
		return x.distinct(o)
	case *plan.Sort:
		return x.sort(o)
	case *plan.Page:
		return x.page(o)
	}
	return x.eager(x.writer(operator))
}

// eachRow is a stage that takes its rows one at a time.
func eachRow(process func(r Row, yield func(Row) error) error) stage {
	return func(_ Row, in flow, yield func(Row) error) error {
		return in(func(r Row) error { return process(r, yield) })
	}
}

const (
	firstBatch, largestBatch = 32, 256
	// batchBytes ends a batch early, if that much has been made or read for its rows.
	batchBytes = 4 << 20
)

func (x *Runner) madeOrRead() int { return x.made + x.graph.Loaded }

// eachBatch is a stage that takes its rows many at a time, so that their reads share round trips.
func (x *Runner) eachBatch(process func(rows []Row, yield func(Row) error) error) stage {
	return func(_ Row, in flow, yield func(Row) error) error {
		var rows []Row
		held, size, madeBefore := x.budget.newHolding(), firstBatch, x.madeOrRead()
		defer held.release()
		flush := func() error {
			err := process(rows, yield)
			rows, size, madeBefore = nil, min(2*size, largestBatch), x.madeOrRead()
			held.release()
			return err
		}
		err := in(func(r Row) error {
			rows = append(rows, r)
			if err := held.add(len(r) * value.ItemSize); err != nil {
				return err
			}
			if len(rows) < size && held.size+x.madeOrRead()-madeBefore < batchBytes {
				return nil
			}
			return flush()
		})
		if err != nil || len(rows) == 0 {
			return err
		}
		return flush()
	}
}

// A stop ends a flow that has given enough. Each has an address of its own, so one that comes from further on passes through.
type stop struct{ _ byte }

func (*stop) Error() string { return "enough rows" }

// unless returns nil for this stop, and any other error as it is.
func (s *stop) unless(err error) error {
	if errors.Is(err, s) {
		return nil
	}
	return err
}
