package value

import (
	"fmt"
	"strings"
	"unicode"
)

// Format writes a value for a person, as a literal or a pattern. A byte array, which has no literal, is bytes(00ff).
func Format(v Value) string {
	var f formatter
	f.value(v)
	return f.String()
}

type formatter struct{ strings.Builder }

func (f *formatter) value(v Value) {
	switch v := v.(type) {
	case Bool, Int, Float:
		f.WriteString(Text(v))
	case String:
		f.WriteString(quote(string(v), '\''))
	case Bytes:
		fmt.Fprintf(&f.Builder, "bytes(%x)", []byte(v))
	case List:
		f.list(v)
	case Map:
		f.entries(v)
	case *Node:
		f.entity("(", v.Labels, v.Properties, ")")
	case *Relationship:
		f.entity("[", []string{v.Type}, v.Properties, "]")
	case *Path:
		f.path(v)
	default:
		f.WriteString("null")
	}
}

func (f *formatter) list(list List) {
	f.WriteString("[")
	for i, item := range list {
		if i > 0 {
			f.WriteString(", ")
		}
		f.value(item)
	}
	f.WriteString("]")
}

func (f *formatter) entries(m Map) {
	f.WriteString("{")
	for i, key := range m.Keys() {
		if i > 0 {
			f.WriteString(", ")
		}
		f.name(key)
		f.WriteString(": ")
		f.value(m[key])
	}
	f.WriteString("}")
}

func (f *formatter) entity(opening string, labels []string, properties Map, closing string) {
	f.WriteString(opening)
	for _, label := range labels {
		f.WriteString(":")
		f.name(label)
	}
	if len(properties) > 0 {
		if len(labels) > 0 {
			f.WriteString(" ")
		}
		f.entries(properties)
	}
	f.WriteString(closing)
}

func (f *formatter) path(p *Path) {
	for i, node := range p.Nodes {
		f.value(node)
		if i >= len(p.Relationships) {
			return
		}
		before, after := "<-", "-"
		if p.Relationships[i].Start.ID == node.ID {
			before, after = "-", "->"
		}
		f.WriteString(before)
		f.value(p.Relationships[i])
		f.WriteString(after)
	}
}

func (f *formatter) name(name string) {
	if isPlainName(name) {
		f.WriteString(name)
		return
	}
	f.WriteString("`")
	for _, r := range strings.ReplaceAll(name, "`", "``") {
		writeVisible(&f.Builder, r)
	}
	f.WriteString("`")
}

func isPlainName(name string) bool {
	for i, r := range name {
		allowed := r == '_' || unicode.IsLetter(r) || (i > 0 && unicode.IsDigit(r))
		if !allowed {
			return false
		}
	}
	return name != ""
}
