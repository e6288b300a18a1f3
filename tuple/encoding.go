package tuple

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"reflect"
	"time"
)

// No part's encoding starts with another's. That is why inverting it reverses the order, and why a prefix matches only whole parts.
const (
	tagBytes  = 0x01
	tagString = 0x02
	tagZero   = 0x14
	tagFloat  = 0x21
	tagTime   = 0x30
	// A tag from here up is that of a descending part.
	firstDescending = 0x80
)

const (
	zero, escapedZero, terminator = "\x00", "\x00\xff", "\x00\x01"

	signBit = 1 << 63
)

// A kind is the Go types that share an encoding.
type kind string

const (
	kindBytes   kind = "byte slice"
	kindString  kind = "string"
	kindInteger kind = "integer"
	kindFloat   kind = "float"
	kindTime    kind = "time"
)

// kindOf returns the empty kind for a type that no part can have.
func kindOf(t reflect.Type) kind {
	switch t.Kind() {
	case reflect.String:
		return kindString
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return kindInteger
	case reflect.Float32, reflect.Float64:
		return kindFloat
	default:
		if t == reflect.TypeFor[time.Time]() {
			return kindTime
		}
		if t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]() {
			return kindBytes
		}
		return ""
	}
}

// encode returns the ascending part for a [Value].
func encode(v reflect.Value) []byte {
	switch {
	case v.Kind() == reflect.String:
		return encodeBytes(tagString, []byte(v.String()))
	case v.Kind() == reflect.Slice:
		return encodeBytes(tagBytes, v.Bytes())
	case v.CanUint():
		return encodeInteger(v.Uint(), false)
	case v.CanInt() && v.Int() >= 0:
		return encodeInteger(uint64(v.Int()), false)
	case v.CanInt():
		return encodeInteger(-uint64(v.Int()), true)
	case v.CanFloat():
		return encodeFloat(v.Float())
	default:
		t, _ := reflect.TypeAssert[time.Time](v)
		seconds := binary.BigEndian.AppendUint64([]byte{tagTime}, uint64(t.Unix())^signBit)
		return binary.BigEndian.AppendUint32(seconds, uint32(t.Nanosecond()))
	}
}

func encodeBytes(tag byte, value []byte) []byte {
	part := append(make([]byte, 0, 1+len(value)+len(terminator)), tag)
	for piece := range bytes.SplitSeq(value, []byte(zero)) {
		part = append(append(part, piece...), escapedZero...)
	}
	// The last piece has no zero after it.
	return append(part[:len(part)-len(escapedZero)], terminator...)
}

func encodeInteger(magnitude uint64, negative bool) []byte {
	size := (bits.Len64(magnitude) + 7) / 8
	tag := tagZero + size
	if negative {
		tag, magnitude = tagZero-size, ^magnitude
	}
	var body [8]byte
	binary.BigEndian.PutUint64(body[:], magnitude)
	return append([]byte{byte(tag)}, body[8-size:]...)
}

func encodeFloat(f float64) []byte {
	var ordered uint64
	switch {
	case math.IsNaN(f):
		ordered = 0
	case f < 0:
		ordered = ^math.Float64bits(f)
	default:
		// Negative zero has the bit already, and so becomes zero.
		ordered = math.Float64bits(f) | signBit
	}
	return binary.BigEndian.AppendUint64([]byte{tagFloat}, ordered)
}

func invert(part []byte) []byte {
	inverted := make([]byte, len(part))
	for i, b := range part {
		inverted[i] = ^b
	}
	return inverted
}

// decode reads the first part of a key that is not empty, as a []byte, string, int64, uint64, float64 or time.Time.
func decode(key []byte) (value any, size int, ok bool) {
	if key[0] >= firstDescending {
		key = invert(key)
	}
	value = parse(int(key[0]), key[1:])
	if value == nil {
		return nil, 0, false
	}
	// A value has one encoding. This refuses all others, such as a bad escape or an integer with a leading zero.
	part := encode(reflect.ValueOf(value))
	return value, len(part), bytes.HasPrefix(key, part)
}

// parse returns the value at the start of body if that is well formed. Otherwise it returns nil or any value.
func parse(tag int, body []byte) any {
	switch {
	case tag == tagBytes || tag == tagString:
		escaped, _, _ := bytes.Cut(body, []byte(terminator))
		value := bytes.ReplaceAll(escaped, []byte(escapedZero), []byte(zero))
		if tag == tagString {
			return string(value)
		}
		return append([]byte{}, value...)
	case tag >= tagZero && tag <= tagZero+8 && len(body) >= tag-tagZero:
		return bigEndian(body[:tag-tagZero])
	case tag < tagZero && tag >= tagZero-8 && len(body) >= tagZero-tag:
		return -int64(bigEndian(invert(body[:tagZero-tag])))
	case tag == tagFloat && len(body) >= 8:
		ordered := bigEndian(body[:8])
		if ordered&signBit == 0 {
			return math.Float64frombits(^ordered)
		}
		return math.Float64frombits(ordered ^ signBit)
	case tag == tagTime && len(body) >= 12:
		return time.Unix(int64(bigEndian(body[:8])^signBit), int64(bigEndian(body[8:12]))).UTC()
	default:
		return nil
	}
}

func bigEndian(body []byte) (n uint64) {
	for _, b := range body {
		n = n<<8 | uint64(b)
	}
	return n
}
