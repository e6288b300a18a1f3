package syntax

import (
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// An Expr is a pointer to one of the types below. Round brackets leave no trace in the tree.
type Expr interface {
	Pos() fault.Pos
	expr()
}

// The expressions.
type (
	// Literal is null, a boolean, a number with its sign, or a string.
	Literal struct {
		At
		Value value.Value
	}
	// Parameter is $Name.
	Parameter struct {
		At
		Name string
	}
	// Variable is a use of a name, or its declaration.
	Variable struct {
		At
		Name string
		// Slot is where a row has its value. Package check sets it.
		Slot int
	}
	// ListLiteral is [a, b].
	ListLiteral struct {
		At
		Items []Expr
	}
	// MapLiteral is {a: 1}. Of two equal keys, the later counts.
	MapLiteral struct {
		At
		Keys   []string
		Values []Expr
	}
	// MapProjection is n {.*, .a, b, c: 1}. There .a has the value n.a, and b the value b, each with a Variable of its own.
	MapProjection struct {
		At
		Subject       *Variable
		AllProperties bool
		Entries       *MapLiteral
	}
	// Property is Subject.Key.
	Property struct {
		At
		Subject Expr
		Key     string
	}
	// Index is Subject[Index].
	Index struct {
		At
		Subject, Index Expr
	}
	// Slice is Subject[From..To]. A bound that is left out is nil.
	Slice struct {
		At
		Subject, From, To Expr
	}
	// HasLabels is Subject:A:B.
	HasLabels struct {
		At
		Subject Expr
		Labels  []string
	}
	// Unary has one of the operators from Not to IsNotNull.
	Unary struct {
		At
		Op      Op
		Operand Expr
	}
	// Binary has one of the operators from Add to Matches.
	Binary struct {
		At
		Op          Op
		Left, Right Expr
	}
	// Logical is two or more operands with the same operator between them: And, Or or Xor.
	Logical struct {
		At
		Op       Op
		Operands []Expr
	}
	// Comparison is a < b, or a chain such as a < b <= c. It has one operand more than operators.
	Comparison struct {
		At
		Ops      []Op
		Operands []Expr
	}
	// Call is a call of a function. Name is in lower case, and has any namespace. Star is set by count(*).
	Call struct {
		At
		Name           string
		Distinct, Star bool
		Args           []Expr
	}
	// Case is CASE. Subject and Else may be nil.
	Case struct {
		At
		Subject    Expr
		When, Then []Expr
		Else       Expr
	}
	// Comprehension is [Variable IN List WHERE Where | Result]. Where and Result may be nil.
	Comprehension struct {
		At
		Variable            *Variable
		List, Where, Result Expr
	}
	// Quantifier is all(Variable IN List WHERE Where), with the operator All, Any, None or Single.
	Quantifier struct {
		At
		Op          Op
		Variable    *Variable
		List, Where Expr
	}
	// Reduce is reduce(Accumulator = Initial, Variable IN List | Step).
	Reduce struct {
		At
		Accumulator, Variable *Variable
		Initial, List, Step   Expr
	}
	// Subquery is an expression that reads the graph.
	Subquery struct {
		At
		Form  Form
		Query *Query
	}
)

// A Form says how a Subquery was written. Where that was with patterns, its query is a MATCH of them.
type Form int

// The forms.
const (
	Exists               Form = iota // EXISTS { ... }, or exists(pattern)
	Count                            // COUNT { ... }
	Collect                          // COLLECT { ... }
	PatternPredicate                 // (a)-->(b)
	PatternComprehension             // [p = (a)-->(b) WHERE c | d]; a RETURN of d follows the MATCH
	ShortestPaths                    // shortestPath(...) or allShortestPaths(...); the pattern's Path has no name, and no RETURN follows
)

// An Op is an operator, as it is written.
type Op string

// The operators.
const (
	Not       Op = "NOT"
	Negate    Op = "-x"
	Identity  Op = "+x"
	IsNull    Op = "IS NULL"
	IsNotNull Op = "IS NOT NULL"

	Add        Op = "+"
	Subtract   Op = "-"
	Multiply   Op = "*"
	Divide     Op = "/"
	Modulo     Op = "%"
	Power      Op = "^"
	In         Op = "IN"
	StartsWith Op = "STARTS WITH"
	EndsWith   Op = "ENDS WITH"
	Contains   Op = "CONTAINS"
	Matches    Op = "=~"

	And Op = "AND"
	Or  Op = "OR"
	Xor Op = "XOR"

	Equal          Op = "="
	NotEqual       Op = "<>"
	Less           Op = "<"
	LessOrEqual    Op = "<="
	Greater        Op = ">"
	GreaterOrEqual Op = ">="

	All    Op = "all"
	Any    Op = "any"
	None   Op = "none"
	Single Op = "single"
)

func (*Literal) expr()       {}
func (*Parameter) expr()     {}
func (*Variable) expr()      {}
func (*ListLiteral) expr()   {}
func (*MapLiteral) expr()    {}
func (*MapProjection) expr() {}
func (*Property) expr()      {}
func (*Index) expr()         {}
func (*Slice) expr()         {}
func (*HasLabels) expr()     {}
func (*Unary) expr()         {}
func (*Binary) expr()        {}
func (*Logical) expr()       {}
func (*Comparison) expr()    {}
func (*Call) expr()          {}
func (*Case) expr()          {}
func (*Comprehension) expr() {}
func (*Quantifier) expr()    {}
func (*Reduce) expr()        {}
func (*Subquery) expr()      {}
