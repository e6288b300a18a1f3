package value

import (
	"strings"

	"github.com/cespare/xxhash/v2"
)

// An ID tells a node or a relationship from every other, for as long as it exists. For a node, it is what elementId returns.
type ID string

// VertexMark starts the ID of a node that began as a vertex of package graph, and no other ID.
const VertexMark = "v"

// Number is what id returns. It is a hash of 53 bits, so that JavaScript can hold it, and is odd if the ID has the VertexMark.
func (id ID) Number() int64 {
	number := int64(xxhash.Sum64String(string(id))>>12) << 1
	if strings.HasPrefix(string(id), VertexMark) {
		number++
	}
	return number
}

// A Node is the same node as another if their IDs are equal. Only the store changes one.
type Node struct {
	ID ID
	// Labels are each there once, in the order in which they were set.
	Labels []string
	// Properties has no null.
	Properties Map
	// Deleted is set once the running statement has deleted it. Its labels and properties may then not be read.
	Deleted bool
	// Home is the store's note of where it keeps the node.
	Home Home
}

// A Home says where a node is stored.
type Home struct {
	// Place is the part of its keys that stands for the node.
	Place string
	// Generation counts the nodes that began as the vertex of this place, and have been renamed.
	Generation int
	// Recorded is false for a vertex that has only edges.
	Recorded bool
}

// A Relationship is the same as another if their IDs are equal. Only the store changes one.
type Relationship struct {
	ID         ID
	Type       string
	Start, End *Node
	// Properties has no null.
	Properties Map
	// Deleted is set once the running statement has deleted it. Its properties may then not be read.
	Deleted bool
}

// ElementID is what elementId returns. It has the start's ID too, by which the relationship can be found.
func (r *Relationship) ElementID() ID { return r.ID + "@" + r.Start.ID }

// Start returns the start's ID in an ElementID.
func (id ID) Start() ID {
	_, start, _ := strings.Cut(string(id), "@")
	return ID(start)
}

// Other returns the end that is not n, or n if both are.
func (r *Relationship) Other(n *Node) *Node {
	if r.Start.ID == n.ID {
		return r.End
	}
	return r.Start
}

// A Path has one node more than it has relationships. Each of those may point either way.
type Path struct {
	Nodes         []*Node
	Relationships []*Relationship
}

// Kind is NodeKind.
func (*Node) Kind() Kind { return NodeKind }

// Kind is RelationshipKind.
func (*Relationship) Kind() Kind { return RelationshipKind }

// Kind is PathKind.
func (*Path) Kind() Kind { return PathKind }
