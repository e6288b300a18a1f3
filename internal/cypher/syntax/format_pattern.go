package syntax

import (
	"math"
	"strconv"
)

// FormatPattern is Format for a pattern.
func FormatPattern(p *Pattern) string {
	var w writer
	w.pattern(p)
	return w.String()
}

func (w *writer) pattern(p *Pattern) {
	if p.Path != nil && p.Path.Name != "" {
		w.variable(p.Path)
		w.write(" = ")
	}
	switch p.Shortest {
	case OneShortest:
		w.write("shortestPath(")
	case AllShortest:
		w.write("allShortestPaths(")
	case EveryPath:
	}
	w.node(p.Nodes[0])
	for i, relationship := range p.Relationships {
		w.relationship(relationship)
		w.node(p.Nodes[i+1])
	}
	if p.Shortest != EveryPath {
		w.write(")")
	}
}

func (w *writer) node(n *NodePattern) {
	w.write("(")
	start := w.Len()
	if n.Variable.Name != "" {
		w.variable(n.Variable)
	}
	w.labels(n.Labels)
	w.conditions(start, n.Properties, n.Where)
	w.write(")")
}

func (w *writer) relationship(r *RelationshipPattern) {
	if r.Direction == Incoming {
		w.write("<")
	}
	w.write("-")
	if r.Variable.Name != "" || len(r.Types) > 0 || r.Length != nil || r.Properties != nil || r.Where != nil {
		w.detail(r)
	}
	w.write("-")
	if r.Direction == Outgoing {
		w.write(">")
	}
}

func (w *writer) detail(r *RelationshipPattern) {
	w.write("[")
	start := w.Len()
	if r.Variable.Name != "" {
		w.variable(r.Variable)
	}
	if len(r.Types) > 0 {
		w.write(":")
		writeEach(w, r.Types, "|", func(name string) { w.write(QuoteName(name)) })
	}
	if r.Length != nil {
		w.length(*r.Length)
	}
	w.conditions(start, r.Properties, r.Where)
	w.write("]")
}

func (w *writer) length(l Length) {
	switch {
	case l == Length{Min: 1, Max: math.MaxInt}:
		w.write("*")
	case l.Max == math.MaxInt:
		w.write("*", strconv.Itoa(l.Min), "..")
	case l.Max == l.Min:
		w.write("*", strconv.Itoa(l.Min))
	default:
		w.write("*", strconv.Itoa(l.Min), "..", strconv.Itoa(l.Max))
	}
}

// conditions ends the inside of a node or a relationship, which began at the offset start.
func (w *writer) conditions(start int, properties, where Expr) {
	switch {
	case w.Len() > start:
		w.after(" ", properties)
		w.after(" WHERE ", where)
	case properties != nil:
		w.expr(properties)
		w.after(" WHERE ", where)
	case where != nil:
		// Without brackets, a condition that starts with a map would make WHERE the variable.
		w.write("WHERE ")
		w.bracketed(where)
	}
}
