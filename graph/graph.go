// Package graph keeps typed, directed edges with properties in a Picket database.
//
// Every method works in the caller's transaction. So an edge and its reverse entry commit together, with
// any other keys that the caller writes, and a search sees one snapshot. A vertex is a name, and
// exists for as long as it has an edge.
package graph

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/picketdb/picket"
)

// DefaultPrefix is where the picket command keeps a graph, unless it is told another place.
const DefaultPrefix = "graph/"

// A Graph is the edges under one prefix. It holds no other state, and is safe for concurrent use.
type Graph struct{ prefix string }

// New returns the graph whose keys start with prefix. No other keys may.
func New(prefix string) Graph { return Graph{prefix} }

// An Edge leads from one vertex to another, or to the same. There is at most one of each Type, which may be empty.
type Edge struct {
	From, To, Type string
	// Properties are UTF-8.
	Properties map[string]string
}

// A Direction says which way edges are followed.
type Direction int

// The directions.
const (
	Out  Direction = iota // from an edge's From to its To
	In                    // from its To to its From
	Both                  // either way
)

// ErrEmptyName refuses a vertex with no name.
var ErrEmptyName = errors.New("a vertex needs a name")

// Put adds an edge, or replaces its properties. Its names and type must fit in a key.
func (g Graph) Put(tx *picket.Tx, e Edge) (err error) {
	if e.From == "" || e.To == "" {
		return ErrEmptyName
	}
	for name, value := range e.Properties {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return fmt.Errorf("the property %.80q is not UTF-8", name)
		}
	}
	var value []byte
	if len(e.Properties) > 0 {
		if value, err = json.Marshal(e.Properties); err != nil {
			return err
		}
	}
	return cmp.Or(tx.Put(g.key(e.From, outward, e.Type, e.To), value), tx.Put(g.key(e.To, inward, e.Type, e.From), value))
}

// Get returns the edge with the ends and type of e, or [picket.ErrNotFound].
func (g Graph) Get(tx *picket.Tx, e Edge) (Edge, error) {
	key := g.key(e.From, outward, e.Type, e.To)
	value, err := tx.Get(key)
	if err != nil {
		return Edge{}, err
	}
	return g.decode(picket.Item{Key: key, Value: value})
}

// Delete removes the edge with the ends and type of e. It is no error if there is none.
func (g Graph) Delete(tx *picket.Tx, e Edge) error {
	return cmp.Or(tx.Delete(g.key(e.From, outward, e.Type, e.To)), tx.Delete(g.key(e.To, inward, e.Type, e.From)))
}

// DeleteVertex removes every edge to or from v. They count toward [picket.MaxTxSize], which has room for half a million short ones.
func (g Graph) DeleteVertex(tx *picket.Tx, v string) error {
	for e, err := range g.Edges(tx, v, Both) {
		if err == nil {
			err = g.Delete(tx, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Edges yields each edge at v once: those of the given types, or with none given, of any.
// An error is yielded once, and is the last.
func (g Graph) Edges(tx *picket.Tx, v string, d Direction, types ...string) iter.Seq2[Edge, error] {
	return func(yield func(Edge, error) bool) {
		if d < Out || d > Both {
			yield(Edge{}, fmt.Errorf("%d is not a direction", d))
			return
		}
		for _, side := range [...][]string{Out: {outward}, In: {inward}, Both: {outward, inward}}[d] {
			for _, keys := range g.ranges(v, side, types) {
				for item, err := range tx.Scan(keys) {
					var e Edge
					if err == nil {
						e, err = g.decode(item)
					}
					if again := err == nil && d == Both && side == inward && e.From == e.To; !again && !yield(e, err) || err != nil {
						return
					}
				}
			}
		}
	}
}

// Degree counts what [Graph.Edges] yields.
func (g Graph) Degree(tx *picket.Tx, v string, d Direction, types ...string) (n int, _ error) {
	for _, err := range g.Edges(tx, v, d, types...) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

// Neighbors returns the vertices at the other end of what [Graph.Edges] yields, sorted, and each once.
func (g Graph) Neighbors(tx *picket.Tx, v string, d Direction, types ...string) (names []string, _ error) {
	for e, err := range g.Edges(tx, v, d, types...) {
		switch {
		case err != nil:
			return nil, err
		case e.From == v:
			names = append(names, e.To)
		default:
			names = append(names, e.From)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
