package run

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/function"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// An evaluator works out an expression for a row. It may use the row's slots of its own variables.
type evaluator func(Row) (value.Value, error)

func constant(v value.Value) evaluator { return func(Row) (value.Value, error) { return v, nil } }

func failing(err error) evaluator { return func(Row) (value.Value, error) { return nil, err } }

// exprOr is expr for one that may be nil.
func (x *Runner) exprOr(e syntax.Expr, otherwise value.Value) evaluator {
	if e == nil {
		return constant(otherwise)
	}
	return x.expr(e)
}

// readyAll makes expressions ready, with Runner.expr or Runner.operand.
func readyAll(exprs []syntax.Expr, ready func(syntax.Expr) evaluator) []evaluator {
	evaluators := make([]evaluator, len(exprs))
	for i, e := range exprs {
		evaluators[i] = ready(e)
	}
	return evaluators
}

func (x *Runner) expr(e syntax.Expr) evaluator {
	switch e := e.(type) {
	case *syntax.Literal:
		return constant(e.Value)
	case *syntax.Parameter:
		return constant(x.parameters[e.Name])
	case *syntax.Variable:
		return func(r Row) (value.Value, error) { return r[e.Slot], nil }
	}
	evaluate := x.compound(e)
	return func(r Row) (value.Value, error) {
		pinned := x.budget.pinned
		v, err := evaluate(r)
		x.budget.pinned = pinned
		if err != nil {
			return nil, fault.Place(err, e.Pos())
		}
		return v, nil
	}
}

// pinBytes is how much an operand must have made to be counted.
const pinBytes = 4 << 10

// operand is expr for a part whose value waits while others are worked out. That counts as memory until the whole is done.
func (x *Runner) operand(e syntax.Expr) evaluator {
	evaluate := x.expr(e)
	return func(r Row) (value.Value, error) {
		madeBefore := x.made
		v, err := evaluate(r)
		if err != nil || x.made-madeBefore < pinBytes {
			return v, err
		}
		size, _, err := x.meter.Measure(v, x.budget.bytes)
		x.budget.pinned += size
		return v, cmp.Or(err, x.budget.Allow(0))
	}
}

func (x *Runner) compound(e syntax.Expr) evaluator {
	switch e := e.(type) {
	case *syntax.ListLiteral:
		items := readyAll(e.Items, x.expr)
		return func(r Row) (value.Value, error) { return x.list(r, items) }
	case *syntax.MapLiteral:
		return x.mapLiteral(e)
	case *syntax.MapProjection:
		return x.mapProjection(e)
	case *syntax.Property:
		return apply(x.expr(e.Subject), func(subject value.Value) (value.Value, error) { return value.Property(subject, e.Key) })
	case *syntax.Index:
		return apply2(x.operand(e.Subject), x.expr(e.Index), value.Index)
	case *syntax.Slice:
		return x.slice(e)
	case *syntax.HasLabels:
		return apply(x.expr(e.Subject), func(subject value.Value) (value.Value, error) { return hasLabels(subject, e.Labels) })
	case *syntax.Unary:
		return apply(x.expr(e.Operand), unaryOperators[e.Op])
	case *syntax.Binary:
		return apply2(x.operand(e.Left), x.expr(e.Right), x.binaryOperator(e.Op))
	case *syntax.Logical:
		return x.logical(e)
	case *syntax.Comparison:
		return x.comparison(e)
	case *syntax.Call:
		return x.call(e)
	case *syntax.Case:
		return x.choice(e)
	case *syntax.Comprehension:
		return x.comprehension(e)
	case *syntax.Quantifier:
		return x.quantifier(e)
	case *syntax.Reduce:
		return x.reduce(e)
	case *syntax.Subquery:
		if x.subqueries[e] == nil {
			x.subqueries[e] = x.subquery(e)
		}
		return x.subqueries[e]
	}
	return failing(fmt.Errorf("an expression of the type %T is not known to the runner", e))
}

func apply(operand evaluator, f func(value.Value) (value.Value, error)) evaluator {
	return func(r Row) (value.Value, error) {
		v, err := operand(r)
		if err != nil {
			return nil, err
		}
		return f(v)
	}
}

func apply2(left, right evaluator, f func(a, b value.Value) (value.Value, error)) evaluator {
	return func(r Row) (value.Value, error) {
		a, err := left(r)
		if err != nil {
			return nil, err
		}
		b, err := right(r)
		if err != nil {
			return nil, err
		}
		return f(a, b)
	}
}

// admit passes on a value that an expression has just made, unless it is too large or too deep, or the time is up.
func (x *Runner) admit(v value.Value, err error) (value.Value, error) {
	if err != nil || value.KindOf(v)&(value.StringKind|value.ListKind|value.MapKind) == 0 {
		return v, err
	}
	whole, fresh, err := x.meter.Measure(v, x.budget.bytes)
	x.made += fresh
	return v, cmp.Or(err, x.budget.Allow(whole), x.budget.Step())
}

// A builder makes a list, and stops as soon as that is too large or too deep. Its items are pinned.
type builder struct {
	x    *Runner
	list value.List
}

func (b *builder) add(item value.Value) error {
	b.list = append(b.list, item)
	whole, fresh, err := b.x.meter.Measure(b.list[len(b.list)-1:], b.x.budget.bytes)
	b.x.budget.pinned += whole
	b.x.made += fresh
	return cmp.Or(err, b.x.budget.Allow(0))
}

func (x *Runner) list(r Row, items []evaluator) (value.List, error) {
	b := builder{x: x, list: make(value.List, 0, len(items))}
	for _, item := range items {
		v, err := item(r)
		if err == nil {
			err = b.add(v)
		}
		if err != nil {
			return nil, err
		}
	}
	return b.list, nil
}

