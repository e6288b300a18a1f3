package syntax

import (
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
)

// The limits on a statement. Within them, no recursive walk of its tree can overflow the stack.
const (
	// MaxLength is the most bytes of text.
	MaxLength = 1 << 20
	// MaxNesting is how many brackets, expressions and FOREACH clauses may lie around any part of a statement.
	MaxNesting = 200
	// MaxChain is how many links of chains, such as a + b + c or a.b.c, may do so besides.
	// A chain looks flat to whoever writes it, but each link is a level of the tree.
	MaxChain = 1000
)

func nestedTooDeeply() *fault.Error {
	return fault.New(fault.TooLarge, "", "the statement is nested more than %d levels deep", MaxNesting)
}

// nested reads an expression inside another, and bounds the parser's own stack.
func (p *parser) nested(rule func() Expr) Expr {
	if p.depth > MaxNesting {
		p.fail(nestedTooDeeply())
		return &Literal{}
	}
	p.depth++
	e := rule()
	p.depth--
	return e
}

// A depth is the way from the root of a tree to one of its parts.
type depth struct{ levels, links int }

// checkDepth measures the finished tree. The parser cannot, since a link that it has yet to read lies above all that it has.
func checkDepth(s *Statement) *fault.Error {
	if s.Query == nil {
		return nil
	}
	return depth{}.checkClauses(slices.Concat(s.Query.Parts...))
}

func (d depth) deeper() depth { return depth{levels: d.levels + 1, links: d.links} }

func (d depth) checkClauses(clauses []Clause) *fault.Error {
	for _, clause := range clauses {
		for _, e := range clauseExprs(clause) {
			if err := d.checkExpr(e); err != nil {
				return err
			}
		}
		if loop, ok := clause.(*Foreach); ok {
			if err := d.deeper().checkClauses(loop.Clauses); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d depth) checkExpr(e Expr) *fault.Error {
	if d.levels > MaxNesting {
		return nestedTooDeeply().At(e.Pos())
	}
	if d.links > MaxChain {
		return fault.New(fault.TooLarge, "", "the statement has a chain of more than %d operators", MaxChain).At(e.Pos())
	}
	if subquery, ok := e.(*Subquery); ok {
		return d.deeper().checkClauses(slices.Concat(subquery.Query.Parts...))
	}
	for i, operand := range Operands(e) {
		below := d.deeper()
		if i == 0 && isLink(e) {
			below = depth{levels: d.levels, links: d.links + 1}
		}
		if err := below.checkExpr(*operand); err != nil {
			return err
		}
	}
	return nil
}

// isLink reports whether e is written after its first operand, and so can follow itself with no brackets.
func isLink(e Expr) bool {
	switch e := e.(type) {
	case *Binary, *Property, *Index, *Slice, *HasLabels:
		return true
	case *Unary:
		return e.Op == IsNull || e.Op == IsNotNull
	default:
		return false
	}
}
