package main

import (
	"fmt"
	"maps"
	"strconv"

	"github.com/picketdb/picket/internal/cypher/value"
)

// A fact is one of the things whose coming and going the kit counts.
type fact struct {
	// kind is nodes, relationships, labels or properties.
	kind string
	// A label has no entity, since it counts once however many nodes have it.
	entity      value.ID
	name, value string
}

// contents is the set of a graph's facts.
type contents map[fact]bool

func (c contents) add(entity value.Value) error {
	switch e := entity.(type) {
	case *value.Node:
		for _, label := range e.Labels {
			c[fact{kind: "labels", name: label}] = true
		}
		return c.addEntity("nodes", e.ID, e.Properties)
	case *value.Relationship:
		return c.addEntity("relationships", e.ID, e.Properties)
	default:
		return fmt.Errorf("%s is no node or relationship", notation{}.write(entity))
	}
}

func (c contents) addEntity(kind string, id value.ID, properties value.Map) error {
	if c[fact{kind: kind, entity: id}] {
		return fmt.Errorf("two %s have the ID %q", kind, id)
	}
	c[fact{kind: kind, entity: id}] = true
	for key, v := range properties {
		c[fact{kind: "properties", entity: id, name: key, value: notation{}.write(v)}] = true
	}
	return nil
}

// sideEffects has counts under names such as +nodes and -labels. None is zero.
type sideEffects map[string]int

func sideEffectsBetween(before, after contents) sideEffects {
	effects := sideEffects{}
	for f := range after {
		if !before[f] {
			effects["+"+f.kind]++
		}
	}
	for f := range before {
		if !after[f] {
			effects["-"+f.kind]++
		}
	}
	return effects
}

func parseSideEffects(table [][]string) (sideEffects, error) {
	effects := sideEffects{}
	for _, row := range table {
		if len(row) != 2 {
			return nil, fmt.Errorf("the side effect %q is not a name and a count", row)
		}
		count, err := strconv.Atoi(row[1])
		if err != nil {
			return nil, fmt.Errorf("the side effect %s: %w", row[0], err)
		}
		if count != 0 {
			effects[row[0]] = count
		}
	}
	return effects, nil
}

func (want sideEffects) check(got sideEffects) error {
	if !maps.Equal(want, got) {
		return fmt.Errorf("the side effects are %v, and should be %v", got, want)
	}
	return nil
}
