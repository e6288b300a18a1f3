package store

import (
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

// A NodeVisitor gets a node, with the index of the request that it answers. Requests are answered in order.
type NodeVisitor = func(request int, n *value.Node) error

// A sighting is a place that answers a request.
type sighting struct {
	request int
	place   string
}

// firstPage is how many keys are first asked for in a span that may have many.
const firstPage = 64

// sightings loads the nodes at the places that it is given, and visits those that have not been deleted.
func (g *Graph) sightings(visit NodeVisitor) *batch[sighting] {
	return &batch[sighting]{graph: g, pass: func(seen []sighting) error {
		places := make([]string, len(seen))
		for i, s := range seen {
			places[i] = s.place
		}
		nodes, err := g.load(places)
		for i := 0; i < len(nodes) && err == nil; i++ {
			err = g.budget.Step()
			if err == nil && !nodes[i].Deleted {
				err = visit(seen[i].request, nodes[i])
			}
		}
		return err
	}}
}

// follow visits the nodes whose places end the keys of each span.
func (g *Graph) follow(spans []span, visit NodeVisitor) error {
	if err := g.settle(); err != nil {
		return err
	}
	cursors, err := g.keys.open(firstPage, spans...)
	found := g.sightings(visit)
	for i := 0; i < len(cursors) && err == nil; i++ {
		err = cursors[i].each(func(e entry) error { return found.add(sighting{i, placeAtEnd(e.key)}) })
	}
	if err != nil {
		return err
	}
	return found.flush()
}

// Labelled visits the nodes that have a label.
func (g *Graph) Labelled(label string, visit NodeVisitor) error {
	return g.follow([]span{prefixSpan(g.layout.labelPrefix(label))}, visit)
}

// Numbered visits the nodes whose IDs have each Number. It misses the vertices that have no record.
func (g *Graph) Numbered(numbers []int64, visit NodeVisitor) error {
	spans := make([]span, len(numbers))
	for i, number := range numbers {
		spans[i] = prefixSpan(g.layout.numberPrefix(number))
	}
	return g.follow(spans, visit)
}

// Identified visits the node that has each ID.
func (g *Graph) Identified(ids []value.ID, visit NodeVisitor) error {
	numbers := make([]int64, len(ids))
	var names []string
	var named []int
	for i, id := range ids {
		numbers[i] = id.Number()
		if name := vertexIn(id); name != "" {
			names, named = append(names, name), append(named, i)
		}
	}
	found := make([]*value.Node, len(ids))
	err := g.Numbered(numbers, func(i int, n *value.Node) error {
		if n.ID == ids[i] {
			found[i] = n
		}
		return nil
	})
	if err != nil {
		return err
	}
	// A vertex with no record has no number either, but its ID says where it is.
	vertices, err := g.lookUp(names)
	for i, v := range vertices {
		if v.exists && !v.principal.Deleted && v.principal.ID == ids[named[i]] {
			found[named[i]] = v.principal
		}
	}
	for i := 0; i < len(found) && err == nil; i++ {
		if found[i] != nil {
			err = visit(i, found[i])
		}
	}
	return err
}

// Named visits the nodes that have each name. No name may be empty.
func (g *Graph) Named(names []string, visit NodeVisitor) error {
	if err := g.settle(); err != nil {
		return err
	}
	vertices, err := g.lookUp(names)
	found := g.sightings(visit)
	for i := 0; i < len(vertices) && err == nil; i++ {
		v := vertices[i]
		if v.exists {
			err = found.add(sighting{i, v.principal.Home.Place})
		}
		if v.namesakes != nil && err == nil {
			err = v.namesakes.each(func(e entry) error { return found.add(sighting{i, placeAtEnd(e.key)}) })
		}
	}
	if err != nil {
		return err
	}
	return found.flush()
}

// A vertex is what there is under a name.
type vertex struct {
	// principal is the node at the name's place, or the one that an edge would bring about.
	principal *value.Node
	exists    bool
	// namesakes is nil where the principal has no record, and so can have none.
	namesakes *cursor
}

func (g *Graph) lookUp(names []string) ([]vertex, error) {
	places := make([]string, len(names))
	for i, name := range names {
		places[i] = placeOfName(name)
	}
	principals, err := g.load(places)
	if err != nil {
		return nil, err
	}
	// A node with a record is not judged by its edges, so that to find it does not conflict with a change to those.
	spans := make([]span, len(names))
	for i, n := range principals {
		spans[i] = prefixSpan(g.layout.key(places[i], ""))
		if n.Home.Recorded {
			spans[i] = prefixSpan(g.layout.namesakePrefix(places[i]))
		}
	}
	cursors, err := g.keys.open(2, spans...)
	vertices := make([]vertex, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		vertices[i] = vertex{principal: principals[i], exists: true, namesakes: cursors[i]}
		if !principals[i].Home.Recorded {
			vertices[i].namesakes = nil
			vertices[i].exists, err = hasOtherThan(cursors[i], g.layout.recordKey(places[i]))
		}
	}
	return vertices, err
}

func hasOtherThan(c *cursor, key string) (bool, error) {
	e, err := c.next()
	if e.key == key {
		e, err = c.next()
	}
	return e.key != "", err
}

// All visits every node. It reads no more than a page of each node's relationships.
func (g *Graph) All(visit NodeVisitor) error {
	if err := g.settle(); err != nil {
		return err
	}
	cursors, err := g.keys.open(firstPage, prefixSpan(string(g.layout)))
	if err != nil {
		return err
	}
	found := g.sightings(visit)
	for {
		place, err := g.nextPlace(cursors[0])
		if err != nil {
			return err
		}
		if place == "" {
			return found.flush()
		}
		if err := found.add(sighting{place: place}); err != nil {
			return err
		}
	}
}

// nextPlace moves a cursor past the next place that has a node, and returns it, or "" at the end.
func (g *Graph) nextPlace(c *cursor) (string, error) {
	for {
		e, err := c.next()
		if err != nil || e.key == "" {
			return "", err
		}
		place, rest, _ := strings.Cut(e.key[len(g.layout):], "/")
		word, _, _ := strings.Cut(rest, "/")
		switch {
		case place == metaPlace:
			c.skipTo(prefixSpan(g.layout.key(place, "")).end)
			continue
		case rest == recordWord:
			r, err := decode[record](e)
			if err != nil {
				return "", err
			}
			if r.ID == "" {
				continue
			}
		case place == "" || word != namesakeWord && !slices.Contains(edgeWords[:], word) && !slices.Contains(linkWords[:], word):
			return "", strayKey(e.key)
		}
		c.skipTo(prefixSpan(g.layout.key(place, "")).end)
		return place, nil
	}
}
