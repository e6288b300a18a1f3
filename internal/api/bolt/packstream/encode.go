package packstream

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

// MaxEncoded bounds a message that is written. Values share their parts, so one that takes little memory can be of any length.
const MaxEncoded = 64 << 20

// ErrTooLong refuses a message that is past MaxEncoded.
var ErrTooLong = fmt.Errorf("a row takes more than %d MiB: return its lists as rows, with UNWIND", MaxEncoded>>20)

// Append adds a message to a buffer. Equal values give equal bytes. In a string, what is not UTF-8 becomes U+FFFD.
func Append(buffer []byte, tag byte, fields ...value.Value) ([]byte, error) {
	e := encoder{out: buffer, limit: len(buffer) + MaxEncoded}
	e.structure(tag, len(fields))
	for _, field := range fields {
		e.value(field)
	}
	if e.full() {
		return buffer, ErrTooLong
	}
	return e.out, nil
}

type encoder struct {
	out   []byte
	limit int
}

func (e *encoder) full() bool { return len(e.out) > e.limit }

func (e *encoder) value(v value.Value) {
	if e.full() {
		return
	}
	switch v := v.(type) {
	case nil:
		e.out = append(e.out, nullMarker)
	case value.Bool:
		e.boolean(bool(v))
	case value.Int:
		e.integer(int64(v))
	case value.Float:
		e.out = binary.BigEndian.AppendUint64(append(e.out, floatMarker), math.Float64bits(float64(v)))
	case value.String:
		e.text(string(v))
	case value.Bytes:
		e.size(bytesMarker, len(v))
		e.out = append(e.out, v...)
	case value.List:
		e.header(tinyList, listMarker, len(v))
		for _, element := range v {
			e.value(element)
		}
	case value.Map:
		e.entries(v)
	case *value.Node:
		e.node(v)
	case *value.Relationship:
		e.relationship(v)
	case *value.Path:
		e.path(v)
	}
}

func (e *encoder) boolean(b bool) {
	if b {
		e.out = append(e.out, trueMarker)
	} else {
		e.out = append(e.out, falseMarker)
	}
}

func (e *encoder) integer(n int64) {
	switch {
	case n >= leastTinyInt && n <= math.MaxInt8:
		e.out = append(e.out, byte(n))
	case n == int64(int8(n)):
		e.out = append(e.out, intMarker, byte(n))
	case n == int64(int16(n)):
		e.out = binary.BigEndian.AppendUint16(append(e.out, intMarker+1), uint16(n))
	case n == int64(int32(n)):
		e.out = binary.BigEndian.AppendUint32(append(e.out, intMarker+2), uint32(n))
	default:
		e.out = binary.BigEndian.AppendUint64(append(e.out, intMarker+3), uint64(n))
	}
}

func (e *encoder) text(s string) {
	s = strings.ToValidUTF8(s, "\uFFFD")
	e.header(tinyString, stringMarker, len(s))
	e.out = append(e.out, s...)
}

func (e *encoder) entries(m value.Map) {
	e.header(tinyMap, mapMarker, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if e.full() {
			return
		}
		e.text(key)
		e.value(m[key])
	}
}

func (e *encoder) structure(tag byte, fields int) {
	e.out = append(e.out, tinyStruct|byte(fields), tag)
}

func (e *encoder) header(tiny, marker byte, size int) {
	if size < tinySizes {
		e.out = append(e.out, tiny|byte(size))
	} else {
		e.size(marker, size)
	}
}

func (e *encoder) size(marker byte, size int) {
	switch {
	case size <= math.MaxUint8:
		e.out = append(e.out, marker, byte(size))
	case size <= math.MaxUint16:
		e.out = binary.BigEndian.AppendUint16(append(e.out, marker+1), uint16(size))
	default:
		e.out = binary.BigEndian.AppendUint32(append(e.out, marker+2), uint32(size))
	}
}
