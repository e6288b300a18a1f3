// Package store keeps a property graph in the keys of a transaction.
//
// The edges of package graph are part of it as they are. An edge alone is a relationship with text for properties, and
// a name with edges alone is a node. What Cypher adds goes in keys beside them: a record for a node, and a link for a
// relationship. The edge between two names exists for as long as some relationship of its type leads from a node of
// the one name to a node of the other. docs/design.md has the rules.
package store

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/tuple"
)

// A Graph is one statement's view of a graph in a transaction. It is not safe for concurrent use.
//
// In a statement that writes, each node and relationship is one Go value for as long as the statement runs, so that a
// change shows in every row. A change is made in that value, and settled into keys before the next read, many at a time.
type Graph struct {
	layout Layout
	keys   keys
	budget Budget
	writes bool

	// nodes are by place. Unless the statement writes, they are a cache of nodeBytes.
	nodes     map[string]*value.Node
	nodeBytes tally
	// Loaded adds up the bytes of all the nodes that were read. usualNode is about the most of any that was read lately.
	Loaded, usualNode int
	// relationships are kept only if the statement writes.
	relationships map[value.ID]*tracked
	schema        *schema // nil until it is needed

	unsettled unsettled
	// deleted are the nodes that Finish is to remove, and claims the values that it is to find unique.
	deleted []*value.Node
	claims  []claim
	Changes Changes
}

// A Budget is the memory and time that a statement has.
type Budget interface {
	// Keep counts bytes until the statement ends.
	Keep(bytes int) error
	// Step is called for each piece of work.
	Step() error
}

// Changes counts what a statement has written.
type Changes struct {
	NodesCreated, NodesDeleted                 int
	RelationshipsCreated, RelationshipsDeleted int
	PropertiesSet, LabelsAdded, LabelsRemoved  int
	IndexesAdded, IndexesRemoved               int
	ConstraintsAdded, ConstraintsRemoved       int
}

// Open makes no request. With writes set, the Graph may be changed, and Finish hands the changes to tx.
func Open(tx *picket.Tx, layout Layout, budget Budget, writes bool) *Graph {
	g := &Graph{layout: layout, keys: keys{tx: tx, budget: budget}, budget: budget, writes: writes, nodes: map[string]*value.Node{}}
	if writes {
		g.relationships = map[value.ID]*tracked{}
	}
	return g
}

// Unlimited is for work that the size of a transaction bounds.
type Unlimited struct{}

// Keep implements Budget.
func (Unlimited) Keep(int) error { return nil }

// Step implements Budget.
func (Unlimited) Step() error { return nil }

// NameProperty is the property that makes a node a vertex.
const NameProperty = "name"

// VertexName returns the name that a value of NameProperty gives to a node, or "" if it gives none.
func VertexName(v value.Value) string {
	name, _ := v.(value.String)
	return string(name)
}

func nameOf(n *value.Node) string { return VertexName(n.Properties[NameProperty]) }

// IDs sort by age, so a scan finds nodes in the order of their making, and an edge goes on showing its oldest relationship.
var entropy = &ulid.LockedMonotonicReader{MonotonicReader: ulid.Monotonic(rand.Reader, 0)}

func newID() (value.ID, error) {
	id, err := ulid.New(ulid.Now(), entropy)
	return value.ID(id.String()), err
}

// vertexID is the ID of a node that has no record. A node that is renamed takes its ID along, so the next vertex of
// the old name has the next generation. The name is escaped as in a URL, since an ID must be text and a name need not be.
func vertexID(name string, generation int) value.ID {
	return value.ID(value.VertexMark + strconv.Itoa(generation) + ":" + url.PathEscape(name))
}

// vertexIn returns the name in an ID from vertexID, and "" for any other.
func vertexIn(id value.ID) string {
	_, escaped, _ := strings.Cut(string(id), ":")
	name, err := url.PathUnescape(escaped)
	if err != nil {
		return ""
	}
	return name
}

