package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

// A notation writes two values alike exactly if the kit holds them equal.
// It uses none of the engine's code, so that a fault there cannot excuse itself.
type notation struct {
	// sortLists ignores the order of the elements, at every depth.
	sortLists bool
}

func (n notation) writeRows(rows [][]value.Value) []string {
	written := make([]string, len(rows))
	for i, row := range rows {
		written[i] = "| " + strings.Join(n.writeEach(row), " | ") + " |"
	}
	return written
}

func (n notation) writeEach(values []value.Value) []string {
	written := make([]string, len(values))
	for i, v := range values {
		written[i] = n.write(v)
	}
	return written
}

func (n notation) write(v value.Value) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case value.Bool:
		return strconv.FormatBool(bool(v))
	case value.Int:
		return strconv.FormatInt(int64(v), 10)
	case value.Float:
		return writeFloat(float64(v))
	case value.String:
		return strconv.Quote(string(v))
	case value.List:
		elements := n.writeEach(v)
		if n.sortLists {
			slices.Sort(elements)
		}
		return "[" + strings.Join(elements, ", ") + "]"
	case value.Map:
		var entries []string
		for _, key := range slices.Sorted(maps.Keys(v)) {
			entries = append(entries, writeName(key)+": "+n.write(v[key]))
		}
		return "{" + strings.Join(entries, ", ") + "}"
	case *value.Node:
		return "(" + n.writeEntity(v.Labels, v.Properties) + ")"
	case *value.Relationship:
		return "[" + n.writeEntity([]string{v.Type}, v.Properties) + "]"
	case *value.Path:
		return n.writePath(v)
	default:
		return fmt.Sprintf("%#v", v)
	}
}

// writeFloat never gives what could be an integer. The kit expects 0.0 of -0.0, so zero has no sign.
func writeFloat(f float64) string {
	if f == 0 {
		return "0.0"
	}
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if strings.Trim(text, "-0123456789") == "" {
		text += ".0"
	}
	return text
}

func writeName(name string) string {
	if name != "" && plainName.FindString(name) == name {
		return name
	}
	return strconv.Quote(name)
}

func (n notation) writeEntity(labels []string, properties value.Map) string {
	var text strings.Builder
	for _, label := range slices.Sorted(slices.Values(labels)) {
		text.WriteString(":" + writeName(label))
	}
	if len(properties) > 0 {
		text.WriteString(" " + n.write(properties))
	}
	return strings.TrimPrefix(text.String(), " ")
}

func (n notation) writePath(p *value.Path) string {
	var text strings.Builder
	text.WriteString(n.write(p.Nodes[0]))
	for i, r := range p.Relationships {
		from, to := p.Nodes[i], p.Nodes[i+1]
		switch {
		case r.Start.ID == from.ID && r.End.ID == to.ID:
			text.WriteString("-" + n.write(r) + "->")
		case r.Start.ID == to.ID && r.End.ID == from.ID:
			text.WriteString("<-" + n.write(r) + "-")
		default:
			text.WriteString(" is not joined by " + n.write(r) + " to ")
		}
		text.WriteString(n.write(to))
	}
	return "<" + text.String() + ">"
}
