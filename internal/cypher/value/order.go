package value

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"slices"
)

// Order is the total order of ORDER BY, min and max. It returns -1, 0 or 1, and 0 exactly if AppendKey gives both the same key.
func Order(a, b Value) int {
	byRank := cmp.Compare(rankOf(a), rankOf(b))
	if byRank != 0 {
		return byRank
	}
	switch a := a.(type) {
	case Map:
		return orderMaps(a, b.(Map))
	case *Node:
		return cmp.Compare(a.ID, b.(*Node).ID)
	case *Relationship:
		return cmp.Compare(a.ID, b.(*Relationship).ID)
	case List:
		return slices.CompareFunc(a, b.(List), Order)
	case Bytes:
		return bytes.Compare(a, b.(Bytes))
	case *Path:
		return slices.CompareFunc(a.elements(), b.(*Path).elements(), Order)
	case String:
		return cmp.Compare(a, b.(String))
	case Int, Float:
		return orderNumbers(a, b)
	default:
		return 0
	}
}

// A rank is the first thing by which values are ordered. False, true, NaN and null each have one to themselves.
type rank byte

const (
	mapRank rank = iota
	nodeRank
	relationshipRank
	listRank
	bytesRank
	pathRank
	stringRank
	falseRank
	trueRank
	numberRank
	nanRank
	nullRank
)

func rankOf(v Value) rank {
	switch v := v.(type) {
	case Map:
		return mapRank
	case *Node:
		return nodeRank
	case *Relationship:
		return relationshipRank
	case List:
		return listRank
	case Bytes:
		return bytesRank
	case *Path:
		return pathRank
	case String:
		return stringRank
	case Bool:
		if v {
			return trueRank
		}
		return falseRank
	case Int, Float:
		if isNaN(v) {
			return nanRank
		}
		return numberRank
	default:
		return nullRank
	}
}

// orderMaps goes by size, then by keys, then by values, as Neo4j does.
func orderMaps(a, b Map) int {
	if len(a) != len(b) {
		return cmp.Compare(len(a), len(b))
	}
	keys := a.Keys()
	byKeys := slices.Compare(keys, b.Keys())
	if byKeys != 0 {
		return byKeys
	}
	for _, key := range keys {
		byValue := Order(a[key], b[key])
		if byValue != 0 {
			return byValue
		}
	}
	return 0
}

func orderNumbers(a, b Value) int {
	x, aIsInt := a.(Int)
	y, bIsInt := b.(Int)
	switch {
	case aIsInt && bIsInt:
		return cmp.Compare(x, y)
	case aIsInt:
		return orderIntAndFloat(x, b.(Float))
	case bIsInt:
		return -orderIntAndFloat(y, a.(Float))
	default:
		return cmp.Compare(a.(Float), b.(Float))
	}
}

// orderIntAndFloat compares whole parts as integers, because above 2^53 a float cannot hold every integer.
func orderIntAndFloat(i Int, f Float) int {
	whole, fits := f.Truncate()
	if !fits {
		return cmp.Compare(0, f)
	}
	return cmp.Or(cmp.Compare(i, whole), cmp.Compare(Float(whole), f))
}

// Truncate drops the fraction. It returns false for NaN, and if what is left does not fit in an integer.
func (f Float) Truncate() (Int, bool) {
	if f >= math.MinInt64 && f < -math.MinInt64 {
		return Int(f), true
	}
	return 0, false
}

// Keys returns the keys in order.
func (m Map) Keys() []string {
	return slices.Sorted(maps.Keys(m))
}

// elements returns the nodes and the relationships in turn.
func (p *Path) elements() List {
	elements := make(List, 0, len(p.Nodes)+len(p.Relationships))
	for i, node := range p.Nodes {
		elements = append(elements, node)
		if i < len(p.Relationships) {
			elements = append(elements, p.Relationships[i])
		}
	}
	return elements
}
