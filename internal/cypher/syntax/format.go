package syntax

import (
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

// Format returns the canonical text of e, which parses back to the same tree, but for places and the Text of items.
// So two expressions have the same structure if they have the same text.
func Format(e Expr) string {
	var w writer
	w.expr(e)
	return w.String()
}

type writer struct{ strings.Builder }

func (w *writer) write(texts ...string) {
	for _, text := range texts {
		w.WriteString(text)
	}
}

func writeEach[T any](w *writer, items []T, separator string, write func(T)) {
	for i, item := range items {
		if i > 0 {
			w.write(separator)
		}
		write(item)
	}
}

// A precedence is how tightly an expression holds together. Each has its rule in the parser.
type precedence int

const (
	orLevel precedence = iota
	xorLevel
	andLevel
	notLevel
	comparisonLevel
	predicateLevel
	sumLevel
	productLevel
	powerLevel
	signLevel
	labelsLevel
	atomLevel
)

var operatorLevels = map[Op]precedence{
	Or: orLevel, Xor: xorLevel, And: andLevel, Not: notLevel,
	IsNull: predicateLevel, IsNotNull: predicateLevel, In: predicateLevel,
	StartsWith: predicateLevel, EndsWith: predicateLevel, Contains: predicateLevel, Matches: predicateLevel,
	Add: sumLevel, Subtract: sumLevel,
	Multiply: productLevel, Divide: productLevel, Modulo: productLevel,
	Power:  powerLevel,
	Negate: signLevel, Identity: signLevel,
}

func precedenceOf(e Expr) precedence {
	switch e := e.(type) {
	case *Logical:
		return operatorLevels[e.Op]
	case *Unary:
		return operatorLevels[e.Op]
	case *Binary:
		return operatorLevels[e.Op]
	case *Comparison:
		return comparisonLevel
	case *HasLabels:
		return labelsLevel
	case *Literal:
		// Without brackets, the negation of 1, or of 1[0], would be read with the number -1.
		if value.KindOf(e.Value)&value.NumberKind != 0 {
			return signLevel
		}
	case *Subquery:
		// Without brackets, a minus sign after a pattern would be read as one more arrow.
		if e.Form == PatternPredicate {
			return notLevel
		}
	}
	return atomLevel
}

// operand writes e, in brackets if it is looser than its place allows.
func (w *writer) operand(e Expr, loosest precedence) {
	if precedenceOf(e) >= loosest {
		w.expr(e)
		return
	}
	w.bracketed(e)
}

func (w *writer) bracketed(e Expr) {
	w.write("(")
	w.expr(e)
	w.write(")")
}

// after writes a prefix and e, unless e is nil.
func (w *writer) after(prefix string, e Expr) {
	if e != nil {
		w.write(prefix)
		w.expr(e)
	}
}

func (w *writer) expr(e Expr) {
	switch e := e.(type) {
	case *Literal:
		w.literal(e.Value)
	case *Parameter:
		w.parameter(e.Name)
	case *Variable:
		w.variable(e)
	case *ListLiteral:
		w.list(e)
	case *MapLiteral:
		w.mapLiteral(e)
	case *MapProjection:
		w.mapProjection(e)
	case *Call:
		w.call(e)
	case *Case:
		w.caseExpression(e)
	case *Comprehension:
		w.write("[")
		w.iteration(e.Variable, e.List)
		w.after(" WHERE ", e.Where)
		w.after(" | ", e.Result)
		w.write("]")
	case *Quantifier:
		w.write(string(e.Op), "(")
		w.iteration(e.Variable, e.List)
		w.after(" WHERE ", e.Where)
		w.write(")")
	case *Reduce:
		w.write("reduce(")
		w.variable(e.Accumulator)
		w.after(" = ", e.Initial)
		w.write(", ")
		w.iteration(e.Variable, e.List)
		w.after(" | ", e.Step)
		w.write(")")
	case *Subquery:
		w.subquery(e)
	default:
		w.operation(e)
	}
}

// operation writes an expression that has an operator on its outside.
func (w *writer) operation(e Expr) {
	level := precedenceOf(e)
	switch e := e.(type) {
	case *Property:
		w.operand(e.Subject, atomLevel)
		w.write(".", QuoteName(e.Key))
	case *Index:
		w.operand(e.Subject, atomLevel)
		w.after("[", e.Index)
		w.write("]")
	case *Slice:
		w.operand(e.Subject, atomLevel)
		w.write("[")
		w.after("", e.From)
		w.write("..")
		w.after("", e.To)
		w.write("]")
	case *HasLabels:
		w.operand(e.Subject, atomLevel)
		w.labels(e.Labels)
	case *Unary:
		w.unary(e)
	case *Binary:
		w.operand(e.Left, level)
		w.write(" ", string(e.Op), " ")
		w.operand(e.Right, level+1)
	case *Logical:
		writeEach(w, e.Operands, " "+string(e.Op)+" ", func(operand Expr) { w.operand(operand, level+1) })
	case *Comparison:
		w.operand(e.Operands[0], level+1)
		for i, op := range e.Ops {
			w.write(" ", string(op), " ")
			w.operand(e.Operands[i+1], level+1)
		}
	}
}

func (w *writer) unary(e *Unary) {
	switch e.Op {
	case Not:
		w.write("NOT ")
		w.operand(e.Operand, notLevel)
	case Negate:
		w.write("-")
		w.operand(e.Operand, signLevel+1)
	case Identity:
		w.write("+")
		w.operand(e.Operand, signLevel+1)
	default:
		w.operand(e.Operand, predicateLevel)
		w.write(" ", string(e.Op))
	}
}

func (w *writer) list(e *ListLiteral) {
	w.write("[")
	if len(e.Items) == 1 {
		// Without brackets, a lone item that starts with x IN would make a comprehension.
		w.operand(e.Items[0], predicateLevel+1)
	} else {
		writeEach(w, e.Items, ", ", w.expr)
	}
	w.write("]")
}

func (w *writer) mapLiteral(e *MapLiteral) {
	w.write("{")
	for i, key := range e.Keys {
		if i > 0 {
			w.write(", ")
		}
		w.after(QuoteName(key)+": ", e.Values[i])
	}
	w.write("}")
}

func (w *writer) mapProjection(e *MapProjection) {
	w.leadingName(e.Subject.Name, subqueryWords...)
	w.write(" {")
	if e.AllProperties {
		w.write(".*")
	}
	for i, key := range e.Entries.Keys {
		if i > 0 || e.AllProperties {
			w.write(", ")
		}
		// To repeat a long subject in each entry would make the text quadratic in the statement's length.
		if isPropertyOf(e.Entries.Values[i], e.Subject, key) {
			w.write(".", QuoteName(key))
		} else {
			w.after(QuoteName(key)+": ", e.Entries.Values[i])
		}
	}
	w.write("}")
}

func isPropertyOf(e Expr, subject *Variable, key string) bool {
	property, ok := e.(*Property)
	if !ok || property.Key != key {
		return false
	}
	variable, ok := property.Subject.(*Variable)
	return ok && variable.Name == subject.Name
}

// callLikeWords start expressions that look like calls and are not.
var callLikeWords = slices.Concat(quantifierWords, []string{"reduce", "exists", "shortestPath", "allShortestPaths"})

func (w *writer) call(e *Call) {
	parts := strings.Split(e.Name, ".")
	w.leadingName(parts[0], callLikeWords...)
	for _, part := range parts[1:] {
		w.write(".", QuoteName(part))
	}
	w.write("(")
	if e.Distinct {
		w.write("DISTINCT ")
	}
	if e.Star {
		w.write("*")
	}
	writeEach(w, e.Args, ", ", w.expr)
	w.write(")")
}

func (w *writer) caseExpression(e *Case) {
	w.write("CASE")
	w.after(" ", e.Subject)
	for i := range e.When {
		w.after(" WHEN ", e.When[i])
		w.after(" THEN ", e.Then[i])
	}
	w.after(" ELSE ", e.Else)
	w.write(" END")
}

func (w *writer) iteration(variable *Variable, list Expr) {
	w.variable(variable)
	w.after(" IN ", list)
}
