package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// unsettled is what has been changed in memory, and not yet in keys.
type unsettled struct {
	nodes         []*touchedNode
	byNode        map[*value.Node]*touchedNode
	relationships []*tracked
	// vacated has the names' places that a principal has left, and no other has taken.
	vacated map[string]bool
}

// A touchedNode is a node, with a copy of it as it was last settled.
type touchedNode struct {
	*value.Node
	before value.Node
	fate   fate
}

type fate int

const (
	changed  fate = iota
	promoted      // it is to be the principal of its name
	removed
)

// leaves reports whether the node has to give up a place that it has.
func (t *touchedNode) leaves() bool {
	return t.before.Home.Place != "" && (t.fate != changed || nameOf(t.Node) != nameOf(&t.before))
}

// touchNode must be called before a change.
func (g *Graph) touchNode(n *value.Node) *touchedNode {
	u := &g.unsettled
	if u.byNode == nil {
		u.byNode = map[*value.Node]*touchedNode{}
	}
	if u.byNode[n] == nil {
		u.byNode[n] = &touchedNode{Node: n, before: *n}
		u.nodes = append(u.nodes, u.byNode[n])
	}
	return u.byNode[n]
}

func (g *Graph) touchRelationship(t *tracked) {
	if !t.touched {
		t.touched = true
		g.unsettled.relationships = append(g.unsettled.relationships, t)
	}
}

func (g *Graph) settledName(n *value.Node) string {
	if t := g.unsettled.byNode[n]; t != nil {
		return nameOf(&t.before)
	}
	return nameOf(n)
}

func (g *Graph) isLeaving(n *value.Node) bool {
	t := g.unsettled.byNode[n]
	return t != nil && t.leaves()
}

