package run

import (
	"cmp"

	"github.com/picketdb/picket/internal/cypher/check"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/function"
	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// An aggregation is a call of an aggregating function that is ready to run.
type aggregation struct {
	check.Aggregate
	start     func() function.Aggregator
	arguments []evaluator
}

// A group is the rows that have the same keys.
type group struct {
	keys        value.List
	aggregators []function.Aggregator
}

// aggregatorOverhead is about what an aggregator takes beside the values that it holds.
const aggregatorOverhead = 64

func (x *Runner) aggregate(o *plan.Aggregate) stage {
	aggregations := make([]aggregation, len(o.Aggregates))
	for i, a := range o.Aggregates {
		f, err := function.Lookup(a.Call.Name)
		if err != nil {
			return func(Row, flow, func(Row) error) error { return err }
		}
		args := a.Call.Args
		if a.Call.Star {
			args = []syntax.Expr{&syntax.Literal{Value: value.Bool(true)}}
		}
		aggregations[i] = aggregation{a, f.Aggregate, readyAll(args, x.expr)}
	}
	keys := x.columns(o.Keys)
	return func(start Row, in flow, yield func(Row) error) error {
		g := grouper{aggregations: aggregations, keys: x.newSet(), seen: x.newSet()}
		defer g.keys.release()
		defer g.seen.release()
		err := in(func(r Row) error {
			values, err := evaluateAll(r, keys)
			if err != nil {
				return err
			}
			return g.add(values, r)
		})
		if err == nil && len(keys) == 0 {
			// With no keys there is one group, even of no rows.
			_, err = g.find(nil)
		}
		for i := 0; i < len(g.groups) && err == nil; i++ {
			r := withColumns(start, o.Keys, g.groups[i].keys)
			if err = x.conclude(r, aggregations, g.groups[i]); err == nil {
				err = yield(r)
			}
		}
		return err
	}
}

// conclude puts the results of a group into a row.
func (x *Runner) conclude(r Row, aggregations []aggregation, g group) error {
	for i, a := range aggregations {
		result, err := g.aggregators[i].Result()
		if err != nil {
			return fault.Place(err, a.Call.Pos())
		}
		// Its size is counted already, but not its depth.
		if _, _, err := x.meter.Measure(result, x.budget.bytes); err != nil {
			return err
		}
		r[a.Slot] = result
	}
	return x.budget.Step()
}

type grouper struct {
	aggregations []aggregation
	groups       []group
	// keys numbers the groups. seen has the values that each DISTINCT aggregation of each group has had.
	keys, seen *set
}

func (g *grouper) find(keys value.List) (number int, _ error) {
	number, isNew, err := g.keys.number(keys...)
	if !isNew || err != nil {
		return number, err
	}
	aggregators := make([]function.Aggregator, len(g.aggregations))
	for i, a := range g.aggregations {
		aggregators[i] = a.start()
	}
	g.groups = append(g.groups, group{keys, aggregators})
	return number, cmp.Or(g.keys.Hold(keys), g.keys.holding.add(aggregatorOverhead*len(aggregators)))
}

func (g *grouper) add(keys value.List, r Row) error {
	number, err := g.find(keys)
	for i := 0; i < len(g.aggregations) && err == nil; i++ {
		if err = g.fold(number, i, r); err != nil {
			return fault.Place(err, g.aggregations[i].Call.Pos())
		}
	}
	return err
}

func (g *grouper) fold(number, i int, r Row) error {
	args, err := evaluateAll(r, g.aggregations[i].arguments)
	if err != nil || args[0] == nil {
		return err
	}
	if g.aggregations[i].Call.Distinct {
		if isNew, err := g.seen.add(value.Int(number*len(g.aggregations)+i), args[0]); !isNew || err != nil {
			return err
		}
	}
	return g.groups[number].aggregators[i].Add(g.keys.holding, args)
}
