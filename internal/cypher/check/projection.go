package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/function"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A Projection is a WITH or a RETURN, taken apart. The clause itself keeps its ORDER BY, SKIP, LIMIT and WHERE.
type Projection struct {
	// Columns are all that it gives, in order, with a star spelled out.
	Columns []Column
	// Aggregates is nil unless it aggregates. The rows are then grouped by Keys, and the Results of each group
	// are worked out from the slots of those two. Keys and Results together are the Columns.
	Aggregates    []Aggregate
	Keys, Results []Column
}

// A Column is an expression, and the variable that gets its value.
type Column struct {
	Expr     syntax.Expr
	Variable *syntax.Variable
}

// An Aggregate is a call of an aggregating function, and the slot that gets its result.
type Aggregate struct {
	Call *syntax.Call
	Slot int
}

// A grouping lets an expression that comes after an aggregation or a DISTINCT use what has been worked out before it.
type grouping struct {
	// known has those expressions by their text.
	known map[string]known
	// into, if it is set, takes new aggregates. Their arguments are in the scope rows.
	into *Projection
	rows *scope
	// beside is set in an expression that has an aggregate. Only a plain key may stand there.
	beside bool
}

type known struct {
	symbol
	// uses are the names of its variables.
	uses map[string]bool
	// plain is set for a variable, a property of one, or an aggregate.
	plain bool
}

// usesAnyOf reports whether it uses a name that one scope has given another meaning than it had in an earlier.
func (k known) usesAnyOf(now, earlier *scope) bool {
	for name := range k.uses {
		if renewed, ok := now.names[name]; ok && renewed.slot != earlier.names[name].slot {
			return true
		}
	}
	return false
}

// hiding returns the grouping within a loop over a list, whose variable has a name.
func (g *grouping) hiding(name string) *grouping {
	if g == nil {
		return nil
	}
	inner := &grouping{known: maps.Clone(g.known), beside: g.beside}
	maps.DeleteFunc(inner.known, func(_ string, k known) bool { return k.uses[name] || len(k.uses) == 0 })
	return inner
}

// substitute replaces an expression with the slot that has its value, if there is one or it is a new aggregate.
func (c *checker) substitute(at *syntax.Expr, in setting) (_ typ, replaced bool, err error) {
	e, g := *at, in.grouping
	if v, ok := e.(*syntax.Variable); ok {
		if owner := in.scope.find(v.Name); owner != nil && owner.refusal == nil {
			return typ{}, false, nil
		}
	}
	text := syntax.Format(e)
	if err := c.spend(len(text), e.Pos()); err != nil {
		return typ{}, false, err
	}
	k, ok := g.known[text]
	switch call, _ := e.(*syntax.Call); {
	case ok && g.beside && !k.plain:
		return typ{}, false, ambiguous(e)
	case ok:
	case call != nil && isAggregate(call) && g.into != nil:
		k, err = c.aggregate(call, g)
		g.known[text] = k
	default:
		return typ{}, false, nil
	}
	*at = &syntax.Variable{At: syntax.At(e.Pos()), Name: text, Slot: k.slot}
	return k.typ, true, err
}

func ambiguous(e syntax.Expr) error {
	return refuse(e.Pos(), "AmbiguousAggregationExpression",
		"%.80s stands beside an aggregating function, and is no variable or property that the rows are grouped by: aggregate in a WITH that has it as a column, and combine the two after that", syntax.Format(e))
}

func (c *checker) aggregate(call *syntax.Call, g *grouping) (known, error) {
	f, err := lookUp(call)
	if err != nil {
		return known{}, err
	}
	k := known{symbol: symbol{c.Slots, typ{kind: f.Returns}}, plain: true}
	c.Slots++
	g.into.Aggregates = append(g.into.Aggregates, Aggregate{call, k.slot})
	return k, c.arguments(call, f, setting{scope: g.rows, inAggregate: true})
}

func isAggregate(call *syntax.Call) bool {
	f, err := function.Lookup(call.Name)
	return err == nil && f.Aggregate != nil
}

// An outline is what is noted of an expression before it is checked, which may replace its parts.
type outline struct {
	text       string
	uses       map[string]bool
	aggregates bool
	// constant is set if it reads no row.
	constant bool
	plain    bool
}

func outlineOf(e syntax.Expr) outline {
	o := outline{text: syntax.Format(e), uses: map[string]bool{}, constant: true}
	syntax.Walk(e, func(part syntax.Expr) {
		switch part := part.(type) {
		case *syntax.Variable:
			o.uses[part.Name], o.constant = true, false
		case *syntax.Call:
			o.aggregates = o.aggregates || isAggregate(part)
		case *syntax.Subquery:
			o.constant = false
		}
	})
	o.plain = isPlain(e)
	return o
}

func isPlain(e syntax.Expr) bool {
	if p, ok := e.(*syntax.Property); ok {
		return isPlain(p.Subject)
	}
	_, ok := e.(*syntax.Variable)
	return ok
}

// columnWork is what a column counts for toward maxWork. A star can stand for thousands.
const columnWork = 64

