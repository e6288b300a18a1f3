package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/picketdb/picket/internal/cypher/value"
)

// parseParameters reads the values of --param.
func parseParameters(flags []string) (value.Map, error) {
	parameters := value.Map{}
	for _, flag := range flags {
		name, text, found := strings.Cut(flag, "=")
		name = strings.TrimPrefix(name, "$")
		if !found || name == "" {
			return nil, fmt.Errorf("--param %.40q: want NAME=JSON, such as age=31", flag)
		}
		if _, given := parameters[name]; given {
			return nil, fmt.Errorf("--param %s is given twice", name)
		}
		v, err := parseParameter(name, text)
		if err != nil {
			return nil, fmt.Errorf("--param %s: %w", name, err)
		}
		parameters[name] = v
	}
	return parameters, nil
}

func parseParameter(name, text string) (value.Value, error) {
	// The decoder below would let a repeated key, bad UTF-8 and text after the value pass.
	strict := jsontext.Value(text)
	err := strict.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	if err != nil && strings.ContainsAny(text, `"[{`) {
		return nil, fmt.Errorf("%.40q is not JSON, which has its keys and strings in double quotes: %w", text, err)
	}
	if err != nil {
		return nil, fmt.Errorf(`%.40q is not JSON: a string needs double quotes that the shell leaves, as in --param '%s=%.40q'`, text, name, strings.Trim(text, "'"))
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var decoded any
	err = decoder.Decode(&decoded)
	if err != nil {
		return nil, err
	}
	return value.FromGo(decoded)
}
