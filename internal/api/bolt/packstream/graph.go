package packstream

import "github.com/picketdb/picket/internal/cypher/value"

// node shows nothing of one that has been deleted but its ids.
func (e *encoder) node(n *value.Node) {
	labels, properties := n.Labels, n.Properties
	if n.Deleted {
		labels, properties = nil, nil
	}
	e.structure(nodeTag, 4)
	e.integer(n.ID.Number())
	e.header(tinyList, listMarker, len(labels))
	for _, label := range labels {
		e.text(label)
	}
	e.entries(properties)
	e.text(string(n.ID))
}

func (e *encoder) relationship(r *value.Relationship) {
	e.structure(relationshipTag, 8)
	e.integer(r.ElementID().Number())
	e.integer(r.Start.ID.Number())
	e.integer(r.End.ID.Number())
	e.relationshipBody(r)
	e.text(string(r.Start.ID))
	e.text(string(r.End.ID))
}

// unboundRelationship leaves out the ends, which its path gives.
func (e *encoder) unboundRelationship(r *value.Relationship) {
	e.structure(unboundRelationshipTag, 4)
	e.integer(r.ElementID().Number())
	e.relationshipBody(r)
}

func (e *encoder) relationshipBody(r *value.Relationship) {
	e.text(r.Type)
	if r.Deleted {
		e.entries(nil)
	} else {
		e.entries(r.Properties)
	}
	e.text(string(r.ElementID()))
}

// path lists each node and each relationship once, and then two numbers for each step: its relationship, counted
// from 1 and negative if the step goes against it, and the node that it comes to, counted from 0.
func (e *encoder) path(p *value.Path) {
	var (
		nodes         distinct[*value.Node]
		relationships distinct[*value.Relationship]
		steps         value.List
	)
	nodes.place(p.Nodes[0].ID, p.Nodes[0])
	for i, r := range p.Relationships {
		from, to := p.Nodes[i], p.Nodes[i+1]
		along := relationships.place(r.ID, r) + 1
		if r.Start.ID != from.ID {
			along = -along
		}
		steps = append(steps, along, nodes.place(to.ID, to))
	}

	e.structure(pathTag, 3)
	e.header(tinyList, listMarker, len(nodes.list))
	for _, n := range nodes.list {
		e.value(n)
	}
	e.header(tinyList, listMarker, len(relationships.list))
	for _, r := range relationships.list {
		e.unboundRelationship(r)
	}
	e.value(steps)
}

// distinct lists entities in the order in which they are first seen.
type distinct[E any] struct {
	list   []E
	places map[value.ID]value.Int
}

func (d *distinct[E]) place(id value.ID, entity E) value.Int {
	place, seen := d.places[id]
	if seen {
		return place
	}
	if d.places == nil {
		d.places = map[value.ID]value.Int{}
	}
	place = value.Int(len(d.list))
	d.places[id] = place
	d.list = append(d.list, entity)
	return place
}
