package function

import (
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/value"
)

var listFunctions = []*Function{
	unary("head", value.ListKind, value.AnyKind, func(list value.Value) (value.Value, error) { return value.Index(list, value.Int(0)) }),
	unary("last", value.ListKind, value.AnyKind, func(list value.Value) (value.Value, error) { return value.Index(list, value.Int(-1)) }),
	unary("tail", value.ListKind, value.ListKind, tail),
	unary("size", value.ListKind|value.StringKind|value.BytesKind, value.IntKind, size),
	unary("isEmpty", value.ListKind|value.StringKind|value.BytesKind|value.MapKind, value.BoolKind, isEmpty),
	unary("reverse", value.ListKind|value.StringKind, value.ListKind|value.StringKind, reverse),
	// openCypher has range refuse an argument of the wrong kind only when it runs.
	{Name: "range", Takes: []value.Kind{value.AnyKind, value.AnyKind, value.AnyKind}, Optional: 1, Returns: value.ListKind, Call: rangeList},
}

func tail(list value.Value) (value.Value, error) {
	return value.Slice(list, value.Int(1), value.Int(math.MaxInt64))
}

func size(v value.Value) (value.Value, error) {
	if text, ok := v.(value.String); ok {
		return charLength(text), nil
	}
	return value.Int(rawLength(v)), nil
}

func isEmpty(v value.Value) (value.Value, error) {
	return value.Bool(rawLength(v) == 0), nil
}

// rawLength counts a string in bytes.
func rawLength(v value.Value) int {
	switch v := v.(type) {
	case value.List:
		return len(v)
	case value.Map:
		return len(v)
	case value.String:
		return len(v)
	case value.Bytes:
		return len(v)
	default:
		return 0
	}
}

func reverse(v value.Value) (value.Value, error) {
	if text, ok := v.(value.String); ok {
		characters := []rune(text)
		slices.Reverse(characters)
		return value.String(characters), nil
	}
	list := slices.Clone(v.(value.List))
	slices.Reverse(list)
	return list, nil
}

func listOf[T value.Value](items []T) value.List {
	list := make(value.List, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

func listOfStrings(texts []string) value.List {
	list := make(value.List, len(texts))
	for i, text := range texts {
		list[i] = value.String(text)
	}
	return list
}
