// Package value has Cypher's values, and its operators on them.
package value

import "strings"

// A Value is one of this package's types. Null is the nil Value.
// A List or a Map is never changed once it is made, so values share them.
type Value interface{ Kind() Kind }

type (
	// Bool is true or false.
	Bool bool
	// Int is an integer. Arithmetic that would overflow it is an error.
	Int int64
	// Float may be NaN or infinite.
	Float float64
	// String is UTF-8, unless it is the name of a vertex or comes from Go.
	String string
	// Bytes has no literal, and comes only as a parameter.
	Bytes []byte
	// List may have values of any kinds.
	List []Value
	// Map may have null for a key.
	Map map[string]Value
)

// A Kind is the type of a value. As a set of bits, it is the types that an expression may have.
type Kind uint16

// The kinds.
const (
	NullKind Kind = 1 << iota
	BoolKind
	IntKind
	FloatKind
	StringKind
	BytesKind
	ListKind
	MapKind
	NodeKind
	RelationshipKind
	PathKind

	NumberKind = IntKind | FloatKind
	EntityKind = NodeKind | RelationshipKind
	AnyKind    = PathKind<<1 - 1
)

var kindNames = [...]string{"null", "a boolean", "an integer", "a float", "a string", "a byte array", "a list", "a map", "a node", "a relationship", "a path"}

// String is for messages, such as "an integer or a float". It leaves null out of a set.
func (k Kind) String() string {
	var names []string
	for i, name := range kindNames {
		if k&(1<<i) != 0 && (i > 0 || k == NullKind) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// KindOf is Kind for a value that may be null.
func KindOf(v Value) Kind {
	if v == nil {
		return NullKind
	}
	return v.Kind()
}

// Kind is BoolKind.
func (Bool) Kind() Kind { return BoolKind }

// Kind is IntKind.
func (Int) Kind() Kind { return IntKind }

// Kind is FloatKind.
func (Float) Kind() Kind { return FloatKind }

// Kind is StringKind.
func (String) Kind() Kind { return StringKind }

// Kind is BytesKind.
func (Bytes) Kind() Kind { return BytesKind }

// Kind is ListKind.
func (List) Kind() Kind { return ListKind }

// Kind is MapKind.
func (Map) Kind() Kind { return MapKind }

// MaxDepth is how deep lists and maps may lie within each other.
const MaxDepth = 100
