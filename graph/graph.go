// Package graph keeps a property graph in a Picket database. [Graph.Query] runs openCypher on it, and the other
// methods work on its typed, directed edges between names.
//
// Every method works in the caller's transaction. So an edge and its reverse entry commit together, with
// any other keys that the caller writes, and a search sees one snapshot.
//
// A vertex is a name. To Cypher it is a node whose property "name" has that name, and an edge is a relationship. In
// turn, the relationships of one type between the nodes of two names are an edge, with the oldest one's properties as text.
package graph

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/store"
)

// DefaultPrefix is where the picket command keeps a graph, unless it is told another place.
const DefaultPrefix = "graph/"

// A Graph is the nodes and edges under one prefix. It holds no other state, and is safe for concurrent use.
type Graph struct{ layout store.Layout }

// New returns the graph whose keys start with prefix. No other keys may.
func New(prefix string) Graph { return Graph{store.Layout(prefix)} }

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
	value, err := store.EncodeEdge(e.Properties)
	if err != nil {
		return err
	}
	outward, inward := g.keys(e)
	return cmp.Or(tx.Put(outward, value), tx.Put(inward, value))
}

// keys returns the key at each end of an edge. Both hold its properties.
func (g Graph) keys(e Edge) (outward, inward []byte) {
	return g.layout.EdgeKey(e.From, store.Outward, e.Type, e.To), g.layout.EdgeKey(e.To, store.Inward, e.Type, e.From)
}

func (g Graph) decode(item picket.Item) (e Edge, err error) {
	if e.From, e.Type, e.To, err = g.layout.ParseEdge(item.Key); err != nil {
		return Edge{}, err
	}
	if e.Properties, err = store.DecodeEdge(string(item.Key), item.Value); err != nil {
		return Edge{}, err
	}
	return e, nil
}

// Get returns the edge with the ends and type of e, or [picket.ErrNotFound].
func (g Graph) Get(tx *picket.Tx, e Edge) (Edge, error) {
	key, _ := g.keys(e)
	value, err := tx.Get(key)
	if err != nil {
		return Edge{}, err
	}
	return g.decode(picket.Item{Key: key, Value: value})
}

// Delete removes the edge with the ends and type of e, and so each relationship that it stands for.
// It is no error if there is none.
func (g Graph) Delete(tx *picket.Tx, e Edge) error {
	return store.DeleteEdge(tx, g.layout, e.From, e.Type, e.To)
}

// DeleteVertex removes every edge to or from v. They count toward [picket.MaxTxSize], which has room for half a million short ones.
// Where Cypher has made or changed a node of that name, it deletes all such nodes, as DETACH DELETE does.
func (g Graph) DeleteVertex(tx *picket.Tx, v string) error {
	for e, err := range g.Edges(tx, v, Both) {
		if err == nil {
			outward, inward := g.keys(e)
			err = cmp.Or(tx.Delete(outward), tx.Delete(inward))
		}
		if err != nil {
			return err
		}
	}
	return store.DeleteNamed(tx, g.layout, v)
}

// Edges yields each edge at v once: those of the given types, or with none given, of any.
// An error is yielded once, and is the last.
func (g Graph) Edges(tx *picket.Tx, v string, d Direction, types ...string) iter.Seq2[Edge, error] {
	return func(yield func(Edge, error) bool) {
		if d < Out || d > Both {
			yield(Edge{}, fmt.Errorf("%d is not a direction", d))
			return
		}
		for _, side := range [...][]store.Side{Out: {store.Outward}, In: {store.Inward}, Both: {store.Outward, store.Inward}}[d] {
			for _, keys := range g.layout.EdgeRanges(v, side, types) {
				for item, err := range tx.Scan(keys) {
					var e Edge
					if err == nil {
						e, err = g.decode(item)
					}
					if again := err == nil && d == Both && side == store.Inward && e.From == e.To; !again && !yield(e, err) || err != nil {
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
