// Package check resolves the names of a query, and refuses what cannot be right whatever the graph holds.
package check

import (
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// Info is what the checker has learned of a query, beside the slots that it has set in the tree.
type Info struct {
	// Slots is how many values a row has. Each declaration has a slot of its own, and later ones have higher slots.
	Slots int
	// Used has the slots that are read by an expression, or named again in a pattern.
	Used map[int]bool
	// FirstSlot is the lowest slot that a MATCH, CREATE or MERGE may have declared. Those below are bound before it.
	FirstSlot   map[syntax.Clause]int
	Projections map[*syntax.Projection]*Projection
	// Subqueries are in the order of the text. Imports has the slots that each reads from outside.
	Subqueries []*syntax.Subquery
	Imports    map[*syntax.Subquery][]int
	// Parameters has each use of one.
	Parameters []*syntax.Parameter
	Columns    []string
	Writes     bool
}

type checker struct {
	Info
	// open are the subqueries around what is being checked.
	open []openSubquery
	// work counts what can grow faster than the text, in bytes.
	work int
}

type openSubquery struct {
	*syntax.Subquery
	firstSlot int
}

// Query checks a query, and changes its tree: see Info and Projection.
func Query(q *syntax.Query) (*Info, error) {
	c := &checker{Info: Info{
		Used: map[int]bool{}, FirstSlot: map[syntax.Clause]int{},
		Projections: map[*syntax.Projection]*Projection{}, Imports: map[*syntax.Subquery][]int{},
	}}
	var err error
	c.Columns, err = c.query(q, nil)
	return &c.Info, err
}

// maxWork is far more than any statement needs that a person or a tool has written.
const maxWork = 16 << 20

func (c *checker) spend(bytes int, pos fault.Pos) error {
	c.work += bytes
	if c.work > maxWork {
		return fault.New(fault.TooLarge, "", "the statement's WITH and RETURN clauses are too large to check: pass fewer variables on, or large values as parameters").At(pos)
	}
	return nil
}

func refuse(pos fault.Pos, detail, format string, args ...any) error {
	return fault.New(fault.Syntax, detail, format, args...).At(pos)
}

// query returns the names of the columns. Only a subquery has an outer scope.
func (c *checker) query(q *syntax.Query, outer *scope) (columns []string, _ error) {
	for i, part := range q.Parts {
		if err := checkOrder(part, outer != nil); err != nil {
			return nil, err
		}
		if err := c.clauses(part, outer.inner()); err != nil {
			return nil, err
		}
		var names []string
		for _, column := range c.Returned(part) {
			names = append(names, column.Variable.Name)
		}
		if i == 0 {
			columns = names
		} else if !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(columns))) {
			return nil, refuse(part[len(part)-1].Pos(), "DifferentColumnsInUnion", "each part of a UNION must return the same columns, and here are %q after %q", names, columns)
		}
	}
	return columns, nil
}

// Returned gives the columns of the RETURN that ends a part of a query, if one does.
func (info *Info) Returned(part []syntax.Clause) []Column {
	if last, ok := part[len(part)-1].(*syntax.Projection); ok && last.Return {
		return info.Projections[last].Columns
	}
	return nil
}

// IsWrite reports whether a clause changes the graph.
func IsWrite(clause syntax.Clause) bool {
	switch clause.(type) {
	case *syntax.Match, *syntax.Unwind, *syntax.Projection:
		return false
	}
	return true
}

func checkOrder(part []syntax.Clause, inSubquery bool) error {
	const detail = "InvalidClauseComposition"
	for i, clause := range part {
		projection, _ := clause.(*syntax.Projection)
		returns, last := projection != nil && projection.Return, i == len(part)-1
		switch {
		case returns && !last:
			return refuse(part[i+1].Pos(), detail, "nothing may follow RETURN: use WITH to go on")
		case inSubquery && IsWrite(clause):
			return refuse(clause.Pos(), detail, "a subquery in an expression cannot change the graph")
		case last && !inSubquery && !returns && !IsWrite(clause):
			return refuse(clause.Pos(), detail, "a query must end with RETURN, or with a clause that changes the graph")
		}
	}
	return nil
}

// A typ is what is known of an expression's value before it runs.
type typ struct {
	kind value.Kind
	// item is for a list. It is zero where nothing is known.
	item value.Kind
}

var anyType = typ{kind: value.AnyKind}

// mayBe is true of null too, which every operation takes.
func (t typ) mayBe(kind value.Kind) bool { return t.kind&kind != 0 || t.kind == value.NullKind }

func (t typ) itemType() typ {
	if t.item == 0 {
		return anyType
	}
	return typ{kind: t.item}
}

// A symbol is what a name stands for.
type symbol struct {
	slot int
	typ
}

// A scope has the names that are visible at some point.
type scope struct {
	names map[string]symbol
	outer *scope
	// refusal, if it is set, says why the names here cannot be used where they have been found.
	refusal func(*syntax.Variable) error
}

func (s *scope) inner() *scope { return &scope{names: map[string]symbol{}, outer: s} }

// find returns the scope that has a name, or nil.
func (s *scope) find(name string) *scope {
	for ; s != nil; s = s.outer {
		if _, ok := s.names[name]; ok {
			return s
		}
	}
	return nil
}

// declare gives a variable a new slot.
func (c *checker) declare(s *scope, v *syntax.Variable, t typ) {
	v.Slot = c.Slots
	c.Slots++
	if v.Name != "" {
		s.names[v.Name] = symbol{v.Slot, t}
	}
}

// declareNew is declare where the name must not hide another.
func (c *checker) declareNew(s *scope, v *syntax.Variable, t typ) error {
	if s.find(v.Name) != nil {
		return alreadyBound(v)
	}
	c.declare(s, v, t)
	return nil
}

func alreadyBound(v *syntax.Variable) error {
	return refuse(v.Pos(), "VariableAlreadyBound", "the variable %s is declared already", syntax.QuoteName(v.Name))
}

func undefined(v *syntax.Variable) error {
	return refuse(v.Pos(), "UndefinedVariable", "the variable %s is not defined", syntax.QuoteName(v.Name))
}

// resolve gives a variable the slot of its declaration.
func (c *checker) resolve(s *scope, v *syntax.Variable) (typ, error) {
	owner := s.find(v.Name)
	switch {
	case owner == nil:
		return typ{}, undefined(v)
	case owner.refusal != nil:
		return typ{}, owner.refusal(v)
	}
	found := owner.names[v.Name]
	v.Slot = found.slot
	c.Used[v.Slot] = true
	for _, sub := range c.open {
		if v.Slot < sub.firstSlot {
			c.Imports[sub.Subquery] = append(c.Imports[sub.Subquery], v.Slot)
		}
	}
	return found.typ, nil
}
