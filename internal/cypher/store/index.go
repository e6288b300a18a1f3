package store

import (
	"cmp"
	"crypto/sha256"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/tuple"
)

// indexedBytes is how much of a string an index keeps in order. Longer ones differ by a hash.
const indexedBytes = 256

// indexed returns the part of an index's key for a property's value. Values that are equal have the same part, and
// none starts with another's. Numbers and strings sort as they do in Cypher, up to the length that is kept.
func indexed(v value.Value) []byte {
	switch v := v.(type) {
	case value.Bool:
		return tuple.Pack(tuple.Asc([]byte(strconv.FormatBool(bool(v)))))
	case value.Float:
		return tuple.Pack(tuple.Asc(v), tuple.Asc(0))
	case value.Int:
		return tuple.Pack(tuple.Asc(float64(v)), tuple.Asc(roundingError(int64(v))))
	case value.String:
		if len(v) <= indexedBytes {
			return tuple.Pack(tuple.Asc(v), tuple.Asc(0))
		}
		return tuple.Pack(tuple.Asc(v[:indexedBytes]), digest([]byte(v)))
	case value.Bytes:
		return tuple.Pack(digest(tuple.Pack(tuple.Asc(-1), tuple.Asc(v))))
	case value.List:
		var items []byte
		for _, item := range v {
			items = append(items, indexed(item)...)
		}
		return tuple.Pack(digest(items))
	}
	// No property has such a value, so nothing is found.
	return tuple.Pack(tuple.Asc(0))
}

// IsInOrder reports whether a range of an index has no greater value before v, and no lesser one after it.
func IsInOrder(v value.Value) bool {
	text, isString := v.(value.String)
	return isString && len(text) < indexedBytes || value.KindOf(v)&value.NumberKind != 0
}

func digest(content []byte) tuple.Part {
	sum := sha256.Sum256(content)
	return tuple.Asc(sum[:])
}

// roundingError tells apart the integers above 2^53 that are the same float.
func roundingError(i int64) int64 {
	if float64(i) >= 1<<63 {
		return i - math.MaxInt64 - 1
	}
	return i - int64(float64(i))
}

func (l Layout) valuePrefix(index Index, v value.Value) string {
	return l.indexPrefix(index) + string(indexed(v)) + "/"
}

// indexPointer returns false if the index is not for this node.
func (l Layout) indexPointer(index *Index, n *value.Node) (pointer, bool) {
	v := n.Properties[index.Property]
	if v == nil || !slices.Contains(n.Labels, index.Label) {
		return pointer{}, false
	}
	p := pointer{prefix: l.valuePrefix(*index, v)}
	if index.Unique {
		p.unique = index
	}
	return p, true
}

// Seek visits the nodes whose indexed property equals each value.
func (g *Graph) Seek(index Index, values []value.Value, visit NodeVisitor) error {
	spans := make([]span, len(values))
	for i, v := range values {
		spans[i] = prefixSpan(g.layout.valuePrefix(index, v))
	}
	return g.follow(spans, visit)
}

// Bounds are the least and the greatest value to seek. Either may be nil.
type Bounds struct{ Low, High value.Value }

// StartingWith returns the bounds of the strings that have a prefix.
func StartingWith(prefix value.String) Bounds {
	return Bounds{prefix, prefix + highestString}
}

var highestString = value.String(strings.Repeat("\xff", indexedBytes))

// SeekBetween visits the nodes whose indexed property is within each of the bounds, and may visit others.
func (g *Graph) SeekBetween(index Index, bounds []Bounds, visit NodeVisitor) error {
	prefix := g.layout.indexPrefix(index)
	spans := make([]span, len(bounds))
	for i, b := range bounds {
		low, high := b.keys()
		spans[i] = span{prefix + low, prefixSpan(prefix + high).end}
	}
	return g.follow(spans, visit)
}

// keys returns what the first and the last part within the bounds may start with. Both are empty for the whole index.
func (b Bounds) keys() (low, high string) {
	kinds := (value.KindOf(b.Low) | value.KindOf(b.High)) &^ value.NullKind
	switch {
	case kinds == value.StringKind:
		return leadingPart(b.Low, value.String("")), leadingPart(b.High, highestString)
	case kinds != 0 && kinds&^value.NumberKind == 0:
		return leadingPart(b.Low, value.Float(math.Inf(-1))), leadingPart(b.High, value.Float(math.Inf(1)))
	}
	return "", ""
}

func leadingPart(bound, otherwise value.Value) string {
	switch v := bound.(type) {
	case value.String:
		return string(tuple.Pack(tuple.Asc(v[:min(len(v), indexedBytes)])))
	case value.Int:
		return string(tuple.Pack(tuple.Asc(float64(v))))
	case value.Float:
		return string(tuple.Pack(tuple.Asc(v)))
	}
	return leadingPart(otherwise, nil)
}

// A claim is a value that the statement has put into a unique index.
type claim struct {
	pointer
	value value.Value
}

// checkClaims reads each value's range, so of two transactions that claim the same value only one commits.
func (g *Graph) checkClaims() error {
	for group := range slices.Chunk(g.claims, readsInABatch) {
		spans := make([]span, len(group))
		for i, c := range group {
			spans[i] = prefixSpan(c.prefix)
		}
		cursors, err := g.keys.open(2, spans...)
		for i := 0; i < len(cursors) && err == nil; i++ {
			err = cmp.Or(group[i].check(cursors[i]), g.budget.Step())
		}
		if err != nil {
			return err
		}
	}
	g.claims = nil
	return nil
}

func (c claim) check(holders *cursor) error {
	if _, err := holders.next(); err != nil {
		return err
	}
	second, err := holders.next()
	if second.key == "" {
		return err
	}
	return fault.New(fault.NotUnique, "", "a node with the label %s and %s = %.200s already exists, and the constraint %s allows only one",
		c.unique.Label, c.unique.Property, value.Format(c.value), c.unique.Name)
}
