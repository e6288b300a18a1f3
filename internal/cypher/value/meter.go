package value

import (
	"math"
	"reflect"
	"unsafe"
)

// The rough costs of values, in bytes.
const (
	// ItemSize is what any value takes beside its content: its place in a list, and a number or a header.
	ItemSize = 32
	// entrySize is what a map spends on a key beside its text, and entitySize is a Node or a Relationship itself.
	entrySize  = 32
	entitySize = 96
	// largeSize is the least that a Meter remembers.
	largeSize = 1024
)

// A Meter measures values, and remembers their last few large parts. The zero Meter is ready. It is not safe for concurrent use.
type Meter struct {
	// recent starts with the part that was met last, so that one which every row has outlasts those that come once.
	recent [16]part
}

// A part is a large list, map, string or byte array.
type part struct {
	identity    identity
	size, depth int
}

// An identity tells a part from every other, since none is ever changed.
type identity struct {
	// start is a pointer and not a number, so that the address is not used again while it is remembered.
	start  unsafe.Pointer
	length int
}

// Measure returns roughly the bytes that v takes. whole counts a shared part each time that it occurs, and fresh leaves out
// the parts that the Meter remembers. It stops once whole is above limit, so the time that it takes is bounded by limit.
// A value that is deeper than MaxDepth is an error.
func (m *Meter) Measure(v Value, limit int) (whole, fresh int, err error) {
	// The sums stop growing at MaxInt, which therefore has to be above the limit.
	s := survey{meter: m, limit: min(limit, math.MaxInt-1)}
	s.value(v, 0)
	if s.tooDeep {
		return 0, 0, tooDeep()
	}
	return s.whole, s.fresh, nil
}

func (m *Meter) recall(id identity) (part, bool) {
	for i := range m.recent {
		if m.recent[i].identity == id {
			found := m.recent[i]
			m.putFirst(found, i)
			return found, true
		}
	}
	return part{}, false
}

// putFirst makes room at the front by dropping the part at the given index.
func (m *Meter) putFirst(p part, dropped int) {
	copy(m.recent[1:], m.recent[:dropped])
	m.recent[0] = p
}

// identify returns false for a value that is never worth remembering.
func identify(v Value) (identity, bool) {
	switch v := v.(type) {
	case String:
		return identity{unsafe.Pointer(unsafe.StringData(string(v))), len(v)}, len(v) >= largeSize
	case Bytes:
		return identity{unsafe.Pointer(unsafe.SliceData(v)), len(v)}, len(v) >= largeSize
	case List:
		return identity{unsafe.Pointer(unsafe.SliceData(v)), len(v)}, len(v) > 0
	case Map:
		return identity{reflect.ValueOf(v).UnsafePointer(), len(v)}, len(v) > 0
	default:
		return identity{}, false
	}
}

// A survey is one call of Measure.
type survey struct {
	meter        *Meter
	limit        int
	whole, fresh int
	tooDeep      bool
}

func (s *survey) stopped() bool { return s.tooDeep || s.whole > s.limit }

func (s *survey) addShared(size int) { s.whole += min(size, math.MaxInt-s.whole) }

func (s *survey) addFresh(size int) {
	s.addShared(size)
	s.fresh += size
}

// value counts v, which lies within level lists and maps, and returns the depth of v itself.
func (s *survey) value(v Value, level int) (depth int) {
	s.addFresh(ItemSize)
	id, memorable := identify(v)
	if !memorable {
		return s.content(v, level)
	}
	known, found := s.meter.recall(id)
	if found {
		s.addShared(known.size)
		s.tooDeep = s.tooDeep || level+known.depth > MaxDepth
		return known.depth
	}
	before := s.whole
	depth = s.content(v, level)
	size := s.whole - before
	// A survey that has stopped may have seen only some of v.
	if size >= largeSize && !s.stopped() {
		s.meter.putFirst(part{id, size, depth}, len(s.meter.recent)-1)
	}
	return depth
}

func (s *survey) content(v Value, level int) (depth int) {
	if level >= MaxDepth && KindOf(v)&(ListKind|MapKind) != 0 {
		s.tooDeep = true
		return 0
	}
	switch v := v.(type) {
	case String:
		s.addFresh(len(v))
	case Bytes:
		s.addFresh(len(v))
	case List:
		return 1 + s.items(v, level+1)
	case Map:
		return 1 + s.entries(v, level+1)
	case *Node:
		s.entity(v.ID, v.Properties, v.Labels...)
	case *Relationship:
		s.entity(v.ID, v.Properties, v.Type)
	case *Path:
		s.items(v.elements(), level)
	}
	return 0
}

func (s *survey) items(list List, level int) (deepest int) {
	for _, item := range list {
		if s.stopped() {
			break
		}
		deepest = max(deepest, s.value(item, level))
	}
	return deepest
}

func (s *survey) entries(m Map, level int) (deepest int) {
	for key, item := range m {
		if s.stopped() {
			break
		}
		s.addFresh(entrySize + len(key))
		deepest = max(deepest, s.value(item, level))
	}
	return deepest
}

// entity starts the levels again, so that whether a list is too deep does not depend on the properties of a node in it.
func (s *survey) entity(id ID, properties Map, labels ...string) {
	s.addFresh(entitySize + len(id))
	for _, label := range labels {
		s.addFresh(ItemSize + len(label))
	}
	s.value(properties, 0)
}
