package run

import (
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A truth is a boolean or null. In this order, AND is the least of its operands and OR the greatest.
type truth int

const (
	no truth = iota
	unknown
	yes
)

func truthOf(v value.Value) (truth, error) {
	switch v := v.(type) {
	case nil:
		return unknown, nil
	case value.Bool:
		if v {
			return yes, nil
		}
		return no, nil
	}
	return unknown, wrongKind(v, value.BoolKind)
}

func (t truth) not() truth { return yes - t }

func (t truth) value() value.Value {
	if t == unknown {
		return nil
	}
	return value.Bool(t == yes)
}

// A test works out a condition for a row.
type test func(Row) (truth, error)

// test takes a nil condition as true.
func (x *Runner) test(e syntax.Expr) test {
	if e == nil {
		return func(Row) (truth, error) { return yes, nil }
	}
	evaluate := x.expr(e)
	return func(r Row) (truth, error) {
		v, err := evaluate(r)
		if err != nil {
			return unknown, err
		}
		t, err := truthOf(v)
		if err != nil {
			return unknown, fault.Place(err, e.Pos())
		}
		return t, nil
	}
}

func (x *Runner) logical(e *syntax.Logical) evaluator {
	operands := make([]test, len(e.Operands))
	for i, operand := range e.Operands {
		operands[i] = x.test(operand)
	}
	// Once the result is settled, no later operand can change it.
	initial, settled, combine := no, unknown, exclusiveOr
	switch e.Op {
	case syntax.And:
		initial, settled, combine = yes, no, func(a, b truth) truth { return min(a, b) }
	case syntax.Or:
		initial, settled, combine = no, yes, func(a, b truth) truth { return max(a, b) }
	default:
	}
	return func(r Row) (value.Value, error) {
		result := initial
		for i := 0; i < len(operands) && result != settled; i++ {
			t, err := operands[i](r)
			if err != nil {
				return nil, err
			}
			result = combine(result, t)
		}
		return result.value(), nil
	}
}

func exclusiveOr(a, b truth) truth { return min(max(a, b), min(a, b).not()) }

func compare(op syntax.Op, a, b value.Value) (truth, error) {
	switch op {
	case syntax.Less:
		return truthOf(value.Less(a, b))
	case syntax.LessOrEqual:
		return truthOf(value.LessOrEqual(a, b))
	case syntax.Greater:
		return truthOf(value.Less(b, a))
	case syntax.GreaterOrEqual:
		return truthOf(value.LessOrEqual(b, a))
	case syntax.NotEqual:
		equal, err := truthOf(value.Equal(a, b))
		return equal.not(), err
	default:
		return truthOf(value.Equal(a, b))
	}
}

func (x *Runner) comparison(e *syntax.Comparison) evaluator {
	operands := readyAll(e.Operands, x.operand)
	return func(r Row) (value.Value, error) {
		left, err := operands[0](r)
		if err != nil {
			return nil, err
		}
		result := yes
		for i, op := range e.Ops {
			right, err := operands[i+1](r)
			if err != nil {
				return nil, err
			}
			t, err := compare(op, left, right)
			if err != nil {
				return nil, err
			}
			result, left = min(result, t), right
		}
		return result.value(), nil
	}
}

func (x *Runner) choice(e *syntax.Case) evaluator {
	subject, when, then, otherwise := constant(nil), readyAll(e.When, x.expr), readyAll(e.Then, x.expr), x.exprOr(e.Else, nil)
	if e.Subject != nil {
		subject = x.operand(e.Subject)
	}
	return func(r Row) (value.Value, error) {
		s, err := subject(r)
		if err != nil {
			return nil, err
		}
		for i := range when {
			v, err := when[i](r)
			if err != nil {
				return nil, err
			}
			if e.Subject != nil {
				v = value.Equal(s, v)
			}
			t, err := truthOf(v)
			if err != nil {
				return nil, err
			}
			if t == yes {
				return then[i](r)
			}
		}
		return otherwise(r)
	}
}
