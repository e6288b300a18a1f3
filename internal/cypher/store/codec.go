package store

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A record is what is stored of a node. One with no ID only keeps the Generation of a place that has no node.
type record struct {
	ID         value.ID   `cbor:"1,keyasint,omitempty"`
	Labels     []string   `cbor:"2,keyasint,omitempty"`
	Properties properties `cbor:"3,keyasint,omitempty"`
	Generation int        `cbor:"4,keyasint,omitempty"`
}

// linkContent is the value of a link's key. From and To are set only in an echo, and are the places of the true ends.
type linkContent struct {
	Properties properties `cbor:"1,keyasint,omitempty"`
	From       string     `cbor:"2,keyasint,omitempty"`
	To         string     `cbor:"3,keyasint,omitempty"`
}

type properties value.Map

// A vertex's name need not be UTF-8, and a list is bounded by the size of a value alone.
var (
	encoding = must(cbor.EncOptions{Sort: cbor.SortBytewiseLexical, NilContainers: cbor.NilContainerAsEmpty}.EncMode())
	decoding = must(cbor.DecOptions{
		UTF8: cbor.UTF8DecodeInvalid, IntDec: cbor.IntDecConvertSignedOrFail, MaxArrayElements: picket.MaxValueSize, MaxMapPairs: picket.MaxValueSize,
	}.DecMode())
)

func must[T any](mode T, err error) T {
	if err != nil {
		panic(err)
	}
	return mode
}

// UnmarshalCBOR gives each property its type.
func (p *properties) UnmarshalCBOR(data []byte) error {
	var plain map[string]any
	if err := decoding.Unmarshal(data, &plain); err != nil {
		return err
	}
	*p = make(properties, len(plain))
	for name, content := range plain {
		v, err := value.FromGo(content)
		if err != nil {
			return err
		}
		(*p)[name] = v
	}
	return nil
}

func decode[T record | linkContent](e entry) (decoded T, _ error) {
	if err := decoding.Unmarshal(e.value, &decoded); err != nil {
		return decoded, fmt.Errorf("the value of %.80q is not that of a node or a relationship: %w", e.key, err)
	}
	return decoded, nil
}

// EncodeEdge returns the value of an edge's two keys.
func EncodeEdge(texts map[string]string) ([]byte, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	return json.Marshal(texts)
}

// DecodeEdge is the reverse of EncodeEdge. The key is for its error.
func DecodeEdge(key string, content []byte) (texts map[string]string, _ error) {
	if len(content) == 0 {
		return nil, nil
	}
	if err := json.Unmarshal(content, &texts); err != nil {
		return nil, fmt.Errorf("the value of %.80q is not an edge's properties: %w", key, err)
	}
	return texts, nil
}

// asEdge returns the value of the edge that shows a relationship with these properties.
func asEdge(typed value.Map) ([]byte, error) {
	texts := make(map[string]string, len(typed))
	for name, v := range typed {
		texts[name] = value.Text(v)
	}
	return EncodeEdge(texts)
}

// shownBy returns a relationship's properties as its edge has them now. Package graph may have put the edge again
// without a look at the link. The edge then says which properties there are, and those that read the same keep their types.
func shownBy(edge entry, typed value.Map) (value.Map, error) {
	written, err := asEdge(typed)
	if err != nil || bytes.Equal(written, edge.value) {
		return typed, err
	}
	texts, err := DecodeEdge(edge.key, edge.value)
	shown := make(value.Map, len(texts))
	for name, text := range texts {
		shown[name] = value.String(text)
		if old := typed[name]; old != nil && value.Text(old) == text {
			shown[name] = old
		}
	}
	return shown, err
}

// checkProperty refuses what cannot be stored.
func checkProperty(name string, v value.Value) error {
	const scalar = value.BoolKind | value.NumberKind | value.StringKind | value.BytesKind
	list, isList := v.(value.List)
	if !isList && v.Kind()&scalar == 0 {
		return fault.New(fault.Type, "InvalidPropertyType", "the property %.80q cannot hold %s: only booleans, numbers, strings, byte arrays and lists of those", name, v.Kind())
	}
	for _, item := range list {
		if value.KindOf(item)&scalar == 0 {
			return fault.New(fault.Type, "InvalidPropertyType", "the property %.80q cannot hold a list that has %s in it", name, value.KindOf(item))
		}
	}
	return nil
}
