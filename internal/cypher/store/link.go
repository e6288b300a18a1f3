package store

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/value"
)

// An arc is a type between two places. Where both are names, it is an edge of package graph.
type arc struct{ from, typ, to string }

// at returns the place on one side, and the tail of the arc's keys there.
func (a arc) at(side Side) (place, tail string) {
	if side == Outward {
		return a.from, escape.Replace(a.typ) + "/" + a.to
	}
	return a.to, escape.Replace(a.typ) + "/" + a.from
}

// arcAt is the reverse of at.
func arcAt(place string, side Side, tail string) (a arc, ok bool) {
	typ, other, _ := strings.Cut(tail, "/")
	a = arc{from: place, typ: unescape.Replace(typ), to: other}
	if side == Inward {
		a.from, a.to = a.to, a.from
	}
	return a, other != "" && !strings.Contains(other, "/")
}

func (l Layout) edgeKey(a arc, side Side) string {
	place, tail := a.at(side)
	return l.key(place, edgeWords[side], tail)
}

// linksOf returns what the keys of an arc's links start with. Their IDs follow.
func (l Layout) linksOf(a arc, side Side) string {
	place, tail := a.at(side)
	return l.linkPrefix(place, side, tail) + endOfTail
}

// A link is a relationship as it is stored, with a key at each of its ends.
//
// If both ends have names, the link lies behind the edge between those. Where an end is not its name's principal,
// the link is not at the edge's places, and has an echo there. So all that lies behind an edge is in one range of keys.
// The first link there is the lead, whose properties the edge shows.
type link struct {
	arc
	id         value.ID
	properties value.Map
	// edge is the zero arc if an end has no name.
	edge arc
}

// linkOf goes by the places and names of the ends as they were last settled.
func (g *Graph) linkOf(r *value.Relationship) link {
	l := link{arc: arc{r.Start.Home.Place, r.Type, r.End.Home.Place}, id: r.ID, properties: r.Properties}
	if from, to := g.settledName(r.Start), g.settledName(r.End); from != "" && to != "" {
		l.edge = arc{placeOfName(from), r.Type, placeOfName(to)}
	}
	return l
}

func (l link) hasEdge() bool { return l.edge != arc{} }
func (l link) hasEcho() bool { return l.hasEdge() && l.edge != l.arc }

// readBehind decodes an entry among the links of an edge.
func readBehind(edge arc, e entry) (link, error) {
	content, err := decode[linkContent](e)
	id := value.ID(e.key[strings.LastIndex(e.key, endOfTail)+len(endOfTail):])
	l := link{arc: edge, id: id, properties: value.Map(content.Properties), edge: edge}
	if content.From != "" {
		l.from, l.to = content.From, content.To
	}
	return l, err
}

var bothSides = []Side{Outward, Inward}

func (g *Graph) putLink(l link) error {
	err := g.putAtBothEnds(l.arc, l.id, linkContent{Properties: properties(l.properties)})
	if err == nil && l.hasEdge() {
		err = g.noteLinked()
	}
	if err == nil && l.hasEcho() {
		err = g.putAtBothEnds(l.edge, l.id, linkContent{properties(l.properties), l.from, l.to})
	}
	return cmp.Or(err, g.keys.checkSize())
}

func (g *Graph) putAtBothEnds(a arc, id value.ID, content linkContent) error {
	data, err := encoding.Marshal(content)
	if err != nil {
		return err
	}
	for _, side := range bothSides {
		g.keys.put(g.layout.linksOf(a, side)+string(id), data)
	}
	return nil
}

func (g *Graph) eraseLink(l link) {
	for _, side := range bothSides {
		g.keys.delete(g.layout.linksOf(l.arc, side) + string(l.id))
		if l.hasEcho() {
			g.keys.delete(g.layout.linksOf(l.edge, side) + string(l.id))
		}
	}
}

func (g *Graph) eraseEdge(edge arc) {
	for _, side := range bothSides {
		g.keys.delete(g.layout.edgeKey(edge, side))
	}
}

// A backing is an edge and what lies behind it.
type backing struct {
	edge arc
	// shown has no key if the edge is not there, and lead has no ID if no link is.
	shown entry
	lead  link
	// others are the links after the lead.
	others *cursor
}

// A depth is how many of the links behind an edge are read at first.
const (
	// leadAlone keeps transactions that add to the same edge from conflicting.
	leadAlone = 1
	// leadAndHeirs saves an edge whose lead is erased a round trip of its own.
	leadAndHeirs = 16
)

