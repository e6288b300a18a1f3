package graph

import (
	"errors"
	"iter"
	"slices"

	"github.com/picketdb/picket"
)

// ErrNoPath reports that no edges lead from one vertex to the other.
var ErrNoPath = errors.New("there is no path")

// A Reached is a vertex, with the fewest edges that lead to it.
type Reached struct {
	Vertex string
	Hops   int
}

// A search goes outward from a vertex, a hop at a time. It keeps the name of each vertex that it has come to.
type search struct {
	neighbors func(string) ([]string, error)
	cameFrom  map[string]string // the start has ""
	frontier  []string
}

func (g Graph) search(tx *picket.Tx, v string, d Direction, types []string) *search {
	neighbors := func(v string) ([]string, error) { return g.Neighbors(tx, v, d, types...) }
	return &search{neighbors, map[string]string{v: ""}, []string{v}}
}

// hop visits the vertices that are one edge further, and returns false if visit has.
func (s *search) hop(visit func(string) bool) (bool, error) {
	from := s.frontier
	s.frontier = nil
	for _, v := range from {
		names, err := s.neighbors(v)
		if err != nil {
			return false, err
		}
		for _, w := range names {
			if s.has(w) {
				continue
			}
			s.cameFrom[w] = v
			s.frontier = append(s.frontier, w)
			if !visit(w) {
				return false, nil
			}
		}
	}
	return true, nil
}

func (s *search) has(v string) bool {
	_, ok := s.cameFrom[v]
	return ok
}

// wayBack ends with the start.
func (s *search) wayBack(v string) (way []string) {
	for ; v != ""; v = s.cameFrom[v] {
		way = append(way, v)
	}
	return way
}

// Expand yields each other vertex that is at most hops edges from v, the nearest first.
// An error is yielded once, and is the last.
func (g Graph) Expand(tx *picket.Tx, v string, hops int, d Direction, types ...string) iter.Seq2[Reached, error] {
	return func(yield func(Reached, error) bool) {
		s, more := g.search(tx, v, d, types), true
		for n := 1; more && n <= hops && len(s.frontier) > 0; n++ {
			var err error
			if more, err = s.hop(func(w string) bool { return yield(Reached{w, n}, nil) }); err != nil {
				yield(Reached{}, err)
			}
		}
	}
}

// Path returns the vertices of a path with the fewest edges, both ends included, or [ErrNoPath].
func (g Graph) Path(tx *picket.Tx, from, to string, d Direction, types ...string) ([]string, error) {
	if from == "" || to == "" {
		return nil, ErrEmptyName
	} else if from == to {
		return []string{from}, nil
	}
	ahead, back := g.search(tx, from, d, types), g.search(tx, to, d.reverse(), types)
	// Each hop is whole before the next begins, so the first vertex that both sides have is on a shortest path.
	for len(ahead.frontier) > 0 && len(back.frontier) > 0 {
		smaller, other, last := ahead, back, ""
		if len(back.frontier) < len(ahead.frontier) {
			smaller, other = back, ahead
		}
		apart, err := smaller.hop(func(v string) bool {
			last = v
			return !other.has(v)
		})
		if err != nil {
			return nil, err
		} else if !apart {
			path := ahead.wayBack(last)
			slices.Reverse(path)
			return append(path, back.wayBack(last)[1:]...), nil
		}
	}
	return nil, ErrNoPath
}

func (d Direction) reverse() Direction {
	switch d {
	case Out:
		return In
	case In:
		return Out
	default:
		return d
	}
}
