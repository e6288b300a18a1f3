package run

import (
	"cmp"
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/check"
	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

func (x *Runner) filter(o *plan.Filter) stage {
	where := x.test(o.Where)
	return eachRow(func(r Row, yield func(Row) error) error {
		if t, err := where(r); t != yes || err != nil {
			return err
		}
		return yield(r)
	})
}

func (x *Runner) unwind(o *plan.Unwind) stage {
	itemsOf := x.items(o.List, false)
	return eachRow(func(r Row, yield func(Row) error) error {
		pinned := x.budget.pinned
		defer func() { x.budget.pinned = pinned }()
		x.budget.pinned += len(r) * value.ItemSize
		items, err := itemsOf(r)
		if err := cmp.Or(err, x.budget.Allow(0)); items == nil || err != nil {
			return err
		}
		for item := range items {
			if err := x.budget.Step(); err != nil {
				return err
			}
			next := slices.Clone(r)
			next[o.Variable.Slot] = item
			if err := yield(next); err != nil {
				return err
			}
		}
		return nil
	})
}

func (x *Runner) project(o *plan.Project) stage {
	evaluators := x.columns(o.Columns)
	return eachRow(func(r Row, yield func(Row) error) (err error) {
		held := holding{Budget: x.budget}
		defer held.release()
		for i, column := range o.Columns {
			madeBefore := x.made
			v, err := evaluators[i](r)
			if err == nil && x.made-madeBefore > pinBytes {
				err = held.Hold(v)
			}
			if err != nil {
				return err
			}
			r[column.Variable.Slot] = v
		}
		return yield(r)
	})
}

func (x *Runner) columns(columns []check.Column) []evaluator {
	evaluators := make([]evaluator, len(columns))
	for i, column := range columns {
		evaluators[i] = x.expr(column.Expr)
	}
	return evaluators
}

func evaluateAll(r Row, evaluators []evaluator) (values value.List, err error) {
	values = make(value.List, len(evaluators))
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = evaluators[i](r)
	}
	return values, err
}

func valuesOf(r Row, columns []check.Column) value.List {
	values := make(value.List, len(columns))
	for i, column := range columns {
		values[i] = r[column.Variable.Slot]
	}
	return values
}

// withColumns returns a copy of a row that has these values in its columns.
func withColumns(r Row, columns []check.Column, values value.List) Row {
	r = slices.Clone(r)
	for i, column := range columns {
		r[column.Variable.Slot] = values[i]
	}
	return r
}

func (x *Runner) distinct(o *plan.Distinct) stage {
	return func(_ Row, in flow, yield func(Row) error) error {
		seen := x.newSet()
		defer seen.release()
		return in(func(r Row) error {
			if isNew, err := seen.add(valuesOf(r, o.Columns)...); !isNew || err != nil {
				return err
			}
			return yield(r)
		})
	}
}

// bounds returns a function that says from which row up to which a page goes.
func (x *Runner) bounds(o plan.Page) func(start Row) (from, to int64, _ error) {
	count := func(e syntax.Expr, otherwise int64) func(Row) (int64, error) {
		evaluate := x.exprOr(e, value.Int(otherwise))
		return func(start Row) (int64, error) {
			v, err := evaluate(start)
			if err != nil {
				return 0, err
			}
			return check.RowCount(v)
		}
	}
	skip, limit := count(o.Skip, 0), count(o.Limit, math.MaxInt64)
	return func(start Row) (from, to int64, err error) {
		if from, err = skip(start); err != nil {
			return 0, 0, err
		}
		size, err := limit(start)
		return from, from + min(size, math.MaxInt64-from), err
	}
}

// page asks for a row even where it wants none, since the clauses before it have written only once they give one.
func (x *Runner) page(o *plan.Page) stage {
	bounds := x.bounds(*o)
	return func(start Row, in flow, yield func(Row) error) error {
		from, to, err := bounds(start)
		if err != nil {
			return err
		}
		enough, count := new(stop), int64(0)
		return enough.unless(in(func(r Row) (err error) {
			if count >= from && count < to {
				err = yield(r)
			}
			count++
			if err == nil && count >= to {
				return enough
			}
			return err
		}))
	}
}

func (x *Runner) optional(o *plan.Optional) stage {
	match := x.chain(o.Operators)
	return x.eachBatch(func(rows []Row, yield func(Row) error) error {
		for i, r := range rows {
			r[o.Tag] = value.Int(i)
		}
		// The matches come in the order of their rows, so those that are passed over have none.
		answered := 0
		answerUpTo := func(end int) (err error) {
			for ; answered < end && err == nil; answered++ {
				err = yield(rows[answered])
			}
			return err
		}
		err := match(rows[0], copiesOf(rows...), func(r Row) error {
			tag := int(r[o.Tag].(value.Int))
			if err := answerUpTo(tag); err != nil {
				return err
			}
			answered = tag + 1
			return yield(r)
		})
		if err != nil {
			return err
		}
		return answerUpTo(len(rows))
	})
}
