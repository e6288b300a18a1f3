package check

import (
	"cmp"
	"fmt"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/function"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A setting is where an expression stands.
type setting struct {
	scope *scope
	// grouping is set in a projection that aggregates or has DISTINCT.
	grouping *grouping
	// inAggregate is set in the arguments of an aggregating function.
	inAggregate bool
}

// expect checks an expression, which may be nil, and that it can be of a kind.
func (c *checker) expect(e *syntax.Expr, in setting, kind value.Kind) error {
	if *e == nil {
		return nil
	}
	t, err := c.expr(e, in)
	if err == nil && !t.mayBe(kind) {
		return mismatch(*e, t, kind)
	}
	return err
}

func mismatch(e syntax.Expr, t typ, wanted value.Kind) error {
	return refuse(e.Pos(), "InvalidArgumentType", "this is %s, and must be %s", t.kind, wanted)
}

// condition checks an expression, which may be nil, that is taken as true or false. Only there may a pattern stand alone.
func (c *checker) condition(e *syntax.Expr, in setting) error {
	if sub, ok := (*e).(*syntax.Subquery); ok && sub.Form == syntax.PatternPredicate {
		_, err := c.subquery(sub, in)
		return err
	}
	return c.expect(e, in, value.BoolKind)
}

// operands checks that all parts of an expression can be of a kind, and returns result as its type.
func (c *checker) operands(e syntax.Expr, in setting, kind, result value.Kind) (typ, error) {
	for _, operand := range syntax.Operands(e) {
		var err error
		if kind == value.BoolKind {
			err = c.condition(operand, in)
		} else {
			err = c.expect(operand, in, kind)
		}
		if err != nil {
			return typ{}, err
		}
	}
	return typ{kind: result}, nil
}

// expr checks an expression. It takes a pointer, since a projection's column takes the place of its expression.
func (c *checker) expr(at *syntax.Expr, in setting) (typ, error) {
	if in.grouping != nil {
		if t, replaced, err := c.substitute(at, in); replaced || err != nil {
			return t, err
		}
	}
	switch e := (*at).(type) {
	case *syntax.Literal:
		return typ{kind: value.KindOf(e.Value)}, nil
	case *syntax.Parameter:
		c.Parameters = append(c.Parameters, e)
		return anyType, nil
	case *syntax.Variable:
		return c.resolve(in.scope, e)
	case *syntax.ListLiteral:
		return c.list(e, in)
	case *syntax.MapLiteral:
		return c.operands(e, in, value.AnyKind, value.MapKind)
	case *syntax.MapProjection:
		return c.mapProjection(e, in)
	case *syntax.Property:
		return c.property(e, in)
	case *syntax.Index, *syntax.Slice:
		return c.operands(e, in, value.AnyKind, value.AnyKind)
	case *syntax.HasLabels:
		return c.operands(e, in, value.EntityKind, value.BoolKind)
	case *syntax.Unary:
		return c.unary(e, in)
	case *syntax.Binary:
		return c.binary(e, in)
	case *syntax.Logical:
		return c.operands(e, in, value.BoolKind, value.BoolKind)
	case *syntax.Comparison:
		return c.operands(e, in, value.AnyKind, value.BoolKind)
	case *syntax.Call:
		return c.call(e, in)
	case *syntax.Case:
		return anyType, c.choice(e, in)
	case *syntax.Subquery:
		if e.Form == syntax.PatternPredicate {
			return typ{}, refuse(e.Pos(), "UnexpectedSyntax", "a pattern is no value: write EXISTS { ... }, COUNT { ... } or [pattern | value]")
		}
		return c.subquery(e, in)
	}
	return c.loop(*at, in)
}

func (c *checker) list(e *syntax.ListLiteral, in setting) (typ, error) {
	list := typ{kind: value.ListKind}
	for i := range e.Items {
		item, err := c.expr(&e.Items[i], in)
		if err != nil {
			return typ{}, err
		}
		list.item |= item.kind
	}
	return list, nil
}

const hasProperties = value.MapKind | value.EntityKind

func (c *checker) mapProjection(e *syntax.MapProjection, in setting) (typ, error) {
	subject, err := c.resolve(in.scope, e.Subject)
	switch {
	case err != nil:
		return typ{}, err
	case !subject.mayBe(hasProperties):
		return typ{}, mismatch(e.Subject, subject, hasProperties)
	}
	return c.operands(e, in, value.AnyKind, value.MapKind)
}

func (c *checker) property(e *syntax.Property, in setting) (typ, error) {
	subject, err := c.expr(&e.Subject, in)
	if err != nil || subject.mayBe(hasProperties) {
		return anyType, err
	}
	class := fault.Type
	if subject.kind == value.PathKind {
		class = fault.Syntax
	}
	return typ{}, fault.New(class, "InvalidArgumentType", "%s has no property %s", subject.kind, syntax.QuoteName(e.Key)).At(e.Pos())
}

func (c *checker) unary(e *syntax.Unary, in setting) (typ, error) {
	switch e.Op {
	case syntax.Not:
		return c.operands(e, in, value.BoolKind, value.BoolKind)
	case syntax.Negate, syntax.Identity:
		return c.operands(e, in, value.NumberKind, value.NumberKind)
	default:
		return c.operands(e, in, value.AnyKind, value.BoolKind)
	}
}

func (c *checker) binary(e *syntax.Binary, in setting) (typ, error) {
	switch e.Op {
	case syntax.Add:
		left, leftErr := c.expr(&e.Left, in)
		right, err := c.expr(&e.Right, in)
		const joinable = value.StringKind | value.ListKind
		return typ{kind: value.NumberKind | (left.kind|right.kind)&joinable}, cmp.Or(leftErr, err)
	case syntax.Subtract, syntax.Multiply, syntax.Divide, syntax.Modulo, syntax.Power:
		return c.operands(e, in, value.NumberKind, value.NumberKind)
	case syntax.In:
		return typ{kind: value.BoolKind}, cmp.Or(c.expect(&e.Left, in, value.AnyKind), c.expect(&e.Right, in, value.ListKind))
	default:
		return c.operands(e, in, value.AnyKind, value.BoolKind)
	}
}

func (c *checker) choice(e *syntax.Case, in setting) error {
	err := c.expect(&e.Subject, in, value.AnyKind)
	for i := 0; i < len(e.When) && err == nil; i++ {
		if e.Subject == nil {
			err = c.condition(&e.When[i], in)
		} else {
			err = c.expect(&e.When[i], in, value.AnyKind)
		}
		err = cmp.Or(err, c.expect(&e.Then[i], in, value.AnyKind))
	}
	return cmp.Or(err, c.expect(&e.Else, in, value.AnyKind))
}

// loop checks the expressions that go through a list.
func (c *checker) loop(e syntax.Expr, in setting) (typ, error) {
	switch e := e.(type) {
	case *syntax.Comprehension:
		body, err := c.overList(e.Variable, &e.List, in)
		if err != nil {
			return typ{}, err
		}
		return typ{kind: value.ListKind}, cmp.Or(c.condition(&e.Where, body), c.expect(&e.Result, body, value.AnyKind))
	case *syntax.Quantifier:
		body, err := c.overList(e.Variable, &e.List, in)
		if err != nil {
			return typ{}, err
		}
		return typ{kind: value.BoolKind}, c.condition(&e.Where, body)
	case *syntax.Reduce:
		if err := c.expect(&e.Initial, in, value.AnyKind); err != nil {
			return typ{}, err
		}
		body, err := c.overList(e.Variable, &e.List, in)
		if err != nil {
			return typ{}, err
		}
		c.declare(body.scope, e.Accumulator, anyType)
		body.grouping = body.grouping.hiding(e.Accumulator.Name)
		return anyType, c.expect(&e.Step, body, value.AnyKind)
	}
	return typ{}, fmt.Errorf("an expression of the type %T is not known to the checker", e)
}

// overList checks a list, and returns the setting in which v is each of its items.
func (c *checker) overList(v *syntax.Variable, list *syntax.Expr, in setting) (setting, error) {
	t, err := c.expr(list, in)
	if err == nil && !t.mayBe(value.ListKind) {
		err = mismatch(*list, t, value.ListKind)
	}
	in.scope, in.grouping = in.scope.inner(), in.grouping.hiding(v.Name)
	c.declare(in.scope, v, t.itemType())
	return in, err
}

// call is for a function that is not replaced by a column.
func (c *checker) call(e *syntax.Call, in setting) (typ, error) {
	f, err := lookUp(e)
	if err != nil {
		return typ{}, err
	}
	if err := c.arguments(e, f, in); err != nil {
		return typ{}, err
	}
	switch {
	case f.Aggregate != nil && in.inAggregate:
		return typ{}, refuse(e.Pos(), "NestedAggregation", "%s cannot stand inside another aggregating function: put a WITH between them", f.Name)
	case f.Aggregate != nil:
		return typ{}, refuse(e.Pos(), "InvalidAggregation", "%s aggregates rows, which only a column of WITH or RETURN can do", f.Name)
	case f.Random && in.inAggregate:
		return typ{}, refuse(e.Pos(), "NonConstantExpression", "%s cannot stand inside an aggregating function: give it a name with WITH first", f.Name)
	case e.Distinct:
		return typ{}, refuse(e.Pos(), "", "%s does not aggregate, and so takes no DISTINCT", f.Name)
	}
	return typ{kind: f.Returns}, nil
}

func lookUp(e *syntax.Call) (*function.Function, error) {
	f, err := function.Lookup(e.Name)
	return f, fault.Place(err, e.Pos())
}

func (c *checker) arguments(e *syntax.Call, f *function.Function, in setting) error {
	if e.Star && e.Name == "count" {
		return nil
	}
	least, most := len(f.Takes)-f.Optional, len(f.Takes)
	if e.Star || len(e.Args) < least || len(e.Args) > most && !f.Variadic {
		return refuse(e.Pos(), "InvalidNumberOfArguments", "%s takes %s", f.Name, describeArity(least, most, f.Variadic))
	}
	for i := range e.Args {
		if err := c.expect(&e.Args[i], in, f.Takes[min(i, most-1)]); err != nil {
			return err
		}
	}
	return nil
}

func describeArity(least, most int, variadic bool) string {
	switch {
	case variadic:
		return fmt.Sprintf("%d or more arguments", least)
	case least < most:
		return fmt.Sprintf("from %d to %d arguments", least, most)
	case most == 1:
		return "1 argument"
	}
	return fmt.Sprintf("%d arguments", most)
}
