package value

import "strings"

// In is item IN list. It is null if no element equals the item, but one might.
func In(item, list Value) (Value, error) {
	if list == nil {
		return nil, nil
	}
	elements, ok := list.(List)
	if !ok {
		return nil, wrongType("IN needs a list on its right, not %s", list.Kind())
	}
	var result Value = Bool(false)
	for _, element := range elements {
		switch Equal(item, element) {
		case Bool(true):
			return Bool(true), nil
		case nil:
			result = nil
		}
	}
	return result, nil
}

// StartsWith is a STARTS WITH b, or null unless both are strings.
func StartsWith(a, b Value) (Value, error) { return testStrings(a, b, strings.HasPrefix), nil }

// EndsWith is a ENDS WITH b, or null unless both are strings.
func EndsWith(a, b Value) (Value, error) { return testStrings(a, b, strings.HasSuffix), nil }

// Contains is a CONTAINS b, or null unless both are strings.
func Contains(a, b Value) (Value, error) { return testStrings(a, b, strings.Contains), nil }

func testStrings(a, b Value, test func(text, part string) bool) Value {
	text, aIsString := a.(String)
	part, bIsString := b.(String)
	if !aIsString || !bIsString {
		return nil
	}
	return Bool(test(string(text), string(part)))
}
