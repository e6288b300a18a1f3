package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/cypher/check"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
)

// A Description is an operator, with those that give it its rows. Where Neo4j has the same operator, it has the same name.
type Description struct {
	Operator string         `json:"operator"`
	Details  string         `json:"details"`
	Children []*Description `json:"children"`
	// hasInput is set if the first child is the operator before it.
	hasInput bool
}

// String has a line for each operator, the last one first. What an operator runs for each of its rows is indented below it.
// A nil Description is empty.
func (d *Description) String() string {
	var text strings.Builder
	d.write(&text, "")
	return text.String()
}

func (d *Description) write(text *strings.Builder, indent string) {
	for d != nil {
		text.WriteString(strings.TrimRight(indent+d.Operator+" "+d.Details, " ") + "\n")
		var input *Description
		for i, child := range d.Children {
			if i == 0 && d.hasInput {
				input = child
			} else {
				child.write(text, indent+"  ")
			}
		}
		d = input
	}
}

// Explain describes the plan. The subqueries follow the query, in the order that they are given.
func (p *Plan) Explain(columns []string, subqueries []*syntax.Subquery) *Description {
	root := &Description{Operator: "ProduceResults", Details: strings.Join(columns, ", "), Children: p.describe()}
	root.hasInput = len(root.Children) > 0
	for _, sub := range subqueries {
		root.Children = append(root.Children, &Description{Operator: "Subquery", Details: syntax.Format(sub), Children: p.Subqueries[sub].describe()})
	}
	return root
}

func (q *Query) describe() (parts []*Description) {
	for _, part := range q.Parts {
		parts = append(parts, describe(part.Operators)...)
	}
	switch {
	case q.Distinct:
		return []*Description{{Operator: "Union", Children: parts}}
	case len(q.Parts) > 1:
		return []*Description{{Operator: "Union", Details: "ALL", Children: parts}}
	}
	return parts
}

// describe returns the last operator, or nothing.
func describe(operators []Operator) (last []*Description) {
	for _, operator := range operators {
		d := &Description{Children: last, hasInput: last != nil}
		d.Operator, d.Details = operator.Describe()
		switch o := operator.(type) {
		case *Optional:
			d.Children = append(d.Children, describe(o.Operators)...)
		case *Merge:
			d.Children = append(d.Children, describe(o.Match)...)
		case *Foreach:
			d.Children = append(d.Children, describe(o.Operators)...)
		}
		last = []*Description{d}
	}
	return last
}

func joined[T any](items []T, format func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = format(item)
	}
	return strings.Join(texts, ", ")
}

func formatColumn(c check.Column) string {
	text := syntax.Format(c.Expr)
	if v, ok := c.Expr.(*syntax.Variable); text == c.Variable.Name || ok && v.Name == c.Variable.Name {
		return c.Variable.Name
	}
	return text + " AS " + syntax.Format(c.Variable)
}

// Describe implements Operator.
func (f *Find) Describe() (name, details string) {
	name = [...]string{
		AtRelationship: "ProjectEndpoints", ByElementID: "NodeByElementIdSeek", ByNumber: "NodeByIdSeek", ByUniqueIndex: "NodeUniqueIndexSeek",
		ByName: "NodeByNameSeek", ByIndex: "NodeIndexSeek", ByPrefix: "NodeIndexSeekByRange", ByRange: "NodeIndexSeekByRange",
		ByLabel: "NodeByLabelScan", AllNodes: "AllNodesScan",
	}[f.Method]
	details = syntax.Format(f.Node)
	switch {
	case f.Index.Name != "":
		details += fmt.Sprintf(":%s(%s) by %s", syntax.QuoteName(f.Index.Label), syntax.QuoteName(f.Index.Property), syntax.QuoteName(f.Index.Name))
	case f.Method == ByLabel:
		details += ":" + syntax.QuoteName(f.Label)
	}
	for i, e := range []syntax.Expr{f.Value, f.Low, f.High} {
		if e != nil {
			details += [...]string{" for ", " from ", " to "}[i] + syntax.Format(e)
		}
	}
	return name, details
}

// Describe implements Operator.
func (f *FindRelationship) Describe() (name, details string) {
	return "RelationshipByElementIdSeek", syntax.Format(f.Relationship) + " for " + syntax.Format(f.Value)
}

func (s Step) format(length *syntax.Length) string {
	direction := syntax.Either
	if len(s.Way.Sides) == 1 {
		direction = [...]syntax.Direction{store.Outward: syntax.Outgoing, store.Inward: syntax.Incoming}[s.Way.Sides[0]]
	}
	return syntax.FormatPattern(&syntax.Pattern{
		Nodes:         []*syntax.NodePattern{{Variable: s.From}, {Variable: s.To}},
		Relationships: []*syntax.RelationshipPattern{{Variable: s.Relationship, Direction: direction, Types: s.Way.Types, Length: length}},
	})
}

