// Package span is arithmetic on ranges of keys.
package span

import (
	"bytes"
	"slices"
	"sort"
)

// A Span is the keys from Start up to, but not including, End. An empty End is
// no bound, so the zero Span is every key.
type Span struct {
	Start []byte `json:"start"`
	End   []byte `json:"end"`
}

// Next returns the key that directly follows key.
func Next(key []byte) []byte { return append(slices.Clip(key), 0) }

// Point returns the span that holds only key.
func Point(key []byte) Span {
	end := Next(key)
	return Span{Start: end[:len(key):len(key)], End: end}
}

// Prefix returns the span of the keys that start with prefix.
func Prefix(prefix []byte) Span {
	for i, b := range slices.Backward(prefix) {
		if b != 0xff {
			return Span{Start: prefix, End: append(prefix[:i:i], b+1)}
		}
	}
	return Span{Start: prefix}
}

// IsPoint reports whether s holds only Start.
func (s Span) IsPoint() bool {
	return len(s.End) == len(s.Start)+1 && s.End[len(s.Start)] == 0 && bytes.HasPrefix(s.End, s.Start)
}

// EndsAfter reports whether key is below the end of s.
func (s Span) EndsAfter(key []byte) bool { return len(s.End) == 0 || bytes.Compare(key, s.End) < 0 }

// Empty reports whether s holds no key.
func (s Span) Empty() bool { return !s.EndsAfter(s.Start) }

// Contains reports whether s holds key.
func (s Span) Contains(key []byte) bool { return bytes.Compare(key, s.Start) >= 0 && s.EndsAfter(key) }

// Covers reports whether s holds all of t, which is not Empty.
func (s Span) Covers(t Span) bool {
	return s.Contains(t.Start) && (len(s.End) == 0 || len(t.End) > 0 && bytes.Compare(t.End, s.End) <= 0)
}

// Intersect returns the keys in both spans. The result may be Empty.
func (s Span) Intersect(t Span) Span {
	if bytes.Compare(t.Start, s.Start) > 0 {
		s.Start = t.Start
	}
	if len(t.End) > 0 && s.EndsAfter(t.End) {
		s.End = t.End
	}
	return s
}

// Cut returns the parts of s before key and from it. s holds key.
func (s Span) Cut(key []byte) [2]Span { return [2]Span{{s.Start, key}, {key, s.End}} }

// Within returns the items, which are sorted by key, whose key is in s.
func Within[T any](s Span, items []T, key func(T) []byte) []T {
	items = items[sort.Search(len(items), func(i int) bool { return bytes.Compare(key(items[i]), s.Start) >= 0 }):]
	return items[:sort.Search(len(items), func(i int) bool { return !s.EndsAfter(key(items[i])) })]
}

// A Set is spans in order, none empty and no two overlapping.
type Set []Span

// NewSet returns the union of spans.
func NewSet(spans ...Span) Set {
	sorted := slices.DeleteFunc(slices.Clone(spans), Span.Empty)
	slices.SortFunc(sorted, func(a, b Span) int { return bytes.Compare(a.Start, b.Start) })
	set := sorted[:0]
	for _, s := range sorted {
		last := len(set) - 1
		switch {
		case last < 0 || !set[last].EndsAfter(s.Start):
			set = append(set, s)
		case len(set[last].End) > 0 && s.EndsAfter(set[last].End):
			set[last].End = s.End
		}
	}
	return set
}

// from drops the spans that end at or before key.
func (set Set) from(key []byte) Set {
	return set[sort.Search(len(set), func(i int) bool { return set[i].EndsAfter(key) }):]
}

// Holding returns the span that has key, if one does.
func (set Set) Holding(key []byte) (Span, bool) {
	if rest := set.from(key); len(rest) > 0 && rest[0].Contains(key) {
		return rest[0], true
	}
	return Span{}, false
}

// Touches reports whether the set and s, which is not Empty, share a key.
func (set Set) Touches(s Span) bool {
	rest := set.from(s.Start)
	return len(rest) > 0 && s.EndsAfter(rest[0].Start)
}

// Overlaps reports whether two sets share a key.
func (set Set) Overlaps(other Set) bool {
	if len(other) > len(set) {
		set, other = other, set
	}
	return slices.ContainsFunc(other, set.Touches)
}

// Clip returns the part of the set that is in s.
func (set Set) Clip(s Span) Set {
	var clipped Set
	for _, t := range set.from(s.Start) {
		if !s.EndsAfter(t.Start) {
			break
		}
		clipped = append(clipped, t.Intersect(s))
	}
	return clipped
}
