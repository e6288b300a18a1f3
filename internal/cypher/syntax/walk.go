package syntax

import "slices"

// Operands returns pointers to the expressions directly inside e, in the order of the text, so that a caller can replace them.
// It leaves out those that are nil, the variables that e declares, the subject of a MapProjection, and all of a Subquery.
func Operands(e Expr) []*Expr {
	switch e := e.(type) {
	case *ListLiteral:
		return pointersTo(e.Items)
	case *MapLiteral:
		return pointersTo(e.Values)
	case *MapProjection:
		return pointersTo(e.Entries.Values)
	case *Property:
		return present(&e.Subject)
	case *Index:
		return present(&e.Subject, &e.Index)
	case *Slice:
		return present(&e.Subject, &e.From, &e.To)
	case *HasLabels:
		return present(&e.Subject)
	case *Unary:
		return present(&e.Operand)
	case *Binary:
		return present(&e.Left, &e.Right)
	case *Logical:
		return pointersTo(e.Operands)
	case *Comparison:
		return pointersTo(e.Operands)
	case *Call:
		return pointersTo(e.Args)
	case *Case:
		operands := []*Expr{&e.Subject}
		for i := range e.When {
			operands = append(operands, &e.When[i], &e.Then[i])
		}
		return present(append(operands, &e.Else)...)
	case *Comprehension:
		return present(&e.List, &e.Where, &e.Result)
	case *Quantifier:
		return present(&e.List, &e.Where)
	case *Reduce:
		return present(&e.Initial, &e.List, &e.Step)
	default:
		return nil
	}
}

func pointersTo(exprs []Expr) []*Expr {
	pointers := make([]*Expr, len(exprs))
	for i := range exprs {
		pointers[i] = &exprs[i]
	}
	return pointers
}

func present(pointers ...*Expr) []*Expr {
	return slices.DeleteFunc(pointers, func(e *Expr) bool { return *e == nil })
}

// clauseExprs returns the expressions that stand directly in a clause or in its patterns.
func clauseExprs(clause Clause) []Expr {
	var exprs []Expr
	switch c := clause.(type) {
	case *Match:
		exprs = append(patternExprs(c.Patterns...), c.Where)
	case *Unwind:
		exprs = []Expr{c.List}
	case *Projection:
		for _, item := range c.Items {
			exprs = append(exprs, item.Expr)
		}
		for _, key := range c.Order {
			exprs = append(exprs, key.Expr)
		}
		exprs = append(exprs, c.Skip, c.Limit, c.Where)
	case *Create:
		exprs = patternExprs(c.Patterns...)
	case *Merge:
		exprs = slices.Concat(patternExprs(c.Pattern), changeExprs(c.OnCreate), changeExprs(c.OnMatch))
	case *Set:
		exprs = changeExprs(c.Changes)
	case *Delete:
		exprs = slices.Clone(c.Targets)
	case *Foreach:
		exprs = []Expr{c.List}
	}
	return slices.DeleteFunc(exprs, func(e Expr) bool { return e == nil })
}

func patternExprs(patterns ...*Pattern) []Expr {
	var exprs []Expr
	for _, pattern := range patterns {
		for _, node := range pattern.Nodes {
			exprs = append(exprs, node.Properties, node.Where)
		}
		for _, relationship := range pattern.Relationships {
			exprs = append(exprs, relationship.Properties, relationship.Where)
		}
	}
	return exprs
}

func changeExprs(changes []*Change) []Expr {
	var exprs []Expr
	for _, change := range changes {
		exprs = append(exprs, change.Target, change.Value)
	}
	return exprs
}

// Walk visits an expression and all its parts, but not what is inside a Subquery.
func Walk(e Expr, visit func(Expr)) {
	visit(e)
	if projection, ok := e.(*MapProjection); ok {
		visit(projection.Subject)
	}
	for _, operand := range Operands(e) {
		Walk(*operand, visit)
	}
}
