package run

import (
	"slices"

	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/value"
)

func (x *Runner) shortest(o *plan.Shortest) stage {
	where := x.test(o.Where)
	return x.walking(&o.Walk, func(w *walker, yield func(Row) error) error {
		enough, found := new(stop), false
		offer := func(relationships []*value.Relationship) error {
			r := w.shortestRow(o, relationships)
			if t, err := where(r); t != yes || err != nil {
				return err
			}
			found = true
			if err := yield(r); err != nil || o.All {
				return err
			}
			return enough
		}
		length, err := w.eachShortest(o.All || o.Where != nil, offer)
		// If the condition has refused all the shortest, the longer trails are tried, one length after another.
		for more := length >= 0; more && !found && length < o.Length.Max && err == nil; {
			length++
			more, err = w.eachOfLength(length, offer)
		}
		return enough.unless(err)
	})
}

func (w *walker) shortestRow(o *plan.Shortest, relationships []*value.Relationship) Row {
	r := slices.Clone(w.row)
	r[o.Relationship.Slot] = w.asList(relationships)
	if o.Single {
		r[o.Relationship.Slot] = relationships[0]
	}
	if o.Path != nil {
		r[o.Path.Slot] = pathFrom(nodeIn(r, o.From), relationships)
	}
	return r
}

// eachOfLength offers the trails of one length between the ends. It returns false if no trail at all is that long.
func (w *walker) eachOfLength(length int, offer func([]*value.Relationship) error) (some bool, _ error) {
	defer w.held.release()
	err := w.eachTrail(length, func(t *trail) error {
		if t.length < length {
			return nil
		}
		some = true
		if !w.mayEndAt(t.end) {
			return nil
		}
		return offer(t.relationships())
	})
	return some, err
}

// A search goes outward from one end of a path, a hop at a time.
type search struct {
	way      store.Way
	visits   map[value.ID]*visit
	frontier []*value.Node
	hops     int
}

// A visit is a node that a search has reached, with the last relationships of the shortest ways to it.
type visit struct {
	hops int
	by   []*value.Relationship
}

func newSearch(n *value.Node, way store.Way) *search {
	return &search{way: way, visits: map[value.ID]*visit{n.ID: {}}, frontier: []*value.Node{n}}
}

// eachShortest offers one or all of the shortest paths between the ends, and returns their length, or -1 if there is none.
// From a node to itself there is only the empty one.
func (w *walker) eachShortest(all bool, offer func([]*value.Relationship) error) (length int, _ error) {
	from, to := nodeIn(w.row, w.From), nodeIn(w.row, w.To)
	if from.ID == to.ID {
		if w.Length.Min > 0 {
			return -1, nil
		}
		return 0, offer(nil)
	}
	ahead, back := newSearch(from, w.Way), newSearch(to, w.Way.Reverse())
	var met []*value.Node
	// Each hop is whole before the next begins, so the first nodes that both searches have are on the shortest paths.
	for len(met) == 0 {
		if len(ahead.frontier) == 0 || len(back.frontier) == 0 || ahead.hops+back.hops >= w.Length.Max {
			return -1, nil
		}
		smaller, other := ahead, back
		if len(back.frontier) < len(ahead.frontier) {
			smaller, other = back, ahead
		}
		var err error
		if met, err = w.hop(smaller, other, all); err != nil {
			return -1, err
		}
	}
	for _, middle := range met {
		err := w.eachWayBack(ahead, middle, nil, func(first []*value.Relationship) error {
			first = slices.Clone(first)
			slices.Reverse(first)
			return w.eachWayBack(back, middle, nil, func(second []*value.Relationship) error { return offer(slices.Concat(first, second)) })
		})
		if err != nil {
			return -1, err
		}
	}
	return ahead.hops + back.hops, nil
}

// hop takes a search one relationship further, and returns the new nodes that the other has too: all, or the first.
func (w *walker) hop(s, other *search, all bool) (met []*value.Node, _ error) {
	from, enough := s.frontier, new(stop)
	s.frontier = nil
	s.hops++
	err := w.expand(from, s.way, func(_ int, r *value.Relationship, to *value.Node) error {
		v := s.visits[to.ID]
		if v != nil && (!all || v.hops < s.hops) {
			return nil
		}
		if v == nil {
			v = &visit{hops: s.hops}
			s.visits[to.ID], s.frontier = v, append(s.frontier, to)
			if other.visits[to.ID] != nil {
				met = append(met, to)
			}
		}
		v.by = append(v.by, r)
		if len(met) > 0 && !all {
			return enough
		}
		return w.held.add(stepBytes)
	})
	return met, enough.unless(err)
}

// eachWayBack visits each shortest way from a node to the search's start, after those relationships that are given.
// The slice is valid only during the call.
func (w *walker) eachWayBack(s *search, n *value.Node, way []*value.Relationship, found func([]*value.Relationship) error) error {
	v := s.visits[n.ID]
	if v.hops == 0 {
		if err := w.held.Step(); err != nil {
			return err
		}
		return found(way)
	}
	for _, r := range v.by {
		if err := w.eachWayBack(s, r.Other(n), append(way, r), found); err != nil {
			return err
		}
	}
	return nil
}
