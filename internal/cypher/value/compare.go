package value

import (
	"bytes"
	"cmp"
	"math"
)

// Equal is a = b. It is null if the answer depends on what a null stands for.
func Equal(a, b Value) Value {
	if a == nil || b == nil {
		return nil
	}
	switch a.Kind() | b.Kind() {
	case ListKind:
		return equalLists(a.(List), b.(List))
	case MapKind:
		return equalMaps(a.(Map), b.(Map))
	default:
		return Bool(!isNaN(a) && Order(a, b) == 0)
	}
}

func equalLists(a, b List) Value {
	if len(a) != len(b) {
		return Bool(false)
	}
	var result Value = Bool(true)
	for i := range a {
		switch Equal(a[i], b[i]) {
		case Bool(false):
			return Bool(false)
		case nil:
			result = nil
		}
	}
	return result
}

func equalMaps(a, b Map) Value {
	if len(a) != len(b) {
		return Bool(false)
	}
	var result Value = Bool(true)
	for key, x := range a {
		y, found := b[key]
		if !found {
			return Bool(false)
		}
		switch Equal(x, y) {
		case Bool(false):
			return Bool(false)
		case nil:
			result = nil
		}
	}
	return result
}

// Less is a < b. It is null unless both are numbers, strings, booleans, byte arrays or lists, and false for a number and NaN.
func Less(a, b Value) Value {
	result := compare(a, b)
	if result == incomparable {
		return nil
	}
	return Bool(result == less)
}

// LessOrEqual is a <= b, for the same values as Less.
func LessOrEqual(a, b Value) Value {
	result := compare(a, b)
	if result == incomparable {
		return nil
	}
	return Bool(result == less || result == equal)
}

// A comparison extends the results of cmp.Compare.
type comparison int

const (
	less comparison = iota - 1
	equal
	greater
	// unordered makes every inequality false, and incomparable makes it null.
	unordered
	incomparable
)

func compare(a, b Value) comparison {
	switch KindOf(a) | KindOf(b) {
	case IntKind, FloatKind, NumberKind:
		if isNaN(a) || isNaN(b) {
			return unordered
		}
		return comparison(orderNumbers(a, b))
	case StringKind, BoolKind:
		return comparison(Order(a, b))
	case BytesKind:
		return comparison(bytes.Compare(a.(Bytes), b.(Bytes)))
	case ListKind:
		return compareLists(a.(List), b.(List))
	default:
		return incomparable
	}
}

func compareLists(a, b List) comparison {
	for i := range min(len(a), len(b)) {
		result := compare(a[i], b[i])
		if result != equal {
			return result
		}
	}
	return comparison(cmp.Compare(len(a), len(b)))
}

func isNaN(v Value) bool {
	f, ok := v.(Float)
	return ok && math.IsNaN(float64(f))
}
