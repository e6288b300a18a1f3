// Package syntax turns the text of a statement into a tree. It knows nothing of scopes, types or the graph.
package syntax

import "github.com/picketdb/picket/internal/cypher/fault"

// At is where a part of the tree starts in the text.
type At fault.Pos

// Pos returns the place for an error.
func (a At) Pos() fault.Pos { return fault.Pos(a) }

// A Statement is a Query or a Command.
type Statement struct {
	Explain bool
	Query   *Query
	Command Command
}

// A Query is one list of clauses, or the UNION of several.
type Query struct {
	At
	Parts [][]Clause
	// All is set by UNION ALL.
	All bool
}

// A Clause is a pointer to one of the types below.
type Clause interface {
	Pos() fault.Pos
	clause()
}

// The clauses.
type (
	// Match is MATCH or OPTIONAL MATCH. Where may be nil.
	Match struct {
		At
		Optional bool
		Patterns []*Pattern
		Where    Expr
	}
	// Unwind is UNWIND.
	Unwind struct {
		At
		List     Expr
		Variable *Variable
	}
	// Projection is WITH or RETURN. Skip, Limit and Where may be nil.
	Projection struct {
		At
		Return, Distinct, Star bool
		Items                  []*Item
		Order                  []*SortKey
		Skip, Limit, Where     Expr
	}
	// Create is CREATE.
	Create struct {
		At
		Patterns []*Pattern
	}
	// Merge is MERGE.
	Merge struct {
		At
		Pattern           *Pattern
		OnCreate, OnMatch []*Change
	}
	// Set is SET or REMOVE.
	Set struct {
		At
		Changes []*Change
	}
	// Delete is DELETE or DETACH DELETE.
	Delete struct {
		At
		Detach  bool
		Targets []Expr
	}
	// Foreach is FOREACH.
	Foreach struct {
		At
		Variable *Variable
		List     Expr
		Clauses  []Clause
	}
)

func (*Match) clause()      {}
func (*Unwind) clause()     {}
func (*Projection) clause() {}
func (*Create) clause()     {}
func (*Merge) clause()      {}
func (*Set) clause()        {}
func (*Delete) clause()     {}
func (*Foreach) clause()    {}

// An Item is a column of a projection.
type Item struct {
	Expr Expr
	// Alias is nil without AS. Text is the expression exactly as it was written.
	Alias *Variable
	Text  string
}

// A SortKey is a part of ORDER BY.
type SortKey struct {
	Expr       Expr
	Descending bool
}

// A Change is an item of SET or REMOVE.
type Change struct {
	At
	Kind ChangeKind
	// Target is the node or the relationship.
	Target Expr
	Key    string
	Value  Expr
	Labels []string
}

// A ChangeKind says what a Change does.
type ChangeKind int

// The kinds of change.
const (
	SetProperty       ChangeKind = iota // SET Target.Key = Value; REMOVE Target.Key has a null Literal
	ReplaceProperties                   // SET Target = Value
	AddProperties                       // SET Target += Value
	AddLabels                           // SET Target:Labels
	RemoveLabels                        // REMOVE Target:Labels
)

// A Command is a pointer to one of the types below.
type Command interface{ command() }

// The commands. Where Constraint is set, they are about uniqueness constraints, and otherwise about indexes.
type (
	// CreateIndex is CREATE INDEX or CREATE CONSTRAINT. Name may be empty.
	CreateIndex struct {
		Constraint, IfNotExists bool
		Name, Label, Property   string
	}
	// DropIndex is DROP INDEX or DROP CONSTRAINT.
	DropIndex struct {
		Constraint, IfExists bool
		Name                 string
	}
	// ShowIndexes is SHOW INDEXES or SHOW CONSTRAINTS.
	ShowIndexes struct{ Constraint bool }
)

func (*CreateIndex) command() {}
func (*DropIndex) command()   {}
func (*ShowIndexes) command() {}
