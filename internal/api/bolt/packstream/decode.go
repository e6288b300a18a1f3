package packstream

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/picketdb/picket/internal/cypher/value"
)

var (
	// ErrMalformed refuses bytes that are no message.
	ErrMalformed = errors.New("the message is malformed")
	// ErrTooDeep refuses lists and maps that lie too deep within each other.
	ErrTooDeep = fmt.Errorf("lists and maps are nested more than %d deep", value.MaxDepth)

	errCutShort = fmt.Errorf("%w: it is cut short", ErrMalformed)
)

// A TypeError refuses a structure within a message. None is a value that a client may send.
type TypeError struct{ Name string }

func (e *TypeError) Error() string {
	return fmt.Sprintf("a parameter of the type %s is not supported: send a string, a number or a map in its place", e.Name)
}

// About what the decoded values take in memory, beside the bytes of strings. A map has room for eight entries at least.
const (
	elementCost = 16
	headerCost  = 24
	entryCost   = 64
	mapCost     = 320
)

// Decode reads a whole message, and keeps no reference to it.
// It asks reserve before it takes memory, and stops at its first error.
func Decode(message []byte, reserve func(size int) error) (tag byte, fields []value.Value, err error) {
	if len(message) < 2 || message[0]&0xF0 != tinyStruct {
		return 0, nil, fmt.Errorf("%w: it is not a structure", ErrMalformed)
	}
	d := decoder{rest: message[2:], reserve: reserve}
	// The fields and the map of parameters are two levels that no parameter has.
	fields, err = d.list(uint64(message[0]&0x0F), value.MaxDepth+2)
	if err == nil && len(d.rest) > 0 {
		err = fmt.Errorf("%w: %d bytes follow its last field", ErrMalformed, len(d.rest))
	}
	return message[1], fields, err
}

type decoder struct {
	rest    []byte
	reserve func(size int) error
}

func (d *decoder) take(n uint64) ([]byte, error) {
	if n > uint64(len(d.rest)) {
		return nil, errCutShort
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken, nil
}

// number reads one of 1<<width bytes.
func (d *decoder) number(width byte) (n uint64, _ error) {
	digits, err := d.take(1 << width)
	for _, digit := range digits {
		n = n<<8 | uint64(digit)
	}
	return n, err
}

// value reads one that may have so many levels of lists and maps.
func (d *decoder) value(levels int) (value.Value, error) {
	first, err := d.number(0)
	if err != nil {
		return nil, err
	}
	switch marker := byte(first); {
	case int8(marker) >= leastTinyInt:
		return value.Int(int8(marker)), nil
	case marker < nullMarker:
		return d.sized(marker&0xF0, uint64(marker&0x0F), levels)
	case marker == nullMarker:
		return nil, nil
	case marker == falseMarker, marker == trueMarker:
		return value.Bool(marker == trueMarker), nil
	case marker == floatMarker:
		bits, err := d.number(3)
		return value.Float(math.Float64frombits(bits)), err
	case marker&^3 == intMarker:
		n, err := d.number(marker & 3)
		unused := 64 - 8<<(marker&3)
		return value.Int(int64(n) << unused >> unused), err
	case marker >= bytesMarker && marker <= mapMarker+2 && marker&3 != 3:
		size, err := d.number(marker & 3)
		if err != nil {
			return nil, err
		}
		return d.sized(marker&^3, size, levels)
	default:
		return nil, fmt.Errorf("%w: no value starts with the byte %#x", ErrMalformed, marker)
	}
}

func (d *decoder) sized(marker byte, size uint64, levels int) (value.Value, error) {
	switch marker {
	case bytesMarker:
		data, err := d.data(size)
		return value.Bytes(bytes.Clone(data)), err
	case tinyString, stringMarker:
		data, err := d.data(size)
		if !utf8.Valid(data) {
			return nil, fmt.Errorf("%w: a string is not UTF-8", ErrMalformed)
		}
		return value.String(data), err
	case tinyList, listMarker:
		return d.list(size, levels)
	case tinyMap, mapMarker:
		return d.entries(size, levels)
	default:
		return nil, d.refuseStructure()
	}
}

func (d *decoder) data(size uint64) ([]byte, error) {
	data, err := d.take(size)
	if err == nil {
		err = d.reserve(headerCost + len(data))
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

// open checks the start of a list or a map. Each of its items takes a byte at least, so a size that lies takes no memory.
func (d *decoder) open(size uint64, levels, cost, itemCost int) error {
	switch {
	case levels == 0:
		return ErrTooDeep
	case size > uint64(len(d.rest)):
		return errCutShort
	}
	return d.reserve(cost + int(size)*itemCost)
}

func (d *decoder) list(size uint64, levels int) (_ value.List, err error) {
	// A number takes eight bytes beside its element.
	if err := d.open(size, levels, headerCost, elementCost+8); err != nil {
		return nil, err
	}
	list := make(value.List, size)
	for i := range list {
		list[i], err = d.value(levels - 1)
		if err != nil {
			return nil, err
		}
	}
	return list, nil
}

// entries lets the last of two equal keys stand, as PackStream has it.
func (d *decoder) entries(size uint64, levels int) (value.Map, error) {
	if err := d.open(size, levels, mapCost, entryCost); err != nil {
		return nil, err
	}
	entries := make(value.Map, size)
	for range size {
		key, err := d.value(levels - 1)
		if err != nil {
			return nil, err
		}
		name, ok := key.(value.String)
		if !ok {
			return nil, fmt.Errorf("%w: a map's key is %s", ErrMalformed, value.KindOf(key))
		}
		entries[string(name)], err = d.value(levels - 1)
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (d *decoder) refuseStructure() error {
	tag, err := d.number(0)
	if err != nil {
		return err
	}
	if name, known := structureNames[byte(tag)]; known {
		return &TypeError{name}
	}
	return fmt.Errorf("%w: no structure has the tag %#x", ErrMalformed, tag)
}