func (g *Graph) readBackings(edges []arc, depth int) ([]backing, error) {
	var spans []span
	for _, edge := range edges {
		spans = append(spans, pointSpan(g.layout.edgeKey(edge, Outward)), prefixSpan(g.layout.linksOf(edge, Outward)))
	}
	cursors, err := g.keys.open(depth, spans...)
	if err != nil {
		return nil, err
	}
	backings := make([]backing, len(edges))
	for i, edge := range edges {
		b := backing{edge: edge, others: cursors[2*i+1]}
		if b.shown, err = cursors[2*i].next(); err != nil {
			return nil, err
		}
		first, err := b.others.next()
		if first.key != "" {
			b.lead, err = readBehind(edge, first)
		}
		if err != nil {
			return nil, err
		}
		backings[i] = b
	}
	return backings, nil
}

// eraseBehind erases all the links behind an edge.
func (g *Graph) eraseBehind(b backing) error {
	if b.lead.id == "" {
		return nil
	}
	g.eraseLink(b.lead)
	return b.others.each(func(e entry) error {
		l, err := readBehind(b.edge, e)
		g.eraseLink(l)
		return err
	})
}

// adopt makes the links behind an edge say what the edge says, since others write edges alone.
func (g *Graph) adopt(b backing) (err error) {
	if b.shown.key == "" {
		return g.eraseBehind(b)
	}
	lead := b.lead
	if lead.id == "" {
		ends, err := g.load([]string{b.edge.from, b.edge.to})
		if err != nil {
			return err
		}
		lead = link{arc: b.edge, id: edgeID(ends[0], b.edge.typ, ends[1]), edge: b.edge}
		if known := g.relationships[lead.id]; known != nil {
			known.bare = false
		}
	} else if agrees, err := b.agrees(); agrees || err != nil {
		return err
	}
	if lead.properties, err = shownBy(b.shown, lead.properties); err != nil {
		return err
	}
	return g.putLink(lead)
}

// agrees reports whether the edge is there, and shows its lead.
func (b backing) agrees() (bool, error) {
	content, err := asEdge(b.lead.properties)
	return b.shown.key != "" && bytes.Equal(content, b.shown.value), err
}

// redraw makes an edge show its lead, or go with the last of its links.
func (g *Graph) redraw(b backing) error {
	if b.lead.id == "" {
		g.eraseEdge(b.edge)
		return nil
	}
	if agrees, err := b.agrees(); agrees || err != nil {
		return err
	}
	content, err := asEdge(b.lead.properties)
	for _, side := range bothSides {
		g.keys.put(g.layout.edgeKey(b.edge, side), content)
	}
	return err
}

// changeLinks applies change to each link, and keeps the edges in front of them in step.
func (g *Graph) changeLinks(links []link, depth int, change func(link) error) error {
	var edges []arc
	listed := map[arc]bool{}
	for _, l := range links {
		if l.hasEdge() && !listed[l.edge] {
			edges, listed[l.edge] = append(edges, l.edge), true
		}
	}
	if err := g.eachBacking(edges, depth, g.adopt); err != nil {
		return err
	}
	for _, l := range links {
		if err := change(l); err != nil {
			return err
		}
	}
	return g.eachBacking(edges, depth, g.redraw)
}

func (g *Graph) eachBacking(edges []arc, depth int, visit func(backing) error) error {
	for group := range slices.Chunk(edges, readsInABatch) {
		backings, err := g.readBackings(group, depth)
		for i := 0; i < len(backings) && err == nil; i++ {
			err = cmp.Or(visit(backings[i]), g.budget.Step(), g.keys.checkSize())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteEdge removes an edge, with the relationships behind it.
func DeleteEdge(tx *picket.Tx, layout Layout, from, typ, to string) error {
	g := &Graph{layout: layout, keys: keys{tx: tx}}
	edge := arc{placeOfName(from), typ, placeOfName(to)}
	g.eraseEdge(edge)
	linked, err := g.isLinked()
	if err != nil {
		return err
	} else if !linked {
		return g.keys.flush()
	}
	for item, err := range tx.Scan(picket.Prefix([]byte(layout.linksOf(edge, Outward)))) {
		if err != nil {
			return err
		}
		l, err := readBehind(edge, entry{string(item.Key), item.Value})
		if err != nil {
			return err
		}
		g.eraseLink(l)
	}
	return g.keys.flush()
}
