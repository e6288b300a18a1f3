package plan

import (
	"github.com/picketdb/picket/internal/cypher/check"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// An Operator takes rows from the one before it, and gives rows to the next. It is a pointer to one of the types below.
// All but Sort and Aggregate keep the order of their rows.
type Operator interface {
	// Describe is for EXPLAIN.
	Describe() (name, details string)
}

// A Method is a way to find the nodes that a pattern starts from. The better ones come first.
type Method int

// The methods. All but the scans may find too many nodes, so their conditions are checked again.
const (
	AtRelationship Method = iota // the ends of the relationship Value
	ByElementID                  // Value is a list, as it is up to ByIndex
	ByNumber
	ByUniqueIndex
	ByName
	ByIndex
	ByPrefix // the indexed strings that start with Value
	ByRange  // the indexed values from Low to High, of which one may be nil
	ByLabel
	AllNodes
)

// Find binds a node that no bound one leads to.
type Find struct {
	Node   *syntax.Variable
	Method Method
	// Label, unless it is empty, is one that the node must have.
	Label            string
	Index            store.Index
	Value, Low, High syntax.Expr
}

// FindRelationship binds a relationship whose element ID is in the list Value. It may be of any type, and lead anywhere.
type FindRelationship struct {
	Relationship *syntax.Variable
	Value        syntax.Expr
}

// Require drops the rows where a variable of a pattern is null, and fails if it has the wrong kind.
type Require struct {
	Variable *syntax.Variable
	Kind     value.Kind
}

// A Step is an arrow of a pattern, as it is followed.
type Step struct {
	From, Relationship, To *syntax.Variable
	Way                    store.Way
	// Into is set if To is bound already.
	Into bool
	// Backward is set if the pattern has To on the left.
	Backward bool
	// Unlike are the relationships, and lists of them, that the same MATCH has bound before. None may come again.
	Unlike []*syntax.Variable
}

// Expand follows one relationship.
type Expand struct{ Step }

// Retrace follows a relationship, or a list of them, that is bound already.
type Retrace struct {
	Step
	Length syntax.Length
}

// A Walk is a Step of several relationships.
type Walk struct {
	Step
	Length syntax.Length
	// Relationships and Nodes are conditions on each that the walk comes by, its ends included.
	Relationships, Nodes []Each
}

// An Each is a condition on a variable.
type Each struct {
	Variable *syntax.Variable
	Where    syntax.Expr
}

// Trails gives every walk that uses no relationship twice.
type Trails struct {
	Walk
	// Listed is set if anything reads the list of the relationships.
	Listed bool
	// End, which may be nil, is tested before the list is made, since that takes as long as the trail is.
	End syntax.Expr
}

// Reach gives each node that some trail leads to, once. There may be exponentially many trails to it.
type Reach struct{ Walk }

// Shortest gives one or all of the shortest walks between two bound nodes for which Where holds.
type Shortest struct {
	Walk
	All bool
	// Single is set if the arrow has no star, so that its variable is no list.
	Single bool
	// Path and Where may be nil.
	Path  *syntax.Variable
	Where syntax.Expr
}

// The other operators that read.
type (
	// BindPath binds a pattern's path.
	BindPath struct{ Pattern *syntax.Pattern }
	// Filter keeps the rows for which a condition is true.
	Filter struct{ Where syntax.Expr }
	// Optional passes a row on as it is if its operators give none for it. They keep the row's number in the slot Tag.
	Optional struct {
		Operators []Operator
		Tag       int
	}
	// Unwind is UNWIND.
	Unwind struct{ *syntax.Unwind }
	// Project works out columns.
	Project struct{ Columns []check.Column }
	// Aggregate gives a row for each group, with its keys and aggregates.
	Aggregate struct {
		Keys       []check.Column
		Aggregates []check.Aggregate
	}
	// Distinct keeps the first of the rows that are alike in some columns.
	Distinct struct{ Columns []check.Column }
	// Sort orders rows. If Limit is set, it keeps only as many as the Page after it can use.
	Sort struct {
		Keys []*syntax.SortKey
		Page
		// Narrow is set if no more of a row is needed afterwards than Columns.
		Narrow  bool
		Columns []check.Column
		// Indexed is set if the rows come in an index's order of the first key. With a Limit, the rest then need not be read.
		Indexed bool
	}
	// Page is SKIP and LIMIT. Either may be nil.
	Page struct{ Skip, Limit syntax.Expr }
)

// The operators that write. Each takes all its rows before it writes, and has written all before it gives one on.
// So no clause sees what a later one writes, and each sees all that an earlier one has.
type (
	// Create makes patterns. The nodes whose slots are below FirstSlot are there already.
	Create struct {
		Patterns  []*syntax.Pattern
		FirstSlot int
	}
	// Merge runs Match for each row, and Create if that finds nothing.
	Merge struct {
		Match             []Operator
		Create            Create
		OnCreate, OnMatch []*syntax.Change
	}
	// Set is SET or REMOVE.
	Set struct{ *syntax.Set }
	// Delete is DELETE.
	Delete struct{ *syntax.Delete }
	// Foreach runs all its operators for one item of a list, and then for the next.
	Foreach struct {
		Unwind    Unwind
		Operators []Operator
	}
)
