package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/testing/rig"
)

// A precedence has an edge from each operation to those that must come after it.
type precedence map[*operation][]*operation

func (g precedence) add(from, to *operation) {
	if from != nil && to != nil && from != to {
		g[from] = append(g[from], to)
	}
}

// checkCycles looks for an order of the list transactions that explains what each read. It uses no
// revision: a list's final value is the order of its appends, and a read says which it came between.
func checkCycles(operations []*operation, final rig.Data, realTime bool) error {
	byID, g := map[string]*operation{}, precedence{}
	for _, o := range operations {
		byID[o.id] = o
	}
	for _, key := range lists {
		appends := strings.Fields(final[key])
		for _, o := range operations {
			value, ok := o.reads[key]
			if !ok {
				continue
			}
			seen := strings.Fields(value)
			if _, wrote := o.writes[key]; wrote {
				value = o.writes[key]
			}
			if value != "" && !strings.HasPrefix(final[key]+" ", value+" ") {
				return fmt.Errorf("P4: %s went two ways, and this one is lost: %s", key, o)
			}
			if len(seen) > 0 {
				g.add(byID[seen[len(seen)-1]], o)
			}
			if len(seen) < len(appends) {
				g.add(o, byID[appends[len(seen)]])
			}
		}
	}
	promise := "P4"
	cycle := g.cycle(operations)
	if cycle == nil && realTime {
		g.addRealTime(operations)
		promise, cycle = "P5", g.cycle(operations)
	}
	if cycle == nil {
		return nil
	}
	var lines []string
	for _, o := range slices.DeleteFunc(cycle, func(o *operation) bool { return o.id == "" }) {
		lines = append(lines, o.String())
	}
	return fmt.Errorf("%s: each of these must come before the next, and the last before the first:\n%s", promise, strings.Join(lines, "\n"))
}

// addRealTime chains a stand-in for each return, so that the edges grow with the operations and not with their pairs.
func (g precedence) addRealTime(operations []*operation) {
	returned := slices.DeleteFunc(slices.Clone(operations), func(o *operation) bool { return o.err != nil })
	slices.SortFunc(returned, func(a, b *operation) int { return cmp.Compare(a.end.order, b.end.order) })
	returns := make([]*operation, len(returned)+1)
	for i, o := range returned {
		returns[i+1] = new(operation)
		g.add(returns[i], returns[i+1])
		g.add(o, returns[i+1])
	}
	for _, o := range operations {
		before, _ := slices.BinarySearchFunc(returned, o.start.order, func(r *operation, start int64) int { return cmp.Compare(r.end.order, start) })
		g.add(returns[before], o)
	}
}

func (g precedence) cycle(operations []*operation) []*operation {
	var (
		path  []*operation
		visit func(*operation) bool
	)
	onPath, done := map[*operation]bool{}, map[*operation]bool{}
	visit = func(o *operation) bool {
		if onPath[o] {
			path = path[slices.Index(path, o):]
			return true
		} else if done[o] {
			return false
		}
		path, onPath[o] = append(path, o), true
		if slices.ContainsFunc(g[o], visit) {
			return true
		}
		path, onPath[o], done[o] = path[:len(path)-1], false, true
		return false
	}
	if slices.ContainsFunc(operations, visit) {
		return path
	}
	return nil
}
