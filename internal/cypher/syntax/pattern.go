package syntax

// A Pattern is a chain of nodes, with a relationship between each two.
type Pattern struct {
	At
	// Path is nil unless the pattern is named, as in p = (a)-->(b).
	Path          *Variable
	Shortest      Shortest
	Nodes         []*NodePattern
	Relationships []*RelationshipPattern
}

// Shortest says whether a pattern stands in shortestPath or allShortestPaths.
type Shortest int

// The choices of paths.
const (
	EveryPath Shortest = iota
	OneShortest
	AllShortest
)

// A NodePattern is the part of a pattern in round brackets.
type NodePattern struct {
	At
	// Variable is never nil. Its Name is empty if none was written.
	Variable *Variable
	// Labels must all be there.
	Labels []string
	// Properties is nil, a *MapLiteral or a *Parameter.
	Properties Expr
	// Where is nil, or the condition inside the brackets.
	Where Expr
}

// A RelationshipPattern is an arrow of a pattern.
type RelationshipPattern struct {
	At
	// Variable is never nil. Its Name is empty if none was written.
	Variable  *Variable
	Direction Direction
	// Types are alternatives. With none, any type will do.
	Types []string
	// Length is nil without a star.
	Length *Length
	// Properties is nil, a *MapLiteral or a *Parameter.
	Properties Expr
	// Where is nil, or the condition inside the brackets.
	Where Expr
}

// A Direction is that of an arrow, read from left to right.
type Direction int

// The directions.
const (
	Either   Direction = iota // -- or <-->
	Outgoing                  // -->
	Incoming                  // <--
)

// Reverse returns the direction as it is read from right to left.
func (d Direction) Reverse() Direction {
	return [...]Direction{Either: Either, Outgoing: Incoming, Incoming: Outgoing}[d]
}

// A Length is how many relationships an arrow with a star stands for. Both bounds count.
// Where the text has none, Min is 1 and Max is math.MaxInt.
type Length struct{ Min, Max int }
