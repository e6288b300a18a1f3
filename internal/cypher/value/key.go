package value

import (
	"encoding/binary"
	"math"
)

// AppendKey appends bytes that are the same exactly for values that DISTINCT and grouping take as one.
// No key starts with another, so those of a row can be joined. Keys do not sort as their values do, and are not for storing.
func AppendKey(key []byte, v Value) []byte {
	key = append(key, byte(rankOf(v)))
	switch v := v.(type) {
	case Int:
		return appendIntKey(key, v)
	case Float:
		return appendFloatKey(key, v)
	case String:
		return appendSized(key, v)
	case Bytes:
		return appendSized(key, v)
	case *Node:
		return appendSized(key, v.ID)
	case *Relationship:
		return appendSized(key, v.ID)
	case *Path:
		return AppendKey(key, v.elements())
	case List:
		key = binary.AppendUvarint(key, uint64(len(v)))
		for _, item := range v {
			key = AppendKey(key, item)
		}
	case Map:
		key = binary.AppendUvarint(key, uint64(len(v)))
		for _, name := range v.Keys() {
			key = appendSized(key, name)
			key = AppendKey(key, v[name])
		}
	}
	return key
}

func appendIntKey(key []byte, i Int) []byte {
	return binary.AppendVarint(append(key, 'i'), int64(i))
}

func appendFloatKey(key []byte, f Float) []byte {
	if math.IsNaN(float64(f)) {
		return key
	}
	whole, fits := f.Truncate()
	if fits && Float(whole) == f {
		return appendIntKey(key, whole)
	}
	return binary.BigEndian.AppendUint64(append(key, 'f'), math.Float64bits(float64(f)))
}

func appendSized[T ~string | ~[]byte](key []byte, content T) []byte {
	return append(binary.AppendUvarint(key, uint64(len(content))), content...)
}