func (x *Runner) mapLiteral(e *syntax.MapLiteral) evaluator {
	values := readyAll(e.Values, x.expr)
	return func(r Row) (value.Value, error) {
		list, err := x.list(r, values)
		m := make(value.Map, len(list))
		for i, v := range list {
			m[e.Keys[i]] = v
		}
		return m, err
	}
}

func (x *Runner) mapProjection(e *syntax.MapProjection) evaluator {
	entries := x.mapLiteral(cmp.Or(e.Entries, new(syntax.MapLiteral)))
	return func(r Row) (value.Value, error) {
		if r[e.Subject.Slot] == nil {
			return nil, nil
		}
		all, err := value.Properties(r[e.Subject.Slot])
		if err != nil {
			return nil, err
		}
		chosen, err := entries(r)
		if err != nil || !e.AllProperties {
			return chosen, err
		}
		m := value.Map{}
		maps.Copy(m, all)
		maps.Copy(m, chosen.(value.Map))
		return x.admit(m, nil)
	}
}

func (x *Runner) slice(e *syntax.Slice) evaluator {
	subject, from, to := x.operand(e.Subject), x.exprOr(e.From, value.Int(0)), x.exprOr(e.To, value.Int(math.MaxInt64))
	return func(r Row) (value.Value, error) {
		list, err := subject(r)
		if err != nil {
			return nil, err
		}
		return apply2(from, to, func(from, to value.Value) (value.Value, error) { return value.Slice(list, from, to) })(r)
	}
}

// hasLabels takes a relationship's type as its one label.
func hasLabels(subject value.Value, wanted []string) (_ value.Value, err error) {
	var labels []string
	switch subject := subject.(type) {
	case nil:
		return nil, nil
	case *value.Node:
		labels, err = value.Labels(subject)
	case *value.Relationship:
		labels = []string{subject.Type}
	default:
		err = wrongKind(subject, value.EntityKind)
	}
	return value.Bool(!slices.ContainsFunc(wanted, func(label string) bool { return !slices.Contains(labels, label) })), err
}

func wrongKind(v value.Value, wanted value.Kind) error {
	return fault.New(fault.Type, "InvalidArgumentType", "this is %s, and must be %s", value.KindOf(v), wanted)
}

var unaryOperators = map[syntax.Op]func(value.Value) (value.Value, error){
	syntax.Negate:    value.Negate,
	syntax.Identity:  func(v value.Value) (value.Value, error) { return value.Multiply(v, value.Int(1)) },
	syntax.IsNull:    func(v value.Value) (value.Value, error) { return value.Bool(v == nil), nil },
	syntax.IsNotNull: func(v value.Value) (value.Value, error) { return value.Bool(v != nil), nil },
	syntax.Not: func(v value.Value) (value.Value, error) {
		t, err := truthOf(v)
		return t.not().value(), err
	},
}

var binaryOperators = map[syntax.Op]func(a, b value.Value) (value.Value, error){
	syntax.Subtract: value.Subtract, syntax.Multiply: value.Multiply, syntax.Divide: value.Divide, syntax.Modulo: value.Modulo, syntax.Power: value.Power,
	syntax.StartsWith: value.StartsWith, syntax.EndsWith: value.EndsWith, syntax.Contains: value.Contains,
}

func (x *Runner) binaryOperator(op syntax.Op) func(a, b value.Value) (value.Value, error) {
	switch op {
	case syntax.Add:
		return func(a, b value.Value) (value.Value, error) { return x.admit(value.Add(a, b)) }
	case syntax.Matches:
		return (&function.Matcher{Step: x.budget.Step}).Match
	case syntax.In:
		return (&membership{budget: x.budget}).in
	default:
		return binaryOperators[op]
	}
}

func (x *Runner) call(e *syntax.Call) evaluator {
	f, err := function.Lookup(e.Name)
	if err != nil {
		return failing(err)
	}
	arguments := readyAll(e.Args, x.operand)
	return func(r Row) (value.Value, error) {
		args, err := evaluateAll(r, arguments)
		if err != nil {
			return nil, err
		}
		return x.admit(f.Call(x.env, args))
	}
}

func (x *Runner) subquery(e *syntax.Subquery) evaluator {
	run := x.query(x.plan.Subqueries[e])
	switch e.Form {
	case syntax.Exists, syntax.PatternPredicate:
		found := new(stop)
		return func(r Row) (value.Value, error) {
			err := run(r, func(_, _ Row) error { return found })
			return value.Bool(err != nil), found.unless(err)
		}
	case syntax.Count:
		return func(r Row) (value.Value, error) {
			var count value.Int
			err := run(r, func(_, _ Row) error {
				count++
				return nil
			})
			return count, err
		}
	case syntax.ShortestPaths:
		return x.shortestPaths(run, e.Query.Parts[0][0].(*syntax.Match).Patterns[0])
	default:
		return x.gather(run, func(_, columns Row) value.Value { return columns[0] })
	}
}

// gather makes a list with a value for each row of a query.
func (x *Runner) gather(run query, pick func(row, columns Row) value.Value) evaluator {
	return func(r Row) (value.Value, error) {
		b := builder{x: x, list: value.List{}}
		err := run(r, func(row, columns Row) error { return b.add(pick(row, columns)) })
		return b.list, err
	}
}

func (x *Runner) shortestPaths(run query, p *syntax.Pattern) evaluator {
	all := x.gather(run, func(row, _ Row) value.Value { return row[p.Path.Slot] })
	if p.Shortest == syntax.AllShortest {
		return all
	}
	return apply2(all, constant(value.Int(0)), value.Index)
}
