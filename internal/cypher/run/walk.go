package run

import (
	"slices"

	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A walker follows the relationships of a plan.Walk from one row.
type walker struct {
	*plan.Walk
	graph *store.Graph
	row   Row
	held  *holding

	relationshipTests, nodeTests []eachTest
}

type eachTest struct {
	slot  int
	where test
}

// walking is a stage that walks from each row in turn. The row's own ends have passed the walk's conditions.
func (x *Runner) walking(o *plan.Walk, walk func(w *walker, yield func(Row) error) error) stage {
	compile := func(conditions []plan.Each) (tests []eachTest) {
		for _, each := range conditions {
			tests = append(tests, eachTest{each.Variable.Slot, x.test(each.Where)})
		}
		return tests
	}
	relationshipTests, nodeTests := compile(o.Relationships), compile(o.Nodes)
	return eachRow(func(r Row, yield func(Row) error) error {
		w := &walker{o, x.graph, r, x.budget.newHolding(), relationshipTests, nodeTests}
		defer w.held.release()
		ok, err := w.passes(nodeTests, nodeIn(r, o.From))
		if ok && o.Into {
			ok, err = w.passes(nodeTests, nodeIn(r, o.To))
		}
		if !ok || o.Length.Min > o.Length.Max {
			return err
		}
		if err := w.held.add(len(r) * value.ItemSize); err != nil {
			return err
		}
		return walk(w, yield)
	})
}

// passes is false with an error.
func (w *walker) passes(tests []eachTest, v value.Value) (bool, error) {
	for _, t := range tests {
		w.row[t.slot] = v
		if result, err := t.where(w.row); result != yes || err != nil {
			return false, err
		}
	}
	return true, nil
}

// walkBatch is how many nodes a walk goes on from at once.
const walkBatch = 128

// expand visits each relationship that the walk may take from each node, with its far end.
func (w *walker) expand(nodes []*value.Node, way store.Way, visit func(from int, r *value.Relationship, to *value.Node) error) error {
	for first := 0; first < len(nodes); first += walkBatch {
		hops := make([]store.Hop, min(walkBatch, len(nodes)-first))
		for i := range hops {
			hops[i].From = nodes[first+i]
		}
		err := w.graph.Expand(hops, way, func(i int, r *value.Relationship) error {
			to := r.Other(hops[i].From)
			ok, err := w.passes(w.relationshipTests, r)
			if ok {
				ok, err = w.passes(w.nodeTests, to)
			}
			if !ok || isTaken(w.row, w.Unlike, r) {
				return err
			}
			return visit(first+i, r, to)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mayEndAt reports whether a node can be the walk's far end.
func (w *walker) mayEndAt(n *value.Node) bool { return !w.Into || nodeIn(w.row, w.To).ID == n.ID }

// arrival returns the row for a walk that ends at n.
func (w *walker) arrival(n *value.Node) Row {
	r := slices.Clone(w.row)
	r[w.To.Slot] = n
	return r
}

// asList returns a walk's relationships from the pattern's left to its right.
func (w *walker) asList(relationships []*value.Relationship) value.List {
	list := make(value.List, len(relationships))
	for i, r := range relationships {
		list[i] = r
	}
	if w.Backward {
		slices.Reverse(list)
	}
	return list
}

// A trail is a walk that has used no relationship twice. Trails share their beginnings.
type trail struct {
	end  *value.Node
	last *value.Relationship
	// before lacks the last relationship, and short all after the first shortTrail.
	before, short *trail
	length        int
}

// stepBytes is about what a walk keeps in memory for a relationship and the node at its end.
const stepBytes = 600

// shortTrail is the length up to which a trail is searched for a relationship. Of the rest, most are ruled out by a set.
const shortTrail = 16

// uses takes the relationships that have come after a short trail, in this one or any other.
func (t *trail) uses(r *value.Relationship, late map[value.ID]bool) bool {
	if t.length > shortTrail && !late[r.ID] {
		t = t.short
	}
	for ; t.last != nil; t = t.before {
		if t.last.ID == r.ID {
			return true
		}
	}
	return false
}

func (t *trail) then(r *value.Relationship, to *value.Node) *trail {
	longer := &trail{end: to, last: r, before: t, short: t.short, length: t.length + 1}
	if longer.length == shortTrail {
		longer.short = longer
	}
	return longer
}

func (t *trail) relationships() []*value.Relationship {
	relationships := make([]*value.Relationship, t.length)
	for ; t.last != nil; t = t.before {
		relationships[t.length-1] = t.last
	}
	return relationships
}

// eachTrail visits every trail of up to a length from the walk's start, the empty one too. It goes deep first, a batch at a time.
func (w *walker) eachTrail(longest int, visit func(*trail) error) error {
	open := []*trail{{end: nodeIn(w.row, w.From)}}
	late := map[value.ID]bool{}
	err := visit(open[0])
	// The most that has been open at once stays counted.
	for most := 0; len(open) > 0 && longest > 0 && err == nil; {
		batch := slices.Clone(open[max(0, len(open)-walkBatch):])
		open = slices.Delete(open, len(open)-len(batch), len(open))
		ends := make([]*value.Node, len(batch))
		for i, t := range batch {
			ends[i] = t.end
		}
		err = w.expand(ends, w.Way, func(i int, r *value.Relationship, to *value.Node) error {
			if batch[i].uses(r, late) {
				return nil
			}
			longer := batch[i].then(r, to)
			if longer.length > shortTrail {
				late[r.ID] = true
			}
			if longer.length < longest {
				open = append(open, longer)
			}
			growth := max(0, len(open)+len(late)-most)
			most += growth
			if err := w.held.add(growth * stepBytes); err != nil {
				return err
			}
			return visit(longer)
		})
	}
	return err
}

func (x *Runner) trails(o *plan.Trails) stage {
	end := x.test(o.End)
	return x.walking(&o.Walk, func(w *walker, yield func(Row) error) error {
		return w.eachTrail(o.Length.Max, func(t *trail) error {
			if t.length < o.Length.Min || !w.mayEndAt(t.end) {
				return nil
			}
			r := w.arrival(t.end)
			if ends, err := end(r); ends != yes || err != nil {
				return err
			}
			if o.Listed {
				r[o.Relationship.Slot] = w.asList(t.relationships())
			}
			return yield(r)
		})
	})
}
