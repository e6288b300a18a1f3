package run

import (
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

func requireKind(o *plan.Require) stage {
	return eachRow(func(r Row, yield func(Row) error) error {
		switch v := r[o.Variable.Slot]; {
		case v == nil || isDeleted(v):
			return nil
		case v.Kind() != o.Kind:
			return fault.Place(wrongKind(v, o.Kind), o.Variable.Pos())
		}
		return yield(r)
	})
}

func isDeleted(v value.Value) bool {
	switch v := v.(type) {
	case *value.Node:
		return v.Deleted
	case *value.Relationship:
		return v.Deleted
	}
	return false
}

// nodeIn returns the node in a slot that an operator has bound or required.
func nodeIn(r Row, v *syntax.Variable) *value.Node { return r[v.Slot].(*value.Node) }

// isTaken reports whether one of the variables has a relationship, itself or in a list.
func isTaken(row Row, variables []*syntax.Variable, r *value.Relationship) bool {
	same := func(v value.Value) bool {
		other, ok := v.(*value.Relationship)
		return ok && other.ID == r.ID
	}
	return slices.ContainsFunc(variables, func(v *syntax.Variable) bool {
		list, _ := row[v.Slot].(value.List)
		return same(row[v.Slot]) || slices.ContainsFunc(list, same)
	})
}

func (x *Runner) expand(o *plan.Expand) stage {
	return x.eachBatch(func(rows []Row, yield func(Row) error) error {
		hops := make([]store.Hop, len(rows))
		for i, r := range rows {
			hops[i].From = nodeIn(r, o.From)
			if o.Into {
				hops[i].To = nodeIn(r, o.To)
			}
		}
		return x.graph.Expand(hops, o.Way, func(i int, r *value.Relationship) error {
			if isTaken(rows[i], o.Unlike, r) {
				return nil
			}
			next := slices.Clone(rows[i])
			next[o.Relationship.Slot], next[o.To.Slot] = r, r.Other(hops[i].From)
			return yield(next)
		})
	})
}

// relationshipsIn returns a variable's one relationship or its list of them.
func relationshipsIn(row Row, v *syntax.Variable) ([]*value.Relationship, error) {
	list, isList := row[v.Slot].(value.List)
	if !isList {
		list = value.List{row[v.Slot]}
	}
	relationships := make([]*value.Relationship, len(list))
	for i, item := range list {
		r, ok := item.(*value.Relationship)
		if !ok {
			return nil, fault.Place(wrongKind(item, value.RelationshipKind), v.Pos())
		}
		relationships[i] = r
	}
	return relationships, nil
}

// leadsFrom reports whether a relationship can be followed from a node.
func leadsFrom(n *value.Node, r *value.Relationship, way store.Way) bool {
	atSide := func(side store.Side) bool {
		return [...]*value.Node{store.Outward: r.Start, store.Inward: r.End}[side].ID == n.ID
	}
	return !r.Deleted && slices.ContainsFunc(way.Sides, atSide) && (len(way.Types) == 0 || slices.Contains(way.Types, r.Type))
}

func (x *Runner) retrace(o *plan.Retrace) stage {
	return eachRow(func(row Row, yield func(Row) error) error {
		relationships, err := relationshipsIn(row, o.Relationship)
		if err != nil || len(relationships) < o.Length.Min || len(relationships) > o.Length.Max {
			return err
		}
		if o.Backward {
			slices.Reverse(relationships)
		}
		n, used := nodeIn(row, o.From), map[value.ID]bool{}
		for _, r := range relationships {
			if used[r.ID] || !leadsFrom(n, r, o.Way) || isTaken(row, o.Unlike, r) {
				return nil
			}
			n, used[r.ID] = r.Other(n), true
		}
		if o.Into && nodeIn(row, o.To).ID != n.ID {
			return nil
		}
		row[o.To.Slot] = n
		return yield(row)
	})
}

func bindPath(o *plan.BindPath) stage {
	return eachRow(func(r Row, yield func(Row) error) error {
		if err := setPath(r, o.Pattern); err != nil {
			return err
		}
		return yield(r)
	})
}

// setPath binds the path of a pattern whose other variables are bound, if it has one.
func setPath(row Row, p *syntax.Pattern) error {
	if p.Path == nil {
		return nil
	}
	var all []*value.Relationship
	for _, arrow := range p.Relationships {
		relationships, err := relationshipsIn(row, arrow.Variable)
		if err != nil {
			return err
		}
		all = append(all, relationships...)
	}
	row[p.Path.Slot] = pathFrom(nodeIn(row, p.Nodes[0].Variable), all)
	return nil
}

func pathFrom(n *value.Node, relationships []*value.Relationship) *value.Path {
	path := &value.Path{Nodes: []*value.Node{n}, Relationships: relationships}
	for _, r := range relationships {
		n = r.Other(n)
		path.Nodes = append(path.Nodes, n)
	}
	return path
}
