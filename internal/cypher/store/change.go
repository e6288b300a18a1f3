package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// CreateNode makes a node. Properties that are null are left out.
func (g *Graph) CreateNode(labels []string, given value.Map) (*value.Node, error) {
	id, err := newID()
	if err != nil {
		return nil, err
	}
	n := &value.Node{ID: id}
	g.touchNode(n)
	g.Changes.NodesCreated++
	return n, cmp.Or(g.budget.Keep(entityOverhead), g.AddLabels(n, labels), g.SetProperties(n, given))
}

// CreateRelationship makes a relationship. Properties that are null are left out.
func (g *Graph) CreateRelationship(start *value.Node, typ string, end *value.Node, given value.Map) (*value.Relationship, error) {
	if start.Deleted || end.Deleted {
		return nil, deletedEntity(start)
	}
	id, err := newID()
	if err != nil {
		return nil, err
	}
	t := &tracked{Relationship: value.Relationship{ID: id, Type: typ, Start: start, End: end}}
	g.relationships[id] = t
	g.touchRelationship(t)
	g.Changes.RelationshipsCreated++
	return &t.Relationship, cmp.Or(g.budget.Keep(entityOverhead), g.SetProperties(&t.Relationship, given))
}

func deletedEntity(entity value.Value) error {
	return fault.New(fault.EntityNotFound, "DeletedEntityAccess", "%s that this statement has deleted cannot be changed or connected", entity.Kind())
}

// SetProperties gives a node or a relationship these properties, and removes those that are null. It keeps the others.
func (g *Graph) SetProperties(entity value.Value, changes value.Map) error {
	var target *value.Map
	switch e := entity.(type) {
	case *value.Node:
		if e.Deleted {
			return deletedEntity(e)
		}
		g.touchNode(e)
		target = &e.Properties
	case *value.Relationship:
		if e.Deleted {
			return deletedEntity(e)
		}
		g.touchRelationship(g.relationships[e.ID])
		target = &e.Properties
	default:
		return fault.New(fault.Type, "InvalidArgumentType", "only a node or a relationship has properties to set, and this is %s", value.KindOf(entity))
	}
	// Rows may hold the old map as a value.
	changed := make(value.Map, len(*target)+len(changes))
	maps.Copy(changed, *target)
	for name, v := range changes {
		if v != nil || changed[name] != nil {
			g.Changes.PropertiesSet++
		}
		if v == nil {
			delete(changed, name)
			continue
		}
		if err := checkProperty(name, v); err != nil {
			return err
		}
		changed[name] = v
	}
	growth := roughSize(changed) - roughSize(*target)
	*target = changed
	return g.budget.Keep(growth)
}

// roughSize is about the bytes that properties take.
func roughSize(properties value.Map) (size int) {
	for name, v := range properties {
		size += len(name) + sizeOfProperty(v)
	}
	return size
}

func sizeOfProperty(v value.Value) int {
	size := 32
	switch v := v.(type) {
	case value.String:
		size += len(v)
	case value.Bytes:
		size += len(v)
	case value.List:
		for _, item := range v {
			size += sizeOfProperty(item)
		}
	}
	return size
}

const maxLabels = 256

// AddLabels gives a node those of the labels that it lacks.
func (g *Graph) AddLabels(n *value.Node, labels []string) error {
	if n.Deleted {
		return deletedEntity(n)
	}
	for _, label := range labels {
		if !slices.Contains(n.Labels, label) {
			g.touchNode(n)
			n.Labels = append(slices.Clip(n.Labels), label)
			g.Changes.LabelsAdded++
		}
		if len(n.Labels) > maxLabels {
			return fault.New(fault.TooLarge, "", "a node has at most %d labels", maxLabels)
		}
	}
	return nil
}

// RemoveLabels takes from a node those of the labels that it has.
func (g *Graph) RemoveLabels(n *value.Node, labels []string) error {
	if n.Deleted {
		return deletedEntity(n)
	}
	for _, label := range labels {
		if i := slices.Index(n.Labels, label); i >= 0 {
			g.touchNode(n)
			n.Labels = slices.Concat(n.Labels[:i], n.Labels[i+1:])
			g.Changes.LabelsRemoved++
		}
	}
	return nil
}

// DeleteRelationship does nothing to one that is deleted already.
func (g *Graph) DeleteRelationship(r *value.Relationship) {
	if !r.Deleted {
		r.Deleted = true
		g.Changes.RelationshipsDeleted++
	}
	g.touchRelationship(g.relationships[r.ID])
}

// DeleteNodes deletes nodes, and with detach their relationships. Without it, a later clause may yet delete those,
// and Finish fails if none has. So the nodes keep their keys until then.
func (g *Graph) DeleteNodes(nodes []*value.Node, detach bool) error {
	if len(nodes) == 0 {
		return nil
	}
	if err := g.settle(); err != nil {
		return err
	}
	for _, n := range nodes {
		if !n.Deleted {
			n.Deleted = true
			g.deleted = append(g.deleted, n)
			g.Changes.NodesDeleted++
		}
	}
	if !detach {
		return nil
	}
	return g.eachRelationship(nodes, func(t *tracked) error {
		g.DeleteRelationship(&t.Relationship)
		return nil
	})
}

// eachRelationship visits all that are stored at the nodes, some of them twice.
func (g *Graph) eachRelationship(nodes []*value.Node, visit func(*tracked) error) error {
	var hops []Hop
	listed := map[*value.Node]bool{}
	for _, n := range nodes {
		if !listed[n] {
			hops, listed[n] = append(hops, Hop{From: n}), true
		}
	}
	for group := range slices.Chunk(hops, nodesInABatch) {
		if err := g.traverse(group, Way{Sides: bothSides}, func(_ int, t *tracked) error { return visit(t) }); err != nil {
			return err
		}
	}
	return nil
}

// Finish checks the constraints, and hands all the statement's changes to the transaction.
// If it fails, either the transaction has none of them or it cannot commit.
func (g *Graph) Finish() error {
	if err := g.settle(); err != nil {
		return err
	}
	for _, n := range g.deleted {
		g.touchNode(n).fate = removed
	}
	if err := g.settle(); err != nil {
		return err
	}
	if err := g.checkClaims(); err != nil {
		return err
	}
	if err := g.keys.checkSize(); err != nil {
		return err
	}
	return g.keys.flush()
}

// DeleteNamed deletes each node of a name, with all its relationships. The caller has deleted the name's edges.
func DeleteNamed(tx *picket.Tx, layout Layout, name string) error {
	g := Open(tx, layout, Unlimited{}, true)
	principal, err := g.load([]string{placeOfName(name)})
	if err != nil || !principal[0].Home.Recorded {
		return err
	}
	var nodes []*value.Node
	err = g.Named([]string{name}, func(_ int, n *value.Node) error {
		nodes = append(nodes, n)
		return nil
	})
	if err == nil {
		err = g.DeleteNodes(nodes, true)
	}
	if err != nil {
		return err
	}
	return g.Finish()
}
