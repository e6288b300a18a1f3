package run

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A writer changes the graph for all the rows of a clause, and returns the rows that follow from them.
type writer func(rows []Row, held *holding) ([]Row, error)

// eager is a stage that takes all its rows, then writes, and only then gives rows on.
func (x *Runner) eager(write writer) stage {
	return func(_ Row, in flow, yield func(Row) error) error {
		var rows []Row
		held := x.budget.newHolding()
		defer held.release()
		err := in(func(r Row) error {
			rows = append(rows, r)
			return holdBesideEntities(held, r)
		})
		if err == nil {
			rows, err = write(rows, held)
		}
		for i := 0; i < len(rows) && err == nil; i++ {
			r := rows[i]
			rows[i] = nil
			// The next clause that keeps the row counts it, so a long run of clauses does not add up.
			err = cmp.Or(held.add(-held.size/(len(rows)-i)), yield(r))
		}
		return err
	}
}

// holdBesideEntities leaves out the nodes and relationships, which the store has counted in a statement that writes.
func holdBesideEntities(held *holding, r Row) error {
	for _, v := range r {
		if value.KindOf(v)&(value.NullKind|value.EntityKind|value.BoolKind|value.NumberKind) == 0 {
			if err := held.Hold(v); err != nil {
				return err
			}
		}
	}
	return held.add(len(r) * value.ItemSize)
}

func (x *Runner) writer(operator plan.Operator) writer {
	switch o := operator.(type) {
	case *plan.Create:
		return x.inPlace(x.create(o, false))
	case *plan.Merge:
		return x.merge(o)
	case *plan.Set:
		return x.inPlace(x.changes(o.Changes))
	case *plan.Delete:
		return x.delete(o)
	case *plan.Foreach:
		items, body := x.unwind(&o.Unwind), x.chain(o.Operators)
		return x.inPlace(func(r Row) error {
			return items(r, copiesOf(r), func(item Row) error { return body(item, copiesOf(item), discard) })
		})
	}
	return func([]Row, *holding) ([]Row, error) {
		return nil, fmt.Errorf("an operator of the type %T is not known to the runner", operator)
	}
}

// An action changes the graph for one row, and may bind variables in it.
type action func(Row) error

func inTurn(actions []action) action {
	return func(r Row) (err error) {
		for i := 0; i < len(actions) && err == nil; i++ {
			err = actions[i](r)
		}
		return err
	}
}

// inPlace is a writer whose rows stay the same ones.
func (x *Runner) inPlace(act action) writer {
	return func(rows []Row, _ *holding) (_ []Row, err error) {
		for i := 0; i < len(rows) && err == nil; i++ {
			err = cmp.Or(act(rows[i]), x.budget.Step())
		}
		return rows, err
	}
}

func (x *Runner) changes(changes []*syntax.Change) action {
	actions := make([]action, len(changes))
	for i, c := range changes {
		target, given := x.expr(c.Target), x.exprOr(c.Value, nil)
		actions[i] = func(r Row) error {
			entity, err := target(r)
			if entity == nil || err != nil {
				return err
			}
			v, err := given(r)
			if err != nil {
				return err
			}
			return fault.Place(x.change(c, entity, v), c.Pos())
		}
	}
	return inTurn(actions)
}

func (x *Runner) change(c *syntax.Change, entity, v value.Value) error {
	switch c.Kind {
	case syntax.SetProperty:
		return x.graph.SetProperties(entity, value.Map{c.Key: v})
	case syntax.AddProperties, syntax.ReplaceProperties:
		given, err := value.Properties(v)
		if err == nil && c.Kind == syntax.ReplaceProperties {
			given, err = withNullsFor(entity, given)
		}
		if err != nil {
			return err
		}
		return x.graph.SetProperties(entity, given)
	default:
		n, ok := entity.(*value.Node)
		if !ok {
			return wrongKind(entity, value.NodeKind)
		} else if c.Kind == syntax.AddLabels {
			return x.graph.AddLabels(n, c.Labels)
		}
		return x.graph.RemoveLabels(n, c.Labels)
	}
}

// withNullsFor adds a null to some properties for each other one that an entity has.
func withNullsFor(entity value.Value, given value.Map) (value.Map, error) {
	old, err := value.Properties(entity)
	changes := make(value.Map, len(old)+len(given))
	for name := range old {
		changes[name] = nil
	}
	maps.Copy(changes, given)
	return changes, err
}

// delete works out all its targets first, so that none is gone before another's expression has read it.
func (x *Runner) delete(o *plan.Delete) writer {
	targets := readyAll(o.Targets, x.expr)
	return func(rows []Row, _ *holding) ([]Row, error) {
		var doomed doomed
		for _, r := range rows {
			for i, target := range targets {
				v, err := target(r)
				if err == nil {
					err = cmp.Or(doomed.add(v), x.budget.Step())
				}
				if err != nil {
					return nil, fault.Place(err, o.Targets[i].Pos())
				}
			}
		}
		for _, r := range doomed.relationships {
			x.graph.DeleteRelationship(r)
		}
		return rows, x.graph.DeleteNodes(doomed.nodes, o.Detach)
	}
}

// doomed is what a DELETE has been given, each once.
type doomed struct {
	nodes         []*value.Node
	relationships []*value.Relationship
	listed        map[value.ID]bool
}

func (d *doomed) isNew(id value.ID) bool {
	if d.listed == nil {
		d.listed = map[value.ID]bool{}
	}
	old := d.listed[id]
	d.listed[id] = true
	return !old
}

func (d *doomed) add(v value.Value) error {
	switch v := v.(type) {
	case nil:
	case *value.Node:
		if d.isNew(v.ID) {
			d.nodes = append(d.nodes, v)
		}
	case *value.Relationship:
		if d.isNew(v.ID) {
			d.relationships = append(d.relationships, v)
		}
	case *value.Path:
		return cmp.Or(addEach(d, v.Nodes), addEach(d, v.Relationships))
	case value.List:
		return addEach(d, v)
	default:
		return wrongKind(v, value.EntityKind|value.PathKind)
	}
	return nil
}

func addEach[T value.Value](d *doomed, items []T) (err error) {
	for i := 0; i < len(items) && err == nil; i++ {
		err = d.add(items[i])
	}
	return err
}
