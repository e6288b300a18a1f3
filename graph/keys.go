package graph

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/picketdb/picket"
)

// An edge has a key at each end, and both hold its properties as JSON, or nothing:
//
//	<prefix><from>/out/<type>/<to>
//	<prefix><to>/in/<type>/<from>
const outward, inward = "out", "in"

var (
	escape   = strings.NewReplacer("%", "%25", "/", "%2F")
	unescape = strings.NewReplacer("%25", "%", "%2F", "/")
)

func (g Graph) key(parts ...string) []byte {
	key := append(make([]byte, 0, 64), g.prefix...)
	for i, part := range parts {
		if i > 0 {
			key = append(key, '/')
		}
		key = append(key, escape.Replace(part)...)
	}
	return key
}

func (g Graph) ranges(v, side string, types []string) (ranges []picket.Range) {
	if len(types) == 0 {
		return []picket.Range{picket.Prefix(g.key(v, side, ""))}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(types))) {
		ranges = append(ranges, picket.Prefix(g.key(v, side, name, "")))
	}
	return ranges
}

func (g Graph) decode(item picket.Item) (Edge, error) {
	parts := strings.Split(string(item.Key[len(g.prefix):]), "/")
	if len(parts) != 4 {
		return Edge{}, fmt.Errorf("the key %.80q lies among the graph's, and is not an edge", item.Key)
	}
	e := Edge{From: unescape.Replace(parts[0]), Type: unescape.Replace(parts[2]), To: unescape.Replace(parts[3])}
	if parts[1] == inward {
		e.From, e.To = e.To, e.From
	}
	if len(item.Value) > 0 {
		if err := json.Unmarshal(item.Value, &e.Properties); err != nil {
			return Edge{}, fmt.Errorf("the value of %.80q is not an edge's properties: %w", item.Key, err)
		}
	}
	return e, nil
}
