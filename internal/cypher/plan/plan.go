// Package plan chooses how to run a query that has been checked: where each pattern starts, which way it is followed,
// and when each condition is tested. It goes by rules, and keeps no statistics.
package plan

import (
	"fmt"
	"slices"

	"github.com/picketdb/picket/internal/cypher/check"
	"github.com/picketdb/picket/internal/cypher/function"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
)

// A Plan says how to run a query.
type Plan struct {
	*Query
	Subqueries map[*syntax.Subquery]*Query
	// Slots is how many values a row has.
	Slots int
}

// A Query is one Part, or the union of several.
type Query struct {
	Parts    []Part
	Distinct bool
}

// A Part is operators that start from one row, and the slots of its columns.
type Part struct {
	Operators []Operator
	Columns   []int
}

// A Catalog gives the graph's indexes. It is asked only if one could be of use.
type Catalog func() ([]store.Index, error)

type planner struct {
	info    *check.Info
	catalog Catalog
	tick    func() error
	slots   int
}

// New plans a query that has been checked. It does not change the query. It calls tick as it works, and stops if that fails.
func New(q *syntax.Query, info *check.Info, catalog Catalog, tick func() error) (*Plan, error) {
	p := &planner{info: info, catalog: catalog, tick: tick, slots: info.Slots}
	root, err := p.query(q, false)
	plan := &Plan{Query: root, Subqueries: map[*syntax.Subquery]*Query{}}
	for i := 0; i < len(info.Subqueries) && err == nil; i++ {
		sub := info.Subqueries[i]
		plan.Subqueries[sub], err = p.query(sub.Query, sub.Form == syntax.Exists || sub.Form == syntax.PatternPredicate)
	}
	plan.Slots = p.slots
	return plan, err
}

func (p *planner) newSlot() int {
	p.slots++
	return p.slots - 1
}

// query plans a query. With asSet, its user does not mind how often a row comes.
func (p *planner) query(q *syntax.Query, asSet bool) (*Query, error) {
	planned := &Query{Distinct: len(q.Parts) > 1 && !q.All}
	first := p.info.Returned(q.Parts[0])
	for _, clauses := range q.Parts {
		operators, err := p.clauses(clauses, asSet || planned.Distinct)
		if err != nil {
			return nil, err
		}
		noteIndexOrder(operators)
		slots := map[string]int{}
		for _, column := range p.info.Returned(clauses) {
			slots[column.Variable.Name] = column.Variable.Slot
		}
		part := Part{Operators: operators}
		for _, column := range first {
			part.Columns = append(part.Columns, slots[column.Variable.Name])
		}
		planned.Parts = append(planned.Parts, part)
	}
	return planned, nil
}

func (p *planner) clauses(clauses []syntax.Clause, asSet bool) (operators []Operator, _ error) {
	takenAsSet := make([]bool, len(clauses))
	for i, clause := range slices.Backward(clauses) {
		takenAsSet[i] = asSet
		asSet = p.takesAsSet(clause, asSet)
	}
	for i, clause := range clauses {
		more, err := p.clause(clause, takenAsSet[i])
		if err != nil {
			return nil, err
		}
		operators = append(operators, more...)
	}
	return operators, nil
}

// takesAsSet reports whether it is all the same to a query how often each row comes to a clause,
// given whether that is so for the rows that the clause gives.
func (p *planner) takesAsSet(clause syntax.Clause, givesSet bool) bool {
	projection, ok := clause.(*syntax.Projection)
	if !ok {
		return givesSet && !check.IsWrite(clause)
	}
	info := p.info.Projections[projection]
	if slices.ContainsFunc(info.Columns, func(c check.Column) bool { return isRandom(c.Expr) }) {
		return false
	}
	if info.Aggregates != nil {
		return !slices.ContainsFunc(info.Aggregates, func(a check.Aggregate) bool {
			return !a.Call.Distinct && a.Call.Name != "min" && a.Call.Name != "max"
		})
	}
	return projection.Distinct || givesSet && projection.Skip == nil && projection.Limit == nil
}

func (p *planner) clause(clause syntax.Clause, asSet bool) ([]Operator, error) {
	firstSlot := p.info.FirstSlot[clause]
	switch clause := clause.(type) {
	case *syntax.Match:
		operators, err := p.match(clause.Patterns, clause.Where, firstSlot, asSet)
		if clause.Optional {
			operators = []Operator{&Optional{operators, p.newSlot()}}
		}
		return operators, err
	case *syntax.Unwind:
		return []Operator{&Unwind{clause}}, nil
	case *syntax.Projection:
		return p.projection(clause), nil
	case *syntax.Create:
		return []Operator{&Create{clause.Patterns, firstSlot}}, nil
	case *syntax.Merge:
		patterns := []*syntax.Pattern{clause.Pattern}
		match, err := p.match(patterns, nil, firstSlot, false)
		return []Operator{&Merge{match, Create{patterns, firstSlot}, clause.OnCreate, clause.OnMatch}}, err
	case *syntax.Set:
		return []Operator{&Set{clause}}, nil
	case *syntax.Delete:
		return []Operator{&Delete{clause}}, nil
	case *syntax.Foreach:
		body, err := p.clauses(clause.Clauses, false)
		return []Operator{&Foreach{Unwind{&syntax.Unwind{At: clause.At, List: clause.List, Variable: clause.Variable}}, body}}, err
	}
	return nil, fmt.Errorf("a clause of the type %T is not known to the planner", clause)
}

func (p *planner) projection(clause *syntax.Projection) (operators []Operator) {
	info := p.info.Projections[clause]
	if info.Aggregates == nil {
		operators = append(operators, &Project{info.Columns})
	} else {
		operators = append(operators, &Aggregate{info.Keys, info.Aggregates}, &Project{info.Results})
	}
	if clause.Distinct {
		operators = append(operators, &Distinct{info.Columns})
	}
	page := Page{clause.Skip, clause.Limit}
	if clause.Order != nil {
		sort := &Sort{Keys: clause.Order, Narrow: clause.Where == nil, Columns: info.Columns}
		if !isRandom(page.Skip) && !isRandom(page.Limit) {
			sort.Page = page
		}
		operators = append(operators, sort)
	}
	if page != (Page{}) {
		operators = append(operators, &page)
	}
	if clause.Where != nil {
		operators = append(operators, &Filter{clause.Where})
	}
	return operators
}

// isRandom reports whether an expression, which may be nil, can have two values for one row.
func isRandom(e syntax.Expr) (random bool) {
	if e == nil {
		return false
	}
	syntax.Walk(e, func(part syntax.Expr) {
		if call, ok := part.(*syntax.Call); ok {
			f, err := function.Lookup(call.Name)
			random = random || err == nil && f.Random
		}
	})
	return random
}
