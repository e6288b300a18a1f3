package plan

import "github.com/picketdb/picket/internal/cypher/syntax"

// noteIndexOrder tells a query's first sort if its rows come from a range of an index, in the order that it wants first.
func noteIndexOrder(operators []Operator) {
	if len(operators) == 0 {
		return
	}
	find, ok := operators[0].(*Find)
	if !ok || find.Method != ByRange && find.Method != ByPrefix {
		return
	}
	// copies are the slots that have the indexed property.
	copies := map[int]bool{}
	isIndexed := func(e syntax.Expr) bool {
		if property, ok := e.(*syntax.Property); ok {
			return property.Key == find.Index.Property && isVariable(property.Subject, find.Node)
		}
		v, ok := e.(*syntax.Variable)
		return ok && copies[v.Slot]
	}
	for _, operator := range operators[1:] {
		switch o := operator.(type) {
		case *Project:
			for _, column := range o.Columns {
				copies[column.Variable.Slot] = isIndexed(column.Expr)
			}
		case *Sort:
			o.Indexed = o.Limit != nil && !o.Keys[0].Descending && isIndexed(o.Keys[0].Expr)
			return
		case *Aggregate, *Create, *Merge, *Set, *Delete, *Foreach:
			return
		}
	}
}
