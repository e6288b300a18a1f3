package run

import (
	"crypto/sha256"

	"github.com/picketdb/picket/internal/cypher/value"
)

// A set has tuples of values, and takes those that DISTINCT finds alike as one.
type set struct {
	*holding
	// numbers count from 0, in the order of adding.
	numbers map[string]int
	key     []byte
	// digests has the last long list at each place of a tuple. Rows often share one, which is then read once.
	digests map[int]listDigest
}

// setOverhead is about what a map takes for an entry.
const setOverhead = 48

func (x *Runner) newSet() *set {
	return &set{holding: x.budget.newHolding(), numbers: map[string]int{}}
}

func (s *set) add(tuple ...value.Value) (isNew bool, _ error) {
	_, isNew, err := s.number(tuple...)
	return isNew, err
}

func (s *set) number(tuple ...value.Value) (number int, isNew bool, _ error) {
	s.key = s.key[:0]
	for i, v := range tuple {
		if list, ok := v.(value.List); ok && len(list) >= longList {
			v = s.digest(i, list)
			s.key = append(s.key, digestMark)
		} else {
			s.key = append(s.key, valueMark)
		}
		s.key = value.AppendKey(s.key, v)
	}
	if number, ok := s.numbers[string(s.key)]; ok {
		return number, false, nil
	}
	number = len(s.numbers)
	s.numbers[string(s.key)] = number
	return number, true, s.holding.add(len(s.key) + setOverhead)
}

// longList is the length from which it pays to remember something of a list.
const longList = 32

// Each value of a tuple has one of these before it, so that no byte array passes for a list's digest.
const valueMark, digestMark = 0, 1

// isSame reports whether two long lists are one in memory. No list is ever changed.
func isSame(a, b value.List) bool { return len(a) == len(b) && &a[0] == &b[0] }

type listDigest struct {
	list value.List
	sum  value.Bytes
}

func (s *set) digest(place int, list value.List) value.Bytes {
	if s.digests == nil {
		s.digests = map[int]listDigest{}
	}
	if !isSame(list, s.digests[place].list) {
		sum := sha256.Sum256(value.AppendKey(nil, list))
		s.digests[place] = listDigest{list, sum[:]}
	}
	return s.digests[place].sum
}

// A membership is the operator IN. It makes a table of a long list that it is given twice in a row.
type membership struct {
	budget *Budget
	list   value.List
	// keys is nil until the second time.
	keys    map[string]bool
	hasNull bool
}

func (m *membership) in(item, v value.Value) (value.Value, error) {
	// For the other kinds, and for NaN, to be equal is not the same as to have equal keys.
	const plain = value.BoolKind | value.IntKind | value.StringKind | value.EntityKind
	list, _ := v.(value.List)
	if len(list) < longList || value.KindOf(item)&plain == 0 {
		return value.In(item, v)
	}
	if !isSame(list, m.list) {
		m.list, m.keys = list, nil
		return value.In(item, v)
	}
	if m.keys == nil {
		if err := m.budget.Allow(len(list) * setOverhead); err != nil {
			return nil, err
		}
		m.keys, m.hasNull = make(map[string]bool, len(list)), false
		for _, member := range list {
			m.keys[string(value.AppendKey(nil, member))] = true
			m.hasNull = m.hasNull || member == nil
		}
	}
	found := m.keys[string(value.AppendKey(nil, item))]
	if !found && m.hasNull {
		return nil, nil
	}
	return value.Bool(found), nil
}