// edgeID is the ID of an edge that has no link. It sorts before those from newID.
func edgeID(from *value.Node, typ string, to *value.Node) value.ID {
	sum := sha256.Sum256(tuple.Pack(tuple.Asc(from.ID), tuple.Asc(typ), tuple.Asc(to.ID)))
	return value.ID("00" + hex.EncodeToString(sum[:15]))
}

// entityOverhead is about what a node or a relationship takes in memory beside its properties.
const entityOverhead = 400

// load returns the node at each place. A name with no record gives a bare vertex, whether or not that has any edge.
func (g *Graph) load(places []string) ([]*value.Node, error) {
	if !g.writes && g.nodeBytes.bytes > rememberedBytes {
		g.nodes, g.nodeBytes.bytes = map[string]*value.Node{}, 0
	}
	var unknown []string
	for _, place := range places {
		if g.nodes[place] == nil {
			unknown = append(unknown, place)
		}
	}
	slices.Sort(unknown)
	unknown = slices.Compact(unknown)
	recordKeys := make([]string, len(unknown))
	for i, place := range unknown {
		recordKeys[i] = g.layout.recordKey(place)
	}
	contents, err := g.keys.get(recordKeys...)
	for i := 0; i < len(unknown) && err == nil; i++ {
		err = g.admit(unknown[i], entry{recordKeys[i], contents[i]})
	}
	nodes := make([]*value.Node, len(places))
	for i, place := range places {
		nodes[i] = g.nodes[place]
	}
	return nodes, err
}

// admit makes the node of a place from its record, whose value is nil if there is none.
func (g *Graph) admit(place string, stored entry) (err error) {
	var r record
	if stored.value != nil {
		if r, err = decode[record](stored); err != nil {
			return err
		}
	}
	n := &value.Node{
		ID: r.ID, Labels: r.Labels, Properties: value.Map(r.Properties),
		Home: value.Home{Place: place, Generation: r.Generation, Recorded: r.ID != ""},
	}
	switch name := unescape.Replace(strings.TrimPrefix(place, idMark)); {
	case n.Home.Recorded:
	case isName(place):
		n.ID, n.Properties = vertexID(name, r.Generation), value.Map{NameProperty: value.String(name)}
	default:
		// Only a sync or a restore of some keys leaves a link to a node that is gone. It is shown empty, so that it can be deleted.
		n.ID, n.Home.Recorded = value.ID(name), true
	}
	g.nodes[place] = n
	size := entityOverhead + len(place) + roughSize(n.Properties)
	g.Loaded += size
	g.usualNode = max(size, g.usualNode-g.usualNode/16)
	return g.nodeBytes.add(g.budget, size)
}

// A tally counts the bytes in a cache against a budget, which goes by the most that it has had.
type tally struct{ bytes, peak int }

func (t *tally) add(budget Budget, bytes int) error {
	t.bytes += bytes
	growth := max(0, t.bytes-t.peak)
	t.peak += growth
	return budget.Keep(growth)
}

// A batch gathers items that each lead to a node, and hands them on together so that those share a round trip.
type batch[T any] struct {
	graph *Graph
	items []T
	pass  func([]T) error
}

const (
	// nodesInABatch are loaded at once, or as many as are likely to fit in batchBytes. Until a size is known, it is firstNodes.
	nodesInABatch, firstNodes = 256, 8
	batchBytes                = 4 << 20
	// readsInABatch is for the small reads that a write needs.
	readsInABatch = 1024
)

func (b *batch[T]) add(item T) error {
	b.items = append(b.items, item)
	size := firstNodes
	if usual := b.graph.usualNode; usual > 0 {
		size = min(nodesInABatch, batchBytes/usual)
	}
	if len(b.items) < size {
		return nil
	}
	return b.flush()
}

func (b *batch[T]) flush() error {
	items := b.items
	b.items = nil
	if len(items) == 0 {
		return nil
	}
	return b.pass(items)
}