func (s Step) mode() string {
	if s.Into {
		return "Into"
	}
	return "All"
}

func (w Walk) details() string {
	details := w.format(&w.Length)
	if each := slices.Concat(w.Relationships, w.Nodes); len(each) > 0 {
		details += " WHERE " + joined(each, func(e Each) string { return syntax.Format(e.Where) })
	}
	return details
}

// Describe implements Operator.
func (o *Require) Describe() (name, details string) {
	return "Filter", syntax.Format(o.Variable) + " IS NOT NULL"
}

// Describe implements Operator.
func (o *Expand) Describe() (name, details string) { return "Expand(" + o.mode() + ")", o.format(nil) }

// Describe implements Operator.
func (o *Retrace) Describe() (name, details string) { return "ProjectEndpoints", o.format(nil) }

// Describe implements Operator.
func (o *Trails) Describe() (name, details string) {
	name, details = "VarLengthExpand("+o.mode()+")", o.details()
	if o.End != nil {
		details += ", ending where " + syntax.Format(o.End)
	}
	return name, details
}

// Describe implements Operator.
func (o *Reach) Describe() (name, details string) {
	return "VarLengthExpand(Pruning,BFS," + o.mode() + ")", o.details()
}

// Describe implements Operator.
func (o *Shortest) Describe() (name, details string) {
	if o.Where != nil {
		return "ShortestPath", o.details() + ", or a longer one until " + syntax.Format(o.Where)
	}
	return "ShortestPath", o.details()
}

// Describe implements Operator.
func (o *BindPath) Describe() (name, details string) {
	return "Projection", syntax.FormatPattern(o.Pattern)
}

// Describe implements Operator.
func (o *Filter) Describe() (name, details string) { return "Filter", syntax.Format(o.Where) }

// Describe implements Operator.
func (*Optional) Describe() (name, details string) { return "Optional", "" }

// Describe implements Operator.
func (o *Unwind) Describe() (name, details string) {
	return "Unwind", formatColumn(check.Column{Expr: o.List, Variable: o.Variable})
}

// Describe implements Operator.
func (o *Project) Describe() (name, details string) {
	return "Projection", joined(o.Columns, formatColumn)
}

// Describe implements Operator.
func (o *Aggregate) Describe() (name, details string) {
	details = joined(o.Aggregates, func(a check.Aggregate) string { return syntax.Format(a.Call) })
	if len(o.Keys) > 0 {
		details += " by " + joined(o.Keys, formatColumn)
	}
	return "EagerAggregation", details
}

// Describe implements Operator.
func (o *Distinct) Describe() (name, details string) {
	return "Distinct", joined(o.Columns, func(c check.Column) string { return c.Variable.Name })
}

// Describe implements Operator.
func (o *Sort) Describe() (name, details string) {
	details = joined(o.Keys, func(k *syntax.SortKey) string {
		if k.Descending {
			return syntax.Format(k.Expr) + " DESC"
		}
		return syntax.Format(k.Expr)
	})
	if o.Indexed {
		return "PartialTop", details
	} else if o.Limit != nil {
		return "Top", details
	}
	return "Sort", details
}

// Describe implements Operator.
func (o *Page) Describe() (name, details string) {
	switch {
	case o.Limit == nil:
		return "Skip", syntax.Format(o.Skip)
	case o.Skip == nil:
		return "Limit", syntax.Format(o.Limit)
	}
	return "Limit", syntax.Format(o.Limit) + " SKIP " + syntax.Format(o.Skip)
}

// Describe implements Operator.
func (o *Create) Describe() (name, details string) {
	return "Create", joined(o.Patterns, syntax.FormatPattern)
}

// Describe implements Operator.
func (o *Merge) Describe() (name, details string) {
	return "Merge", joined(o.Create.Patterns, syntax.FormatPattern)
}

// Describe implements Operator.
func (o *Set) Describe() (name, details string) {
	return "Set", joined(o.Changes, func(c *syntax.Change) string { return syntax.Format(c.Target) })
}

// Describe implements Operator.
func (o *Delete) Describe() (name, details string) {
	if o.Detach {
		return "DetachDelete", joined(o.Targets, syntax.Format)
	}
	return "Delete", joined(o.Targets, syntax.Format)
}

// Describe implements Operator.
func (o *Foreach) Describe() (name, details string) {
	_, details = o.Unwind.Describe()
	return "Foreach", details
}
