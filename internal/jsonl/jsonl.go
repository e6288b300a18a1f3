// Package jsonl is the JSON Lines form of keys and values.
//
//	{"key": "text", "value": "text"}
//	{"key_base64": "/w==", "value_base64": "/w=="}
//
// Each of the two is text if it is valid UTF-8, and base64 otherwise.
package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
)

// A Line is one key and its value.
type Line struct {
	Key         *string `json:"key,omitzero"`
	KeyBase64   []byte  `json:"key_base64,omitzero"`
	Value       *string `json:"value,omitzero"`
	ValueBase64 []byte  `json:"value_base64,omitzero"`
	// Revision is passed over on the way in.
	Revision int64 `json:"revision,omitzero"`
}

// NewLine leaves out a value that is nil.
func NewLine(key, value []byte) Line {
	var l Line
	l.Key, l.KeyBase64 = encode(key)
	l.Value, l.ValueBase64 = encode(value)
	return l
}

func encode(b []byte) (*string, []byte) {
	if b == nil || !utf8.Valid(b) {
		return nil, b
	}
	return new(string(b)), nil
}

// Parse reads a line. It refuses whatever it would have to drop or guess at.
func Parse(text []byte) (key, value []byte, err error) {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil, nil, fmt.Errorf(`want one object to a line, like {"key": "k", "value": "v"}, and got %.40q`, text)
	}
	var l Line
	if err := json.Unmarshal(text, &l, json.RejectUnknownMembers(true)); err != nil {
		return nil, nil, explain(err)
	}
	if key, err = decode("key", l.Key, l.KeyBase64); err != nil {
		return nil, nil, err
	}
	value, err = decode("value", l.Value, l.ValueBase64)
	return key, value, err
}

func decode(field string, text *string, raw []byte) ([]byte, error) {
	switch {
	case text != nil && raw != nil:
		return nil, fmt.Errorf(`it has both "%s" and "%[1]s_base64"`, field)
	case text != nil:
		return []byte(*text), nil
	case raw == nil:
		return nil, fmt.Errorf("%q is missing or null", field)
	}
	return raw, nil
}

func explain(err error) error {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return fmt.Errorf("it is not one JSON object, in UTF-8 and all on one line: %w", err)
	}
	switch field := semantic.JSONPointer.LastToken(); {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf(`the field %.40q is unknown: want "key" and "value"`, field)
	case field == "key" || field == "value":
		return fmt.Errorf("%q must be a string: put it in quotes", field)
	case field == "revision":
		return errors.New(`"revision" must be a whole number`)
	default:
		return fmt.Errorf("%q must be a string of standard base64", field)
	}
}
