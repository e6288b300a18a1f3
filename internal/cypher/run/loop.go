package run

import (
	"iter"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/function"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// items returns what a list expression has, or nil if it is null. A call of range takes no memory. Any other list is pinned.
func (x *Runner) items(e syntax.Expr, onlyLists bool) func(Row) (iter.Seq[value.Value], error) {
	if call, ok := e.(*syntax.Call); ok && call.Name == "range" {
		arguments := readyAll(call.Args, x.expr)
		return func(r Row) (iter.Seq[value.Value], error) {
			args, err := evaluateAll(r, arguments)
			if err != nil || slices.ContainsFunc(args, func(v value.Value) bool { return v == nil }) {
				return nil, err
			}
			items, err := function.Range(args)
			return items, fault.Place(err, e.Pos())
		}
	}
	evaluate := x.operand(e)
	return func(r Row) (iter.Seq[value.Value], error) {
		v, err := evaluate(r)
		list, isList := v.(value.List)
		switch {
		case err != nil || v == nil:
			return nil, err
		case isList:
			return slices.Values(list), nil
		case onlyLists:
			return nil, fault.Place(wrongKind(v, value.ListKind), e.Pos())
		}
		return slices.Values(value.List{v}), nil
	}
}

// A loop puts each item of a list into a variable's slot and calls body, for as long as that returns true.
// It returns false if the list is null.
type loop func(r Row, body func() (more bool, _ error)) (isList bool, _ error)

func (x *Runner) loop(v *syntax.Variable, list syntax.Expr) loop {
	itemsOf := x.items(list, true)
	return func(r Row, body func() (bool, error)) (bool, error) {
		items, err := itemsOf(r)
		if items == nil || err != nil {
			return false, err
		}
		defer func() { r[v.Slot] = nil }()
		for r[v.Slot] = range items {
			if err := x.budget.Step(); err != nil {
				return true, err
			}
			if more, err := body(); !more || err != nil {
				return true, err
			}
		}
		return true, nil
	}
}

func (x *Runner) comprehension(e *syntax.Comprehension) evaluator {
	each, where, result := x.loop(e.Variable, e.List), x.test(e.Where), x.expr(e.Variable)
	if e.Result != nil {
		result = x.expr(e.Result)
	}
	return func(r Row) (value.Value, error) {
		b := builder{x: x, list: value.List{}}
		isList, err := each(r, func() (bool, error) {
			if t, err := where(r); t != yes || err != nil {
				return true, err
			}
			v, err := result(r)
			if err != nil {
				return false, err
			}
			return true, b.add(v)
		})
		if !isList {
			return nil, err
		}
		return b.list, err
	}
}

// counts has how many items a condition has given each truth for.
type counts [yes + 1]int

// verdict is what a quantifier says of the items so far, and whether more could change that.
func (c counts) verdict(op syntax.Op) (_ truth, final bool) {
	switch {
	case op == syntax.Any && c[yes] > 0:
		return yes, true
	case op == syntax.All && c[no] > 0, op == syntax.None && c[yes] > 0, op == syntax.Single && c[yes] > 1:
		return no, true
	case c[unknown] > 0:
		return unknown, false
	case op == syntax.Any, op == syntax.Single && c[yes] == 0:
		return no, false
	}
	return yes, false
}

func (x *Runner) quantifier(e *syntax.Quantifier) evaluator {
	each, where := x.loop(e.Variable, e.List), x.test(e.Where)
	return func(r Row) (value.Value, error) {
		var c counts
		isList, err := each(r, func() (bool, error) {
			t, err := where(r)
			c[t]++
			_, final := c.verdict(e.Op)
			return !final, err
		})
		if !isList {
			return nil, err
		}
		t, _ := c.verdict(e.Op)
		return t.value(), err
	}
}

func (x *Runner) reduce(e *syntax.Reduce) evaluator {
	initial, each, step := x.operand(e.Initial), x.loop(e.Variable, e.List), x.expr(e.Step)
	return func(r Row) (value.Value, error) {
		result, err := initial(r)
		if err != nil {
			return nil, err
		}
		isList, err := each(r, func() (_ bool, err error) {
			r[e.Accumulator.Slot] = result
			result, err = step(r)
			return true, err
		})
		r[e.Accumulator.Slot] = nil
		if !isList {
			return nil, err
		}
		return result, err
	}
}
