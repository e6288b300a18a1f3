package graph

import (
	"slices"

	"github.com/picketdb/picket/internal/cypher/value"
)

// A Node is a node as a statement has returned it.
type Node struct {
	// ID is what elementId gives. It stays the same for as long as the node exists.
	ID         string
	Labels     []string
	Properties map[string]any
}

// A Relationship is a relationship as a statement has returned it.
type Relationship struct {
	// ID is what elementId gives. Start and End are the IDs of its nodes.
	ID, Start, End string
	Type           string
	Properties     map[string]any
}

// A Path has one node more than it has relationships. Each of those may point either way.
type Path struct {
	Nodes         []Node
	Relationships []Relationship
}

// toGo returns a copy that shares nothing with v.
func toGo(v value.Value) any {
	switch v := v.(type) {
	case value.Bool:
		return bool(v)
	case value.Int:
		return int64(v)
	case value.Float:
		return float64(v)
	case value.String:
		return string(v)
	case value.Bytes:
		return append([]byte{}, v...)
	case value.List:
		return toSlice(v)
	case value.Map:
		return toMap(v)
	case *value.Node:
		return toNode(v)
	case *value.Relationship:
		return toRelationship(v)
	case *value.Path:
		return toPath(v)
	}
	return nil
}

func toSlice(list []value.Value) []any {
	items := make([]any, len(list))
	for i, item := range list {
		items[i] = toGo(item)
	}
	return items
}

func toMap(m value.Map) map[string]any {
	entries := make(map[string]any, len(m))
	for key, v := range m {
		entries[key] = toGo(v)
	}
	return entries
}

func toNode(n *value.Node) Node {
	return Node{ID: string(n.ID), Labels: slices.Clone(n.Labels), Properties: toMap(n.Properties)}
}

func toRelationship(r *value.Relationship) Relationship {
	return Relationship{ID: string(r.ElementID()), Start: string(r.Start.ID), End: string(r.End.ID), Type: r.Type, Properties: toMap(r.Properties)}
}

func toPath(p *value.Path) (path Path) {
	for _, n := range p.Nodes {
		path.Nodes = append(path.Nodes, toNode(n))
	}
	for _, r := range p.Relationships {
		path.Relationships = append(path.Relationships, toRelationship(r))
	}
	return path
}
