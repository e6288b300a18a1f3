package results

import (
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A string that is not UTF-8 goes in base64. A key, a label or a type cannot, so its bad bytes become U+FFFD, and two may then be alike.
var jsonOptions = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// WriteJSON writes a line for each row: an object with the columns in their order.
func WriteJSON(out io.Writer, result *cypher.Result) error {
	encoder := jsontext.NewEncoder(out, jsonOptions)
	for values, err := range result.Rows {
		if err != nil {
			return err
		}
		err = json.MarshalEncode(encoder, jsonRow{result.Columns, values}, jsonOptions)
		if err != nil {
			return err
		}
	}
	return nil
}

type jsonRow struct {
	columns []string
	values  []value.Value
}

// MarshalJSONTo keeps the order of the columns, which a map would lose.
func (r jsonRow) MarshalJSONTo(encoder *jsontext.Encoder) error {
	err := encoder.WriteToken(jsontext.BeginObject)
	if err != nil {
		return err
	}
	for i, column := range r.columns {
		err = encoder.WriteToken(jsontext.String(column))
		if err != nil {
			return err
		}
		err = json.MarshalEncode(encoder, toJSON(r.values[i]))
		if err != nil {
			return err
		}
	}
	return encoder.WriteToken(jsontext.EndObject)
}

type jsonNode struct {
	ID         value.ID       `json:"id"`
	Labels     []string       `json:"labels"`
	Properties map[string]any `json:"properties"`
}

type jsonRelationship struct {
	ID         value.ID       `json:"id"`
	Type       string         `json:"type"`
	Start      value.ID       `json:"start"`
	End        value.ID       `json:"end"`
	Properties map[string]any `json:"properties"`
}

type jsonPath struct {
	Nodes         []any `json:"nodes"`
	Relationships []any `json:"relationships"`
}

type jsonBytes struct {
	Base64 []byte `json:"base64"`
}

// toJSON returns what package json writes in the documented shape.
func toJSON(v value.Value) any {
	switch v := v.(type) {
	case value.Float:
		return floatToJSON(v)
	case value.String:
		if !utf8.ValidString(string(v)) {
			return jsonBytes{[]byte(v)}
		}
		return v
	case value.Bytes:
		return jsonBytes{v}
	case value.List:
		return listToJSON(v)
	case value.Map:
		return mapToJSON(v)
	case *value.Node:
		return jsonNode{v.ID, v.Labels, mapToJSON(v.Properties)}
	case *value.Relationship:
		return jsonRelationship{v.ElementID(), v.Type, v.Start.ID, v.End.ID, mapToJSON(v.Properties)}
	case *value.Path:
		return jsonPath{listToJSON(v.Nodes), listToJSON(v.Relationships)}
	default:
		return v
	}
}

// floatToJSON writes 1.0 so, and not as 1. JSON has no numbers for NaN and the infinities, so they are strings.
func floatToJSON(f value.Float) jsontext.Value {
	if math.IsNaN(float64(f)) || math.IsInf(float64(f), 0) {
		return fmt.Appendf(nil, "%q", value.Format(f))
	}
	return jsontext.Value(value.Format(f))
}

func listToJSON[V value.Value](list []V) []any {
	elements := make([]any, len(list))
	for i, v := range list {
		elements[i] = toJSON(v)
	}
	return elements
}

func mapToJSON(m value.Map) map[string]any {
	members := make(map[string]any, len(m))
	for key, v := range m {
		members[key] = toJSON(v)
	}
	return members
}
