package value

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/cypher/fault"
)

// FromGo copies a parameter: nil, a boolean, a number, a string, a []byte or a json.Number, or a slice, an array,
// a map with string keys or a pointer that is made of these. A nil pointer is null, and a nil slice or map is empty.
func FromGo(v any) (Value, error) {
	return fromGo(reflect.ValueOf(v), 0)
}

// fromGo converts a value that lies within depth lists and maps.
func fromGo(v reflect.Value, depth int) (Value, error) {
	// A pointer can lead back to itself through no list or map.
	for hops := 0; v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; hops++ {
		if hops > MaxDepth {
			return nil, tooDeep()
		}
		v = v.Elem()
	}
	switch kind := v.Kind(); {
	case !v.IsValid():
		return nil, nil
	case kind == reflect.Bool:
		return Bool(v.Bool()), nil
	case v.CanInt():
		return Int(v.Int()), nil
	case v.CanUint():
		return fromUint(v.Uint())
	case v.CanFloat():
		return Float(v.Float()), nil
	case v.Type() == reflect.TypeFor[json.Number]():
		return fromNumber(json.Number(v.String()))
	case kind == reflect.String:
		return String(v.String()), nil
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return append(Bytes{}, v.Bytes()...), nil
	case kind == reflect.Slice || kind == reflect.Array:
		return fromSlice(v, depth+1)
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return fromMap(v, depth+1)
	case v.Type() == reflect.TypeFor[time.Time]():
		return nil, fault.New(fault.Unsupported, "", "time.Time is a temporal type, and those are not supported: pass a number or a string")
	default:
		return nil, wrongType("Cypher has no value for the Go type %s", v.Type())
	}
}

func fromUint(u uint64) (Value, error) {
	if u > math.MaxInt64 {
		return nil, fault.New(fault.Argument, "NumberOutOfRange", "%d does not fit in a signed integer of 64 bits", u)
	}
	return Int(u), nil
}

func fromNumber(number json.Number) (Value, error) {
	if strings.ContainsAny(string(number), ".eE") {
		f, err := number.Float64()
		if err != nil {
			return nil, fault.New(fault.Argument, "NumberOutOfRange", "%.40q is not a float of 64 bits", number)
		}
		return Float(f), nil
	}
	i, err := number.Int64()
	if err != nil {
		return nil, fault.New(fault.Argument, "NumberOutOfRange", "%.40q is not a signed integer of 64 bits", number)
	}
	return Int(i), nil
}

func fromSlice(v reflect.Value, depth int) (Value, error) {
	if depth > MaxDepth {
		return nil, tooDeep()
	}
	list := make(List, v.Len())
	for i := range list {
		item, err := fromGo(v.Index(i), depth)
		if err != nil {
			return nil, err
		}
		list[i] = item
	}
	return list, nil
}

func fromMap(v reflect.Value, depth int) (Value, error) {
	if depth > MaxDepth {
		return nil, tooDeep()
	}
	m := make(Map, v.Len())
	for key, element := range v.Seq2() {
		item, err := fromGo(element, depth)
		if err != nil {
			return nil, err
		}
		m[key.String()] = item
	}
	return m, nil
}

func tooDeep() error {
	return fault.New(fault.TooLarge, "", "a value has lists or maps nested more than %d deep", MaxDepth)
}
