package store

import (
	"cmp"
	"slices"

	"github.com/picketdb/picket/internal/cypher/value"
)

// A Hop asks for the relationships of a node.
type Hop struct {
	From *value.Node
	// To, unless it is nil, is the node that must be at the other end.
	To *value.Node
}

// A Way says which relationships to follow.
type Way struct {
	Sides []Side
	// Types are alternatives. With none, any type will do.
	Types []string
}

// Reverse returns the way back.
func (w Way) Reverse() Way {
	if len(w.Sides) == 1 {
		w.Sides = []Side{Inward - w.Sides[0]}
	}
	return w
}

// A RelationshipVisitor gets a relationship, with the index of the hop that it answers. Hops are answered in order.
type RelationshipVisitor = func(hop int, r *value.Relationship) error

// Expand visits the relationships of each hop, each once. It reads the first pages of all hops at once, and then their
// far ends in batches.
func (g *Graph) Expand(hops []Hop, way Way, visit RelationshipVisitor) error {
	if err := g.settle(); err != nil {
		return err
	}
	return g.traverse(hops, way, func(hop int, t *tracked) error {
		if t.Deleted || t.Start.Deleted || t.End.Deleted {
			return nil
		}
		return visit(hop, &t.Relationship)
	})
}

// A tracked is a relationship, with how it is stored.
type tracked struct {
	value.Relationship
	// stored has no ID until it has been settled. With bare set, there is only its edge.
	stored link
	bare   bool
	// touched is set while it is among the unsettled.
	touched bool
}

// A lane is one side of a hop, and one of its types or all.
type lane struct {
	hop int
	// Hop may be the reverse of the one that was asked for.
	Hop
	side Side
	// Either cursor is nil where there can be no such key.
	links, edges *cursor
}

// A trace is what a lane has of one relationship.
type trace struct {
	hop int
	// near is the end that it was read at.
	near *value.Node
	link link
	// shown is the edge, for its lead, and for an edge with no link. That has no ID yet.
	shown entry
	// void is set for a link whose edge someone has deleted.
	void bool
}

// Relationships visits the one that has each element ID. It reads all that start at the same node.
func (g *Graph) Relationships(ids []value.ID, visit RelationshipVisitor) error {
	starts := make([]value.ID, len(ids))
	for i, id := range ids {
		starts[i] = id.Start()
	}
	var hops []Hop
	var asked []int
	err := g.Identified(starts, func(i int, n *value.Node) error {
		hops, asked = append(hops, Hop{From: n}), append(asked, i)
		return nil
	})
	if err != nil {
		return err
	}
	return g.Expand(hops, Way{Sides: []Side{Outward}}, func(hop int, r *value.Relationship) error {
		if r.ElementID() != ids[asked[hop]] {
			return nil
		}
		return visit(asked[hop], r)
	})
}

// traverse is Expand on the keys as they are. It also visits void links, as relationships that are Deleted.
func (g *Graph) traverse(hops []Hop, way Way, visit func(hop int, t *tracked) error) error {
	lanes, err := g.openLanes(hops, way)
	if err == nil {
		err = g.turnAround(hops, way, lanes)
	}
	if err != nil {
		return err
	}
	traces := batch[trace]{graph: g, pass: func(traces []trace) error { return g.resolve(traces, visit) }}
	for i := range hops {
		for _, l := range lanes[i] {
			l.hop = i
			err := g.readLane(l, l.From.Home.Place, func(t trace) error {
				if !l.wants(t.link.arc, way) {
					return g.budget.Step()
				}
				return traces.add(t)
			})
			if err != nil {
				return err
			}
		}
	}
	return traces.flush()
}

// fewTypes is how many get a lane each. With more, one lane reads all types.
const fewTypes = 8

func (l *lane) wants(a arc, way Way) bool {
	far, _ := a.at(Inward - l.side)
	loopAgain := l.side == Inward && len(way.Sides) > 1 && a.from == a.to
	return !loopAgain && (l.To == nil || far == l.To.Home.Place) && (len(way.Types) <= fewTypes || slices.Contains(way.Types, a.typ))
}

// openLanes returns those of each hop.
func (g *Graph) openLanes(hops []Hop, way Way) ([][]*lane, error) {
	var (
		lanes   = make([][]*lane, len(hops))
		spans   []span
		targets []**cursor
	)
	prefixes := typePrefixes(nil)
	if len(way.Types) <= fewTypes {
		prefixes = typePrefixes(way.Types)
	}
	for i, hop := range hops {
		for _, side := range way.Sides {
			for _, start := range prefixes {
				l := &lane{Hop: hop, side: side}
				links, edges := g.laneSpans(hop, side, start)
				// A node with no record has no links, but for those that a sync has left. A writer must be able to delete them.
				if hop.From.Home.Recorded || g.writes {
					spans, targets = append(spans, links), append(targets, &l.links)
				}
				if isName(hop.From.Home.Place) {
					spans, targets = append(spans, edges), append(targets, &l.edges)
				}
				lanes[i] = append(lanes[i], l)
			}
		}
	}
	cursors, err := g.keys.open(firstPage, spans...)
	for i, c := range cursors {
		*targets[i] = c
	}
	return lanes, cmp.Or(err, g.budget.Step())
}

// turnAround reads a hop between two nodes at its other end, if only that end's relationships fit in their first pages.
func (g *Graph) turnAround(hops []Hop, way Way, lanes [][]*lane) error {
	var long []int
	var reversed []Hop
	for i, hop := range hops {
		if hop.To != nil && slices.ContainsFunc(lanes[i], (*lane).isLong) {
			long, reversed = append(long, i), append(reversed, Hop{From: hop.To, To: hop.From})
		}
	}
	others, err := g.openLanes(reversed, way.Reverse())
	for i := 0; i < len(long) && err == nil; i++ {
		if !slices.ContainsFunc(others[i], (*lane).isLong) {
			lanes[long[i]] = others[i]
		}
	}
	return err
}

