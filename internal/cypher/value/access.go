package value

import "github.com/picketdb/picket/internal/cypher/fault"

// Property is subject.key. It is null if the subject is null, or lacks the key.
func Property(subject Value, key string) (Value, error) {
	if subject == nil {
		return nil, nil
	}
	if subject.Kind()&(MapKind|EntityKind) == 0 {
		return nil, wrongType("cannot read the property %q of %s: only a map, a node or a relationship has properties", key, subject.Kind())
	}
	properties, err := Properties(subject)
	return properties[key], err
}

// Properties returns those of a map, a node or a relationship, and does not copy them. Null is an error, like any other kind.
func Properties(subject Value) (Map, error) {
	switch subject := subject.(type) {
	case Map:
		return subject, nil
	case *Node:
		if subject.Deleted {
			return nil, deleted("properties", NodeKind)
		}
		return subject.Properties, nil
	case *Relationship:
		if subject.Deleted {
			return nil, deleted("properties", RelationshipKind)
		}
		return subject.Properties, nil
	default:
		return nil, wrongType("expected a map, a node or a relationship, not %s", KindOf(subject))
	}
}

// Labels returns those of a node that has not been deleted, and does not copy them.
func Labels(node *Node) ([]string, error) {
	if node.Deleted {
		return nil, deleted("labels", NodeKind)
	}
	return node.Labels, nil
}

func deleted(part string, entity Kind) error {
	return fault.New(fault.EntityNotFound, "DeletedEntityAccess", "cannot read the %s of %s that this statement has deleted", part, entity)
}

// Index is subject[index]: a property, or an element of a list. A negative index counts from the end, and one outside gives null.
func Index(subject, index Value) (Value, error) {
	if subject == nil || index == nil {
		return nil, nil
	}
	switch subject := subject.(type) {
	case List:
		i, err := position(subject, index)
		if err != nil || i < 0 || i >= Int(len(subject)) {
			return nil, err
		}
		return subject[i], nil
	case Map, *Node, *Relationship:
		key, ok := index.(String)
		if !ok {
			return nil, fault.New(fault.Type, "MapElementAccessByNonString", "%s is indexed by a string, not by %s", subject.Kind(), index.Kind())
		}
		return Property(subject, string(key))
	default:
		return nil, wrongType("cannot index %s: only a list, a map, a node or a relationship has elements", subject.Kind())
	}
}

// Slice is list[from..to]. A negative bound counts from the end, and one outside stops at the edge.
func Slice(list, from, to Value) (Value, error) {
	if list == nil || from == nil || to == nil {
		return nil, nil
	}
	elements, ok := list.(List)
	if !ok {
		return nil, wrongType("cannot slice %s: only a list has slices", list.Kind())
	}
	start, err := position(elements, from)
	if err != nil {
		return nil, err
	}
	end, err := position(elements, to)
	if err != nil {
		return nil, err
	}
	start, end = max(start, 0), min(end, Int(len(elements)))
	if start >= end {
		return List{}, nil
	}
	return elements[start:end:end], nil
}

// position counts from the start of the list, and may lie outside it.
func position(list List, index Value) (Int, error) {
	i, ok := index.(Int)
	if !ok {
		return 0, fault.New(fault.Type, "ListElementAccessByNonInteger", "a list is indexed by an integer, not by %s", index.Kind())
	}
	if i < 0 {
		i += Int(len(list))
	}
	return i, nil
}