// settle brings the keys up to date. A node whose name has changed has a new place, so its relationships are
// lifted from their keys first, and laid down again once every node is where it belongs.
func (g *Graph) settle() error {
	// A second round moves the nodes that the first has promoted.
	for len(g.unsettled.nodes)+len(g.unsettled.relationships) > 0 {
		for _, step := range []func() error{g.touchAround, g.liftRelationships, g.settleNodes, g.layRelationships, g.promote} {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return nil
}

// touchAround adds the relationships of the nodes that leave their places, and the ends of all relationships.
// An end gets a record, so that it outlasts its edges.
func (g *Graph) touchAround() error {
	var leaving []*value.Node
	for _, t := range g.unsettled.nodes {
		if t.leaves() {
			leaving = append(leaving, t.Node)
		}
	}
	err := g.eachRelationship(leaving, func(t *tracked) error {
		if !t.Deleted && (g.isRemoved(t.Start) || g.isRemoved(t.End)) {
			return fault.New(fault.Connected, "DeleteConnectedNode", "a node cannot be deleted while it has relationships: delete those too, or use DETACH DELETE")
		}
		g.touchRelationship(t)
		return nil
	})
	for _, t := range g.unsettled.relationships {
		for _, end := range [...]*value.Node{t.Start, t.End} {
			if !end.Home.Recorded {
				g.touchNode(end)
			}
		}
	}
	return err
}

func (g *Graph) isRemoved(n *value.Node) bool {
	t := g.unsettled.byNode[n]
	return t != nil && t.fate == removed
}

func (g *Graph) liftRelationships() error {
	var links []link
	for _, t := range g.unsettled.relationships {
		if t.stored.id == "" || !t.Deleted && !g.isLeaving(t.Start) && !g.isLeaving(t.End) {
			continue
		}
		if t.bare {
			g.eraseEdge(t.stored.edge)
		} else {
			links = append(links, t.stored)
		}
		t.stored, t.bare = link{}, false
	}
	return g.changeLinks(links, leadAndHeirs, func(l link) error {
		g.eraseLink(l)
		return nil
	})
}

func (g *Graph) layRelationships() error {
	var links []link
	for _, t := range g.unsettled.relationships {
		t.touched = false
		if !t.Deleted {
			t.stored, t.bare = g.linkOf(&t.Relationship), false
			links = append(links, t.stored)
		}
	}
	g.unsettled.relationships = nil
	return g.changeLinks(links, leadAlone, g.putLink)
}

// settleNodes writes the nodes that stay before it places those that arrive. Otherwise a vertex that has just lost its
// last edge would look like a free name.
func (g *Graph) settleNodes() error {
	var arriving []*value.Node
	for _, t := range g.unsettled.nodes {
		var err error
		switch {
		case t.leaves():
			err = g.vacate(t)
		case t.Home.Place != "":
			err = g.writeNode(t.Node, &t.before)
		}
		if err != nil {
			return err
		}
		if t.Home.Place == "" && t.fate != removed {
			arriving = append(arriving, t.Node)
		}
	}
	g.unsettled.nodes, g.unsettled.byNode = nil, nil
	for group := range slices.Chunk(arriving, readsInABatch) {
		if err := g.place(group); err != nil {
			return err
		}
	}
	return nil
}

// vacate removes a node's keys, and leaves it with no Home.
func (g *Graph) vacate(t *touchedNode) error {
	home := t.before.Home
	t.Home = value.Home{}
	delete(g.nodes, home.Place)
	if err := g.movePointers(&t.before, t.Node); err != nil {
		return err
	}
	if isName(home.Place) && home.Recorded {
		if g.unsettled.vacated == nil {
			g.unsettled.vacated = map[string]bool{}
		}
		g.unsettled.vacated[home.Place] = true
	}
	if isName(home.Place) && t.fate != removed && t.ID == vertexID(nameOf(&t.before), home.Generation) {
		home.Generation++
	}
	if home.Generation == 0 {
		g.keys.delete(g.layout.recordKey(home.Place))
		return nil
	}
	return g.putRecord(home.Place, record{Generation: home.Generation})
}

// place gives each node a Home, and writes it there.
func (g *Graph) place(nodes []*value.Node) error {
	var names []string
	for _, n := range nodes {
		if name := nameOf(n); name != "" {
			names = append(names, name)
		}
	}
	vertices, err := g.lookUp(names)
	for i := 0; i < len(nodes) && err == nil; i++ {
		n := nodes[i]
		n.Home = value.Home{Place: placeOfID(n.ID)}
		if nameOf(n) != "" {
			err = g.joinVertex(n, vertices[0])
			vertices = vertices[1:]
		}
		g.nodes[n.Home.Place] = n
		err = cmp.Or(err, g.writeNode(n, &value.Node{}))
	}
	return err
}

// joinVertex makes a node the principal of its name, unless that has one.
func (g *Graph) joinVertex(n *value.Node, v vertex) error {
	place := v.principal.Home.Place
	// An earlier node of the same batch may have taken the place since it was looked up.
	principal := g.nodes[place]
	switch {
	case principal.Home.Recorded:
		return nil
	case v.exists && !g.unsettled.vacated[place]:
		return g.writeNode(principal, &value.Node{})
	}
	delete(g.unsettled.vacated, place)
	n.Home = principal.Home
	return nil
}

// promote has a namesake follow each principal that has left, so that a name which has any node has a principal.
func (g *Graph) promote() error {
	places := slices.Sorted(maps.Keys(g.unsettled.vacated))
	spans := make([]span, len(places))
	for i, place := range places {
		spans[i] = prefixSpan(g.layout.namesakePrefix(place))
	}
	cursors, err := g.keys.open(1, spans...)
	if err != nil {
		return err
	}
	var heirs []string
	for i, c := range cursors {
		first, err := c.next()
		if err != nil {
			return err
		}
		if first.key == "" {
			delete(g.unsettled.vacated, places[i])
		} else {
			heirs = append(heirs, placeAtEnd(first.key))
		}
	}
	nodes, err := g.load(heirs)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		g.touchNode(n).fate = promoted
	}
	return nil
}

// writeNode writes a node at its place, where it was before or nothing was.
func (g *Graph) writeNode(n, before *value.Node) error {
	n.Home.Recorded = true
	if err := g.movePointers(before, n); err != nil {
		return err
	}
	return g.putRecord(n.Home.Place, record{n.ID, n.Labels, properties(n.Properties), n.Home.Generation})
}

func (g *Graph) putRecord(place string, r record) error {
	content, err := encoding.Marshal(r)
	g.keys.put(g.layout.recordKey(place), content)
	return cmp.Or(err, g.budget.Step(), g.keys.checkSize())
}

// A pointer is a key that leads to a node: its prefix, and then the node's place.
type pointer struct {
	prefix string
	// unique is set where no other node may have the prefix.
	unique *Index
}

// pointersTo returns none for a node that has no record.
func (g *Graph) pointersTo(n *value.Node) ([]pointer, error) {
	if !n.Home.Recorded {
		return nil, nil
	}
	pointers := []pointer{{prefix: g.layout.numberPrefix(n.ID.Number())}}
	if name := nameOf(n); name != "" && !isName(n.Home.Place) {
		pointers = append(pointers, pointer{prefix: g.layout.namesakePrefix(placeOfName(name))})
	}
	if len(n.Labels) == 0 {
		return pointers, nil
	}
	for _, label := range n.Labels {
		pointers = append(pointers, pointer{prefix: g.layout.labelPrefix(label)})
	}
	// To read the schema is what lets an index be built beside writers: one that has missed its declaration cannot commit.
	indexes, err := g.Indexes()
	for i := range indexes {
		if p, ok := g.layout.indexPointer(&indexes[i], n); ok && indexes[i].State != Dropping {
			pointers = append(pointers, p)
		}
	}
	return pointers, err
}

// movePointers changes the pointers of one state of a node into those of another, at the same place or at none.
func (g *Graph) movePointers(before, now *value.Node) error {
	old, err := g.pointersTo(before)
	if err != nil {
		return err
	}
	wanted, err := g.pointersTo(now)
	for _, p := range old {
		if !slices.Contains(wanted, p) {
			g.keys.delete(p.prefix + before.Home.Place)
		}
	}
	for _, p := range wanted {
		if !slices.Contains(old, p) {
			g.putPointer(p, now)
		}
	}
	return err
}

func (g *Graph) putPointer(p pointer, n *value.Node) {
	g.keys.put(p.prefix+n.Home.Place, nil)
	if p.unique != nil {
		g.claims = append(g.claims, claim{p, n.Properties[p.unique.Property]})
	}
}
