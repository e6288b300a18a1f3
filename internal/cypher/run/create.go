package run

import (
	"cmp"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// create makes a clause's patterns. For a MERGE it refuses a null property, since the next MERGE would not find what it has made.
func (x *Runner) create(o *plan.Create, merging bool) action {
	var actions []action
	made := map[int]bool{}
	for _, p := range o.Patterns {
		for _, n := range p.Nodes {
			if slot := n.Variable.Slot; slot >= o.FirstSlot && !made[slot] {
				actions, made[slot] = append(actions, x.createNode(n, merging)), true
			}
		}
		for i, r := range p.Relationships {
			actions = append(actions, x.createRelationship(p.Nodes[i].Variable, r, p.Nodes[i+1].Variable, merging))
		}
		actions = append(actions, func(r Row) error { return setPath(r, p) })
	}
	return inTurn(actions)
}

func (x *Runner) newProperties(e syntax.Expr, merging bool) func(Row) (value.Map, error) {
	evaluate := x.exprOr(e, value.Map(nil))
	return func(r Row) (value.Map, error) {
		v, err := evaluate(r)
		if err != nil {
			return nil, err
		}
		properties, err := value.Properties(v)
		for name, v := range properties {
			if v == nil && merging {
				return nil, fault.New(fault.Semantic, "MergeReadOwnWrites", "MERGE cannot match the property %s, which is null: set it with ON CREATE SET", syntax.QuoteName(name))
			}
		}
		return properties, err
	}
}

func (x *Runner) createNode(n *syntax.NodePattern, merging bool) action {
	propertiesOf := x.newProperties(n.Properties, merging)
	return func(r Row) error {
		properties, err := propertiesOf(r)
		if err == nil {
			r[n.Variable.Slot], err = x.graph.CreateNode(n.Labels, properties)
		}
		return fault.Place(err, n.Pos())
	}
}

func (x *Runner) createRelationship(from *syntax.Variable, arrow *syntax.RelationshipPattern, to *syntax.Variable, merging bool) action {
	if arrow.Direction == syntax.Incoming {
		from, to = to, from
	}
	propertiesOf := x.newProperties(arrow.Properties, merging)
	return func(r Row) error {
		for _, end := range []*syntax.Variable{from, to} {
			if kind := value.KindOf(r[end.Slot]); kind != value.NodeKind {
				return fault.New(fault.Semantic, "", "a relationship needs a node at each end, and %s is %s", syntax.QuoteName(end.Name), kind).At(end.Pos())
			}
		}
		properties, err := propertiesOf(r)
		if err == nil {
			r[arrow.Variable.Slot], err = x.graph.CreateRelationship(nodeIn(r, from), arrow.Types[0], nodeIn(r, to), properties)
		}
		return fault.Place(err, arrow.Pos())
	}
}

// merge goes row by row, since each must see what the ones before it have made.
func (x *Runner) merge(o *plan.Merge) writer {
	match, create := x.chain(o.Match), inTurn([]action{x.create(&o.Create, true), x.changes(o.OnCreate)})
	onMatch, rehearsed := x.changes(o.OnMatch), !slices.ContainsFunc(o.Match, isScan)
	mergeRow := func(r Row, held *holding) (found []Row, err error) {
		err = match(r, copiesOf(r), func(matched Row) error {
			found = append(found, matched)
			return held.add(len(matched) * value.ItemSize)
		})
		if err == nil && len(found) == 0 {
			return []Row{r}, cmp.Or(create(r), x.budget.Step())
		}
		for i := 0; i < len(found) && err == nil; i++ {
			err = onMatch(found[i])
		}
		return found, err
	}
	return func(rows []Row, held *holding) (merged []Row, _ error) {
		for batch := range slices.Chunk(rows, largestBatch) {
			// The store remembers what it has read. So one match for a whole batch saves each row its round trips.
			if rehearsed && len(batch) > 1 {
				if err := match(batch[0], copiesOf(batch...), discard); err != nil {
					return nil, err
				}
			}
			for _, r := range batch {
				found, err := mergeRow(r, held)
				if err != nil {
					return nil, err
				}
				merged = append(merged, found...)
			}
		}
		return merged, nil
	}
}

func isScan(operator plan.Operator) bool {
	find, ok := operator.(*plan.Find)
	return ok && find.Method >= plan.ByLabel
}
