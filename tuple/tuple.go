// Package tuple makes keys that sort as their parts do.
//
//	key := tuple.Pack(tuple.Asc("score"), tuple.Desc(points), tuple.Asc(player))
//	all := tuple.Prefix(tuple.Asc("score"))
//	err := tuple.Unpack(key, nil, &points, &player)
//
// Keys sort by their first parts, then by their second, and so on. A key comes before the longer ones that start with
// it. So a [picket.Range] from one packed key to another has the tuples from the first up to, but not including, the second.
//
// # Encoding
//
// The encoding never changes. A key is its parts one after the other, and each is a tag byte and a body. Numbers are big-endian.
//
//	Tag    Part     Body
//	01     bytes    the bytes, with 00 ff for each 00, and then 00 01
//	02     string   the same
//	14-n   integer  below zero: its magnitude in the fewest bytes, n from 1 to 8, with all bits inverted
//	14+n   integer  from zero up: its value in the fewest bytes, n from 0 to 8
//	21     float    the 8 bytes of IEEE 754, with the sign bit inverted, or all bits if it is negative; all zeros for NaN
//	30     time     Unix seconds in 8 bytes with the sign bit inverted, and then nanoseconds in 4
//
// Tags are in hexadecimal. A descending part is the ascending one with all bits inverted, its tag included.
// Parts of different kinds sort by their tags, so every integer comes before every float.
package tuple

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/picketdb/picket"
)

// A Value is what a part can hold. Values that are equal give the same key:
//
//   - An integer's type does not matter, signed or not.
//   - A float32 is widened to a float64. Negative zero is zero, and all NaNs are one value that sorts first, as in [cmp.Compare].
//   - A time is an instant. It loses its zone, and is unpacked in UTC.
//   - A nil slice is an empty one. A string and a slice are different kinds, and both sort by their bytes.
type Value interface {
	~string | ~[]byte |
		~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | time.Time
}

// A Part is a value and the direction in which it sorts. The zero Part adds nothing to a key.
type Part struct{ encoded string }

// Asc returns a part that sorts from low to high.
func Asc[T Value](value T) Part { return Part{string(encode(reflect.ValueOf(value)))} }

// Desc returns a part that sorts from high to low.
func Desc[T Value](value T) Part { return Part{string(invert(encode(reflect.ValueOf(value))))} }

// Pack returns the key that has these parts. Append one key to another, and the result has the parts of both.
func Pack(parts ...Part) []byte {
	size := 0
	for _, part := range parts {
		size += len(part.encoded)
	}
	key := make([]byte, 0, size)
	for _, part := range parts {
		key = append(key, part.encoded...)
	}
	return key
}

// Prefix returns the range of the keys that start with these parts, the key that has no others included.
// Parts match whole, so the range of "al" does not have "alice".
func Prefix(parts ...Part) picket.Range { return picket.Prefix(Pack(parts...)) }

var (
	// ErrMalformed reports a key that [Pack] cannot have made.
	ErrMalformed = errors.New("the key is not a tuple")
	// ErrMismatch reports variables that cannot take a key's parts, by their number, their types or their sizes.
	ErrMismatch = errors.New("the key does not fit the variables")
)

// Unpack sets a variable from each part of a key, whichever its direction. Each is a pointer to
// a [Value] of the part's kind that can hold it exactly, or nil to skip the part.
//
// If it returns an error, it has set none. What it sets shares no memory with the key.
func Unpack(key []byte, variables ...any) error {
	var values []any
	for rest := key; len(rest) > 0; {
		value, size, ok := decode(rest)
		if !ok {
			return fmt.Errorf("%w: part %d of %.80q, from byte %d", ErrMalformed, len(values)+1, key, len(key)-len(rest))
		}
		values, rest = append(values, value), rest[size:]
	}
	if len(values) != len(variables) {
		return fmt.Errorf("%w: %.80q has %d parts, not %d", ErrMismatch, key, len(values), len(variables))
	}
	converted := make([]reflect.Value, len(values))
	for i, variable := range variables {
		if variable == nil {
			continue
		}
		pointer := reflect.ValueOf(variable)
		if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
			return fmt.Errorf("%w: variable %d, of type %T, points to nothing", ErrMismatch, i+1, variable)
		}
		converted[i] = reflect.New(pointer.Type().Elem()).Elem()
		fits := assign(converted[i], values[i])
		if !fits {
			return fmt.Errorf("%w: part %d is %s, which type %s cannot hold", ErrMismatch, i+1, describe(values[i]), converted[i].Type())
		}
	}
	for i, variable := range variables {
		if variable != nil {
			reflect.ValueOf(variable).Elem().Set(converted[i])
		}
	}
	return nil
}

// assign sets a variable to what decode has returned, and reports whether it now has exactly that.
func assign(variable reflect.Value, value any) bool {
	decoded := reflect.ValueOf(value)
	sameKind := kindOf(variable.Type()) == kindOf(decoded.Type())
	if !sameKind {
		return false
	}
	if variable.Kind() == reflect.Slice {
		variable.SetBytes(decoded.Bytes())
		return true
	}
	variable.Set(decoded.Convert(variable.Type()))
	// A conversion between numbers may wrap or round, and the result then has another encoding.
	return variable.Kind() == reflect.String || string(encode(variable)) == string(encode(decoded))
}

func describe(value any) string {
	k := kindOf(reflect.TypeOf(value))
	if k == kindString || k == kindBytes {
		return fmt.Sprintf("the %s %.40q", k, value)
	}
	return fmt.Sprintf("the %s %v", k, value)
}
