package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// readSettings reads a YAML file whose keys are the names of flags.
func readSettings(path string, flags *pflag.FlagSet) (found settings, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the settings: %w", err)
	}
	entries, err := parseMapping(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	lines := map[string]int{}
	for i := 0; i < len(entries); i += 2 {
		name, line := entries[i].Value, entries[i].Line
		s := setting{flag: flags.Lookup(name), origin: fmt.Sprintf("%s:%d", path, line)}
		switch {
		case s.flag == nil || name == "help":
			return nil, fmt.Errorf("%s: unknown setting %q: the keys are the names of serve's flags, without the leading dashes", s.origin, name)
		case name == configFlag:
			return nil, fmt.Errorf("%s: a settings file cannot name another", s.origin)
		case lines[name] != 0:
			return nil, fmt.Errorf("%s: %s is set on line %d already", s.origin, name, lines[name])
		}
		lines[name] = line
		s.text, s.list, err = parseValue(entries[i+1])
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", s.origin, name, err)
		}
		found = append(found, s)
	}
	return found, nil
}

// parseMapping returns keys and values in turn. They stay nodes, so that each has its line, and a value such as 010 or 1.10 its spelling.
func parseMapping(text []byte) (entries []*yaml.Node, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%w (check the indentation, and look for tabs, no-break spaces and stray marks such as ```)", err)
		}
		switch root := document.Content[0]; {
		case isNull(root):
		case root.Kind != yaml.MappingNode:
			return nil, fmt.Errorf(`line %d: settings are lines such as "lease: 30s", with a space after the colon`, root.Line)
		case entries != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts: keep the settings in one", root.Line)
		default:
			entries = root.Content
		}
	}
}

// parseValue returns a nil list for a single value.
func parseValue(node *yaml.Node) (text string, list []string, err error) {
	if node.Kind != yaml.SequenceNode {
		text, err = parseScalar(node)
		return text, nil, err
	}
	list = make([]string, len(node.Content))
	for i, item := range node.Content {
		list[i], err = parseScalar(item)
		if err != nil {
			return "", nil, err
		}
	}
	return "", list, nil
}

func parseScalar(node *yaml.Node) (text string, err error) {
	switch {
	case isNull(node):
		// To take the default would let a blank "store:" make a new database.
		return "", errors.New("a value is missing: give one, or remove the line")
	case node.Kind == yaml.MappingNode || node.Kind == yaml.SequenceNode:
		return "", errors.New("values do not nest: check the indentation, and put quotes around text with a colon or a bracket")
	}
	err = node.Decode(&text)
	return text, err
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