// projection returns the scope after the clause.
func (c *checker) projection(clause *syntax.Projection, before *scope) (*scope, error) {
	columns, err := columnsOf(clause, before)
	if err := cmp.Or(err, c.spend(columnWork*len(columns), clause.Pos())); err != nil {
		return nil, err
	}
	p := &Projection{Columns: columns}
	c.Projections[clause] = p
	after, g := before.outer.inner(), &grouping{known: map[string]known{}, into: p, rows: before}
	if err := c.columns(p, before, after, g); err != nil {
		return nil, err
	}
	// Where rows are not merged, ORDER BY and WHERE still see the variables from before.
	tail := setting{scope: &scope{names: after.names, outer: before}}
	if clause.Distinct || p.Aggregates != nil {
		// Where a column has taken a variable's name, the same text no longer means the same.
		maps.DeleteFunc(g.known, func(_ string, k known) bool { return k.usesAnyOf(after, before) })
		tail = setting{scope: after, grouping: &grouping{known: g.known}}
	}
	for _, key := range clause.Order {
		if tail.grouping != nil {
			tail.grouping.beside = outlineOf(key.Expr).aggregates
		}
		if _, err := c.expr(&key.Expr, tail); err != nil {
			return nil, err
		}
	}
	if tail.grouping != nil {
		tail.grouping.beside = false
	}
	return after, cmp.Or(c.rowCount(&clause.Skip, tail.scope), c.rowCount(&clause.Limit, tail.scope), c.condition(&clause.Where, tail), requireAliases(clause))
}

// columnsOf names the columns.
func columnsOf(clause *syntax.Projection, s *scope) (columns []Column, _ error) {
	for _, item := range clause.Items {
		name := item.Text
		if v, ok := item.Expr.(*syntax.Variable); ok {
			name = v.Name
		}
		if item.Alias != nil {
			name = item.Alias.Name
		}
		columns = append(columns, Column{item.Expr, &syntax.Variable{At: syntax.At(item.Expr.Pos()), Name: name}})
	}
	named := map[string]bool{}
	for _, column := range columns {
		if named[column.Variable.Name] {
			return nil, refuse(column.Expr.Pos(), "ColumnNameConflict", "two columns have the name %s", syntax.QuoteName(column.Variable.Name))
		}
		named[column.Variable.Name] = true
	}
	if !clause.Star {
		return columns, nil
	}
	if len(s.names)+len(columns) == 0 && clause.Return && s.outer == nil {
		return nil, refuse(clause.Pos(), "NoVariablesInScope", "RETURN * has no variable to return")
	}
	var starred []Column
	for _, name := range slices.Sorted(maps.Keys(s.names)) {
		if !named[name] {
			starred = append(starred, Column{&syntax.Variable{At: clause.At, Name: name}, &syntax.Variable{At: clause.At, Name: name}})
		}
	}
	return append(starred, columns...), nil
}

func requireAliases(clause *syntax.Projection) error {
	for _, item := range clause.Items {
		if _, isVariable := item.Expr.(*syntax.Variable); !clause.Return && item.Alias == nil && !isVariable {
			return refuse(item.Expr.Pos(), "NoExpressionAlias", "an expression in WITH needs a name: add AS")
		}
	}
	return nil
}

// columns checks those with no aggregate first, since the others may use them.
func (c *checker) columns(p *Projection, before, after *scope, g *grouping) error {
	outlines := make([]outline, len(p.Columns))
	for i, column := range p.Columns {
		outlines[i] = outlineOf(column.Expr)
	}
	ungrouped := &scope{names: before.names, outer: before.outer, refusal: func(v *syntax.Variable) error { return ambiguous(v) }}
	keys := ungrouped.inner()
	for _, aggregates := range []bool{false, true} {
		in, group := setting{scope: before}, &p.Keys
		if aggregates {
			g.beside = true
			in, group = setting{scope: keys, grouping: g}, &p.Results
		}
		for i, o := range outlines {
			if o.aggregates != aggregates {
				continue
			}
			column := &p.Columns[i]
			t, err := c.expr(&column.Expr, in)
			if err != nil {
				return err
			}
			c.declareColumn(column, t, after)
			if v, ok := column.Expr.(*syntax.Variable); ok && !aggregates {
				keys.names[v.Name] = symbol{column.Variable.Slot, t}
			}
			if !o.constant && !aggregates {
				g.known[o.text] = known{symbol{column.Variable.Slot, t}, o.uses, o.plain}
			}
			*group = append(*group, *column)
		}
	}
	return nil
}

// declareColumn lets a variable that is only passed on keep its slot, so that rows do not widen with each WITH.
func (c *checker) declareColumn(column *Column, t typ, after *scope) {
	if v, ok := column.Expr.(*syntax.Variable); ok && v.Name == column.Variable.Name {
		column.Variable.Slot = v.Slot
		after.names[v.Name] = symbol{v.Slot, t}
		return
	}
	c.declare(after, column.Variable, t)
}

// rowCount checks a SKIP or a LIMIT.
func (c *checker) rowCount(e *syntax.Expr, s *scope) error {
	refusal := func(v *syntax.Variable) error {
		return refuse(v.Pos(), "NonConstantExpression", "SKIP and LIMIT cannot depend on a variable: use a number or a parameter")
	}
	var hidden *scope
	for ; s != nil; s = s.outer {
		hidden = &scope{names: s.names, outer: hidden, refusal: refusal}
	}
	if err := c.expect(e, setting{scope: hidden}, value.IntKind); err != nil {
		return err
	}
	if literal, ok := (*e).(*syntax.Literal); ok {
		_, err := RowCount(literal.Value)
		return fault.Place(err, literal.Pos())
	}
	return nil
}

// RowCount returns the number that a SKIP or a LIMIT has.
func RowCount(v value.Value) (int64, error) {
	n, ok := v.(value.Int)
	switch {
	case !ok:
		return 0, fault.New(fault.Syntax, "InvalidArgumentType", "SKIP and LIMIT take an integer, and this is %s", value.KindOf(v))
	case n < 0:
		return 0, fault.New(fault.Syntax, "NegativeIntegerArgument", "SKIP and LIMIT take no negative number, and this is %d", n)
	}
	return int64(n), nil
}
