package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A Layout makes the keys of the graph with this prefix. The first two are an edge of package graph:
//
//	<name>/out/<type>/<name>, <name>/in/<type>/<name>       an edge's properties as JSON, or nothing
//	<place>/node                                            a record
//	<place>/to/<type>/<place> <id>, <place>/from/...        a link
//	<name>/also/<place>                                     a further node with that name
//	%/id/<number>/<place>, %/label/<label>/<place>          the ways to a node
//	%/index/<number>/<value>/<place>
//	%/schema
//
// A place stands for a node. It is the node's name for the first node of each name, its principal, and %@ and the ID for any other.
type Layout string

// A Side is an end of an edge.
type Side int

// The sides.
const (
	Outward Side = iota // at the start
	Inward              // at the end
)

const (
	recordWord   = "node"
	namesakeWord = "also"
	// No escaped name is or starts with these.
	metaPlace = "%"
	idMark    = "%@"
)

var (
	edgeWords = [...]string{Outward: "out", Inward: "in"}
	linkWords = [...]string{Outward: "to", Inward: "from"}

	escape   = strings.NewReplacer("%", "%25", "/", "%2F")
	unescape = strings.NewReplacer("%25", "%", "%2F", "/")
)

func placeOfName(name string) string { return escape.Replace(name) }
func placeOfID(id value.ID) string   { return idMark + escape.Replace(string(id)) }
func isName(place string) bool       { return !strings.HasPrefix(place, idMark) }

// key joins parts that are escaped already.
func (l Layout) key(parts ...string) string { return string(l) + strings.Join(parts, "/") }

// EdgeKey returns the key of an edge at the vertex v, whose other end is w.
func (l Layout) EdgeKey(v string, side Side, typ, w string) []byte {
	return []byte(l.key(placeOfName(v), edgeWords[side], escape.Replace(typ), placeOfName(w)))
}

// EdgeRanges returns the keys of the edges on one side of v that have one of the types, or with none given, any.
func (l Layout) EdgeRanges(v string, side Side, types []string) (ranges []picket.Range) {
	for _, start := range typePrefixes(types) {
		ranges = append(ranges, picket.Prefix([]byte(l.key(placeOfName(v), edgeWords[side], start))))
	}
	return ranges
}

// typePrefixes returns what the tails of the types' edges start with. A tail is <type>/<place>.
func typePrefixes(types []string) (prefixes []string) {
	if len(types) == 0 {
		return []string{""}
	}
	for _, typ := range slices.Compact(slices.Sorted(slices.Values(types))) {
		prefixes = append(prefixes, escape.Replace(typ)+"/")
	}
	return prefixes
}

// ParseEdge is the reverse of EdgeKey.
func (l Layout) ParseEdge(key []byte) (from, typ, to string, _ error) {
	parts := strings.Split(string(key[len(l):]), "/")
	if len(parts) != 4 {
		return "", "", "", strayKey(string(key))
	}
	from, typ, to = unescape.Replace(parts[0]), unescape.Replace(parts[2]), unescape.Replace(parts[3])
	if parts[1] == edgeWords[Inward] {
		return to, typ, from, nil
	}
	return from, typ, to, nil
}

func strayKey(key string) error {
	return fmt.Errorf("the key %.80q lies among the graph's, and is not an edge", key)
}

// A link's key has its tail, a mark that sorts below all that a tail can go on with, and its ID.
// So the links at a place are in the same order as its edges, and one pass reads both.
const endOfTail = "\x00\x01"

func (l Layout) linkPrefix(place string, side Side, tail string) string {
	return l.key(place, linkWords[side], strings.ReplaceAll(tail, "\x00", "\x00\xff"))
}

// splitLink takes what follows the side in a link's key.
func splitLink(rest string) (tail string, id value.ID, ok bool) {
	tail, after, ok := strings.Cut(rest, endOfTail)
	return strings.ReplaceAll(tail, "\x00\xff", "\x00"), value.ID(after), ok
}

func (l Layout) recordKey(place string) string { return l.key(place, recordWord) }
func (l Layout) schemaKey() string             { return l.key(metaPlace, "schema") }

// These are followed by a place, and have no value.

func (l Layout) namesakePrefix(place string) string { return l.key(place, namesakeWord, "") }
func (l Layout) labelPrefix(label string) string {
	return l.key(metaPlace, "label", escape.Replace(label), "")
}

func (l Layout) numberPrefix(number int64) string {
	return l.key(metaPlace, "id", strconv.FormatInt(number, 16), "")
}

// indexPrefix is followed by a value, and then by a slash and a place.
func (l Layout) indexPrefix(index Index) string {
	return l.key(metaPlace, "index", strconv.Itoa(index.Number), "")
}

func placeAtEnd(key string) string { return key[strings.LastIndexByte(key, '/')+1:] }
