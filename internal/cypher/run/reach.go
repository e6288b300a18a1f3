package run

import (
	"cmp"

	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/value"
)

func (x *Runner) reach(o *plan.Reach) stage {
	return x.walking(&o.Walk, func(w *walker, yield func(Row) error) error {
		arrived := new(stop)
		return arrived.unless(w.eachReached(func(n *value.Node) error {
			if !w.mayEndAt(n) {
				return nil
			}
			if err := yield(w.arrival(n)); err != nil || !o.Into {
				return err
			}
			return arrived
		}))
	})
}

// A mark is on a node that a search has reached.
type mark struct {
	hops int
	// branch is the relationship by which the way to it has left the start.
	branch value.ID
}

// markBytes is about what a mark takes, with its node's ID and the branch's.
const markBytes = 160

// eachReached visits each node that some trail from the start ends at, the nearest first.
func (w *walker) eachReached(visit func(*value.Node) error) (err error) {
	start := nodeIn(w.row, w.From)
	marks, frontier := map[value.ID]mark{start.ID: {}}, []*value.Node{start}
	startVisited := w.Length.Min == 0
	if startVisited {
		err = visit(start)
	}
	for hops := 1; hops <= w.Length.Max && len(frontier) > 0 && err == nil; hops++ {
		var next []*value.Node
		err = w.expand(frontier, w.Way, func(i int, r *value.Relationship, to *value.Node) error {
			here := marks[frontier[i].ID]
			branch := cmp.Or(here.branch, r.ID)
			if there, seen := marks[to.ID]; seen {
				if startVisited || !w.closesCycle(mark{hops, branch}, r, there) {
					return nil
				}
				startVisited = true
				return visit(start)
			}
			marks[to.ID] = mark{hops, branch}
			if hops < w.Length.Max {
				next = append(next, to)
			}
			if err := w.held.add(markBytes); err != nil {
				return err
			}
			return visit(to)
		})
		frontier = next
	}
	return err
}

// closesCycle reports whether a trail leads back to the start, given a second way to a node that has a mark.
// The way ends with r.
func (w *walker) closesCycle(second mark, r *value.Relationship, first mark) bool {
	switch eitherWay := len(w.Way.Sides) > 1; {
	case first.hops == 0:
		// To go back by the relationship that led away from the start is no trail, unless that is a loop.
		return second.hops == 1 || r.ID != second.branch
	case eitherWay:
		// The first way can be walked backward, if the two have nothing in common.
		return first.branch != second.branch && first.hops+second.hops <= w.Length.Max
	}
	return false
}
