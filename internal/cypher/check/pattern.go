package check

import (
	"cmp"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// maxMatched bounds the nodes in the patterns of one MATCH or MERGE, since the planner weighs each at every step.
const maxMatched = 500

var (
	nodeType          = typ{kind: value.NodeKind}
	relationshipType  = typ{kind: value.RelationshipKind}
	relationshipsType = typ{kind: value.ListKind, item: value.RelationshipKind}
	pathType          = typ{kind: value.PathKind}
)

// match declares all the variables first, so that a condition anywhere in it may use any of them.
func (c *checker) match(m *syntax.Match, s *scope) error {
	if err := checkSize(m.Patterns...); err != nil {
		return err
	}
	relationships := map[int]bool{}
	for _, p := range m.Patterns {
		if err := cmp.Or(checkShortest(p), c.declareMatched(p, s, relationships)); err != nil {
			return err
		}
	}
	in := setting{scope: s}
	for _, p := range m.Patterns {
		for _, n := range p.Nodes {
			if err := cmp.Or(c.properties(&n.Properties, in, false), c.condition(&n.Where, in)); err != nil {
				return err
			}
		}
		for _, r := range p.Relationships {
			if r.Length != nil && r.Where != nil {
				return refuse(r.Where.Pos(), "", "an arrow with a star takes no WHERE: write all(r IN ... WHERE ...) after the pattern")
			}
			if err := cmp.Or(c.properties(&r.Properties, in, false), c.condition(&r.Where, in)); err != nil {
				return err
			}
		}
	}
	return c.condition(&m.Where, in)
}

func checkSize(patterns ...*syntax.Pattern) error {
	nodes := 0
	for _, p := range patterns {
		if nodes += len(p.Nodes); nodes > maxMatched {
			return fault.New(fault.TooLarge, "", "one MATCH or MERGE has at most %d nodes in its patterns", maxMatched).At(p.Pos())
		}
	}
	return nil
}

func checkShortest(p *syntax.Pattern) error {
	switch {
	case p.Shortest == syntax.EveryPath:
		return nil
	case len(p.Relationships) != 1:
		return refuse(p.Pos(), "", "a shortest path needs a pattern with one arrow")
	case p.Relationships[0].Length != nil && p.Relationships[0].Length.Min > 1:
		return refuse(p.Relationships[0].Pos(), "", "the least length of a shortest path is 0 or 1: ask for more with WHERE length(p) >= n")
	}
	return nil
}

// declareMatched adds the slots of a pattern's relationships to those that its MATCH has had.
func (c *checker) declareMatched(p *syntax.Pattern, s *scope, relationships map[int]bool) error {
	for i, n := range p.Nodes {
		if err := c.bind(s, n.Variable, nodeType); err != nil {
			return err
		}
		if i == len(p.Relationships) {
			break
		}
		r, t := p.Relationships[i], relationshipType
		if r.Length != nil {
			t = relationshipsType
		}
		if p.Shortest != syntax.EveryPath && s.find(r.Variable.Name) != nil {
			return alreadyBound(r.Variable)
		}
		if err := c.bind(s, r.Variable, t); err != nil {
			return err
		}
		if relationships[r.Variable.Slot] {
			return refuse(r.Variable.Pos(), "RelationshipUniquenessViolation", "the relationship %s cannot stand twice in one MATCH", syntax.QuoteName(r.Variable.Name))
		}
		relationships[r.Variable.Slot] = true
	}
	return c.declarePath(p, s)
}

func (c *checker) declarePath(p *syntax.Pattern, s *scope) error {
	if p.Path == nil {
		return nil
	}
	return c.declareNew(s, p.Path, pathType)
}

// bind declares a pattern's variable, or refers to one that is there.
func (c *checker) bind(s *scope, v *syntax.Variable, t typ) error {
	if s.find(v.Name) == nil {
		c.declare(s, v, t)
		return nil
	}
	old, err := c.resolve(s, v)
	if err == nil && !old.mayBe(t.kind) {
		return refuse(v.Pos(), "VariableTypeConflict", "the variable %s is %s, and here must be %s", syntax.QuoteName(v.Name), old.kind, t.kind)
	}
	return err
}

func (c *checker) properties(e *syntax.Expr, in setting, wholeParameter bool) error {
	if p, ok := (*e).(*syntax.Parameter); ok && !wholeParameter {
		return refuse(p.Pos(), "InvalidParameterUse", "a parameter cannot stand for all the properties to match: write {key: $%s.key}", syntax.QuoteName(p.Name))
	}
	return c.expect(e, in, value.MapKind)
}

// patternToCreate goes in the order of the making: the nodes, and then the relationships.
func (c *checker) patternToCreate(p *syntax.Pattern, s *scope, merge bool) error {
	if p.Shortest != syntax.EveryPath {
		return refuse(p.Pos(), "", "a shortest path can be matched, but not made")
	}
	if merge {
		if err := checkSize(p); err != nil {
			return err
		}
	}
	in := setting{scope: s}
	for _, n := range p.Nodes {
		adds := len(p.Nodes) == 1 || len(n.Labels) > 0 || n.Properties != nil
		if adds && s.find(n.Variable.Name) != nil {
			return alreadyBound(n.Variable)
		}
		if err := cmp.Or(noCondition(n.Where), c.properties(&n.Properties, in, !merge), c.bind(s, n.Variable, nodeType)); err != nil {
			return err
		}
	}
	for _, r := range p.Relationships {
		err := cmp.Or(noCondition(r.Where), c.properties(&r.Properties, in, !merge), c.declareNew(s, r.Variable, relationshipType), checkNewArrow(r, merge))
		if err != nil {
			return err
		}
	}
	return c.declarePath(p, s)
}

func noCondition(where syntax.Expr) error {
	if where != nil {
		return refuse(where.Pos(), "", "a pattern in CREATE or MERGE takes no WHERE")
	}
	return nil
}

func checkNewArrow(r *syntax.RelationshipPattern, merge bool) error {
	switch {
	case r.Length != nil:
		return refuse(r.Pos(), "CreatingVarLength", "a new relationship cannot have a variable length")
	case len(r.Types) != 1:
		return refuse(r.Pos(), "NoSingleRelationshipType", "a new relationship needs exactly one type, as in -[:KNOWS]->")
	case r.Direction == syntax.Either && !merge:
		return refuse(r.Pos(), "RequiresDirectedRelationship", "a new relationship needs one direction")
	}
	return nil
}

// subquery checks an expression that reads the graph.
func (c *checker) subquery(sub *syntax.Subquery, in setting) (typ, error) {
	if sub.Form == syntax.PatternPredicate {
		if err := requireBound(sub, in.scope); err != nil {
			return typ{}, err
		}
	}
	c.Subqueries = append(c.Subqueries, sub)
	c.open = append(c.open, openSubquery{sub, c.Slots})
	columns, err := c.query(sub.Query, in.scope)
	c.open = c.open[:len(c.open)-1]
	if err != nil {
		return typ{}, err
	}
	switch sub.Form {
	case syntax.Exists, syntax.PatternPredicate:
		return typ{kind: value.BoolKind}, nil
	case syntax.Count:
		return typ{kind: value.IntKind}, nil
	case syntax.ShortestPaths:
		return typ{kind: value.PathKind | value.ListKind}, nil
	case syntax.PatternComprehension:
		if result := sub.Query.Parts[0][1].(*syntax.Projection); c.Projections[result].Aggregates != nil {
			return typ{}, refuse(sub.Pos(), "InvalidAggregation", "an aggregating function cannot stand in a pattern comprehension")
		}
	case syntax.Collect:
		if len(columns) != 1 {
			return typ{}, refuse(sub.Pos(), "", "the query in COLLECT must return one column")
		}
	}
	return typ{kind: value.ListKind}, nil
}

// requireBound refuses a new name in a pattern that is a condition, since nothing could use it.
func requireBound(sub *syntax.Subquery, s *scope) error {
	p := sub.Query.Parts[0][0].(*syntax.Match).Patterns[0]
	var variables []*syntax.Variable
	for _, n := range p.Nodes {
		variables = append(variables, n.Variable)
	}
	for _, r := range p.Relationships {
		variables = append(variables, r.Variable)
	}
	for _, v := range variables {
		if v.Name != "" && s.find(v.Name) == nil {
			return refuse(v.Pos(), "UndefinedVariable", "the variable %s is not defined, and a pattern declares one only within EXISTS { ... }", syntax.QuoteName(v.Name))
		}
	}
	return nil
}
