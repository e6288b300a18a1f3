package syntax

import "slices"

func (w *writer) subquery(e *Subquery) {
	switch e.Form {
	case Exists:
		w.braced("EXISTS", e.Query)
	case Count:
		w.braced("COUNT", e.Query)
	case Collect:
		w.braced("COLLECT", e.Query)
	case PatternPredicate, ShortestPaths:
		w.patternsOf(e.Query)
	case PatternComprehension:
		w.write("[")
		w.patternsOf(e.Query)
		w.write("]")
	}
}

func (w *writer) braced(keyword string, q *Query) {
	w.write(keyword, " { ")
	w.query(q)
	w.write(" }")
}

// patternsOf writes a query that was written with no MATCH and no RETURN.
func (w *writer) patternsOf(q *Query) {
	for _, clause := range q.Parts[0] {
		switch c := clause.(type) {
		case *Match:
			w.pattern(c.Patterns[0])
			w.after(" WHERE ", c.Where)
		case *Projection:
			w.after(" | ", c.Items[0].Expr)
		}
	}
}

func (w *writer) query(q *Query) {
	union := " UNION "
	if q.All {
		union = " UNION ALL "
	}
	writeEach(w, q.Parts, union, w.clauses)
}

func (w *writer) clauses(clauses []Clause) { writeEach(w, clauses, " ", w.clause) }

func (w *writer) clause(clause Clause) {
	switch c := clause.(type) {
	case *Match:
		if c.Optional {
			w.write("OPTIONAL ")
		}
		w.write("MATCH ")
		writeEach(w, c.Patterns, ", ", w.pattern)
		w.after(" WHERE ", c.Where)
	case *Unwind:
		w.after("UNWIND ", c.List)
		w.after(" AS ", c.Variable)
	case *Projection:
		w.projection(c)
	case *Create:
		w.write("CREATE ")
		writeEach(w, c.Patterns, ", ", w.pattern)
	case *Merge:
		w.write("MERGE ")
		w.pattern(c.Pattern)
		w.changes(" ON CREATE SET ", c.OnCreate)
		w.changes(" ON MATCH SET ", c.OnMatch)
	case *Set:
		w.set(c)
	case *Delete:
		if c.Detach {
			w.write("DETACH ")
		}
		w.write("DELETE ")
		writeEach(w, c.Targets, ", ", w.expr)
	case *Foreach:
		w.write("FOREACH (")
		w.iteration(c.Variable, c.List)
		w.write(" | ")
		w.clauses(c.Clauses)
		w.write(")")
	}
}

func (w *writer) projection(c *Projection) {
	if c.Return {
		w.write("RETURN ")
	} else {
		w.write("WITH ")
	}
	if c.Distinct {
		w.write("DISTINCT ")
	}
	if c.Star {
		w.write("*")
		if len(c.Items) > 0 {
			w.write(", ")
		}
	}
	writeEach(w, c.Items, ", ", func(item *Item) {
		w.expr(item.Expr)
		if item.Alias != nil {
			w.after(" AS ", item.Alias)
		}
	})
	if len(c.Order) > 0 {
		w.write(" ORDER BY ")
	}
	writeEach(w, c.Order, ", ", func(key *SortKey) {
		w.expr(key.Expr)
		if key.Descending {
			w.write(" DESC")
		}
	})
	w.after(" SKIP ", c.Skip)
	w.after(" LIMIT ", c.Limit)
	w.after(" WHERE ", c.Where)
}

// set writes REMOVE only where labels call for it, since to remove a property is to set it to null.
func (w *writer) set(c *Set) {
	if !slices.ContainsFunc(c.Changes, func(change *Change) bool { return change.Kind == RemoveLabels }) {
		w.changes("SET ", c.Changes)
		return
	}
	w.write("REMOVE ")
	writeEach(w, c.Changes, ", ", w.changeTarget)
}

func (w *writer) changes(keywords string, changes []*Change) {
	if len(changes) > 0 {
		w.write(keywords)
	}
	writeEach(w, changes, ", ", func(change *Change) {
		w.changeTarget(change)
		if change.Kind == AddProperties {
			w.after(" += ", change.Value)
		} else {
			w.after(" = ", change.Value)
		}
	})
}

func (w *writer) changeTarget(change *Change) {
	w.operand(change.Target, atomLevel)
	if change.Kind == SetProperty {
		w.write(".", QuoteName(change.Key))
	}
	w.labels(change.Labels)
}