func (l *lane) isLong() bool {
	return l.links != nil && !l.links.page.last || l.edges != nil && !l.edges.page.last
}

func (g *Graph) laneSpans(hop Hop, side Side, start string) (links, edges span) {
	place := hop.From.Home.Place
	if hop.To != nil && start != "" {
		tail := start + hop.To.Home.Place
		return prefixSpan(g.layout.linkPrefix(place, side, tail) + endOfTail), pointSpan(g.layout.key(place, edgeWords[side], tail))
	}
	return prefixSpan(g.layout.linkPrefix(place, side, start)), prefixSpan(g.layout.key(place, edgeWords[side], start))
}

// A head is the next key of a cursor over links or edges, taken apart. It has no key at the end.
type head struct {
	entry
	cursor *cursor
	// skip is the length of what comes before the tail.
	skip int
	tail string
	id   value.ID
}

func (h *head) nextEdge() (err error) {
	if h.cursor == nil {
		return nil
	}
	if h.entry, err = h.cursor.next(); h.key != "" {
		h.tail = h.key[h.skip:]
	}
	return err
}

func (h *head) nextLink() error {
	if err := h.nextEdge(); err != nil || h.key == "" {
		return err
	}
	var ok bool
	if h.tail, h.id, ok = splitLink(h.tail); !ok {
		return strayKey(h.key)
	}
	return nil
}

// readLane merges the links and the edges of a lane, which are in the order of their tails.
func (g *Graph) readLane(l *lane, place string, found func(trace) error) error {
	links := head{cursor: l.links, skip: len(g.layout.key(place, linkWords[l.side], ""))}
	edges := head{cursor: l.edges, skip: len(g.layout.key(place, edgeWords[l.side], ""))}
	err := cmp.Or(links.nextLink(), edges.nextEdge())
	for err == nil && (links.key != "" || edges.key != "") {
		next, shown := links, entry{}
		if edges.key != "" && (links.key == "" || edges.tail <= links.tail) {
			next, shown = edges, edges.entry
		}
		a, ok := arcAt(place, l.side, next.tail)
		if !ok {
			return strayKey(next.key)
		}
		if links.key != "" && links.tail == next.tail {
			err = readLinks(&links, trace{hop: l.hop, near: l.From, link: link{arc: a}, shown: shown}, found)
		} else {
			err = found(trace{hop: l.hop, near: l.From, link: link{arc: a}, shown: shown})
		}
		if shown.key != "" && err == nil {
			err = edges.nextEdge()
		}
	}
	return err
}

// readLinks passes on the links of one arc, other than echoes. The trace has all that they share.
func readLinks(links *head, t trace, found func(trace) error) error {
	t.void = t.shown.key == "" && isName(t.link.from) && isName(t.link.to)
	for tail := links.tail; links.key != "" && links.tail == tail; t.shown = (entry{}) {
		content, err := decode[linkContent](links.entry)
		if err == nil && content.From == "" {
			t.link.id, t.link.properties = links.id, value.Map(content.Properties)
			err = found(t)
		}
		if err == nil {
			err = links.nextLink()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resolve loads the far ends of traces, and visits their relationships.
func (g *Graph) resolve(traces []trace, visit func(hop int, t *tracked) error) error {
	places := make([]string, len(traces))
	for i, t := range traces {
		places[i] = t.link.to
		if t.link.from != t.near.Home.Place {
			places[i] = t.link.from
		}
	}
	far, err := g.load(places)
	if err != nil {
		return err
	}
	found := make([]*tracked, len(traces))
	for i, t := range traces {
		near := t.near
		r := value.Relationship{ID: t.link.id, Type: t.link.typ, Start: near, End: far[i], Properties: t.link.properties}
		if t.link.from != near.Home.Place {
			r.Start, r.End = far[i], near
		}
		found[i] = &tracked{Relationship: r, bare: r.ID == ""}
		if r.ID == "" {
			found[i].ID = edgeID(r.Start, r.Type, r.End)
		}
		found[i].stored = g.linkOf(&found[i].Relationship)
	}
	err = g.consultEchoes(found, traces)
	for i := 0; i < len(found) && err == nil; i++ {
		if found[i], err = g.track(found[i], traces[i]); err == nil {
			err = visit(traces[i].hop, found[i])
		}
	}
	return err
}

// consultEchoes reads the edges that a lane has not come by, since they are at other places than their links.
func (g *Graph) consultEchoes(found []*tracked, traces []trace) error {
	var echoed []int
	var edges []arc
	for i, t := range found {
		if t.stored.hasEcho() {
			echoed, edges = append(echoed, i), append(edges, t.stored.edge)
		}
	}
	backings, err := g.readBackings(edges, leadAlone)
	for i, b := range backings {
		t := &traces[echoed[i]]
		t.void = b.shown.key == ""
		if b.lead.id == t.link.id {
			t.shown = b.shown
		}
	}
	return err
}

// track completes a relationship from its trace, unless the statement has it already.
func (g *Graph) track(t *tracked, from trace) (_ *tracked, err error) {
	if err := g.budget.Step(); err != nil {
		return nil, err
	}
	if known := g.relationships[t.ID]; known != nil {
		return known, nil
	}
	t.Deleted = from.void
	if from.shown.key != "" {
		if t.Properties, err = shownBy(from.shown, t.Properties); err != nil {
			return nil, err
		}
	}
	if !g.writes {
		return t, nil
	}
	g.relationships[t.ID] = t
	return t, g.budget.Keep(entityOverhead + 2*len(from.shown.value) + keyOverhead*len(t.Properties))
}
