package plan

import (
	"cmp"
	"slices"

	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A matcher plans the patterns of one MATCH or MERGE.
type matcher struct {
	*planner
	asSet bool
	// unbound has the slots of the patterns that no operator has bound yet.
	unbound map[int]bool
	// nodes, arrows, paths and conditions are what is left to do. followed are the arrows that are done.
	nodes            []*syntax.Variable
	arrows, followed []*arrow
	paths            []*syntax.Pattern
	conditions       []*condition
	operators        []Operator
}

// An arrow is a relationship of a pattern, with its two ends.
type arrow struct {
	*syntax.RelationshipPattern
	left, right *syntax.Variable
	pattern     *syntax.Pattern
}

// A condition must be true of each match.
type condition struct {
	expr  syntax.Expr
	needs []int
	// last is set for one that draws a random number. It is tested once for each whole match.
	last bool
}

func (p *planner) match(patterns []*syntax.Pattern, where syntax.Expr, firstSlot int, asSet bool) ([]Operator, error) {
	m := &matcher{planner: p, asSet: asSet, unbound: map[int]bool{}}
	for _, pattern := range patterns {
		m.addPattern(pattern, firstSlot)
	}
	m.addCondition(where)
	for m.testReady(); len(m.nodes)+len(m.arrows) > 0; m.testReady() {
		if err := cmp.Or(m.advance(), m.tick()); err != nil {
			return nil, err
		}
	}
	for _, c := range m.conditions {
		m.emit(&Filter{c.expr})
	}
	return m.operators, nil
}

func (m *matcher) emit(operator Operator) { m.operators = append(m.operators, operator) }

func (m *matcher) addPattern(p *syntax.Pattern, firstSlot int) {
	for _, n := range p.Nodes {
		v := n.Variable
		if v.Slot < firstSlot {
			m.emit(&Require{v, value.NodeKind})
		} else if !m.unbound[v.Slot] {
			m.unbound[v.Slot], m.nodes = true, append(m.nodes, v)
		}
		if len(n.Labels) > 0 {
			m.addCondition(&syntax.HasLabels{At: n.At, Subject: v, Labels: n.Labels})
		}
		m.addCondition(hasProperties(v, n.Properties))
		m.addCondition(n.Where)
	}
	for i, r := range p.Relationships {
		m.arrows = append(m.arrows, &arrow{r, p.Nodes[i].Variable, p.Nodes[i+1].Variable, p})
		kind := value.RelationshipKind
		if r.Length == nil {
			m.addCondition(hasProperties(r.Variable, r.Properties))
		} else {
			kind = value.ListKind
			m.addCondition(m.allHaveProperties(r))
		}
		m.addCondition(r.Where)
		if r.Variable.Slot < firstSlot {
			m.emit(&Require{r.Variable, kind})
		} else {
			m.unbound[r.Variable.Slot] = true
		}
	}
	if p.Path != nil {
		m.unbound[p.Path.Slot] = true
		if p.Shortest == syntax.EveryPath {
			m.paths = append(m.paths, p)
		}
	}
}

// hasProperties returns the condition that a pattern's map stands for, or nil.
func hasProperties(v *syntax.Variable, properties syntax.Expr) syntax.Expr {
	literal, _ := properties.(*syntax.MapLiteral)
	if literal == nil {
		return nil
	}
	var equalities []syntax.Expr
	for i, key := range literal.Keys {
		property := &syntax.Property{At: literal.At, Subject: v, Key: key}
		equalities = append(equalities, &syntax.Comparison{At: literal.At, Ops: []syntax.Op{syntax.Equal}, Operands: []syntax.Expr{property, literal.Values[i]}})
	}
	return conjunction(equalities)
}

func (m *matcher) allHaveProperties(r *syntax.RelationshipPattern) syntax.Expr {
	if r.Properties == nil {
		return nil
	}
	each := &syntax.Variable{At: r.At, Name: "each", Slot: m.newSlot()}
	where := hasProperties(each, r.Properties)
	if where == nil {
		return nil
	}
	return &syntax.Quantifier{At: r.At, Op: syntax.All, Variable: each, List: r.Variable, Where: where}
}

// conjunction returns nil for no conditions.
func conjunction(conditions []syntax.Expr) syntax.Expr {
	switch len(conditions) {
	case 0:
		return nil
	case 1:
		return conditions[0]
	}
	return &syntax.Logical{At: syntax.At(conditions[0].Pos()), Op: syntax.And, Operands: conditions}
}

// addCondition adds each part of an AND, which may be nil.
func (m *matcher) addCondition(e syntax.Expr) {
	if and, ok := e.(*syntax.Logical); ok && and.Op == syntax.And {
		for _, operand := range and.Operands {
			m.addCondition(operand)
		}
	} else if e != nil {
		m.conditions = append(m.conditions, &condition{e, m.needs(e), isRandom(e)})
	}
}

// needs returns the slots that an expression reads.
func (m *matcher) needs(e syntax.Expr) (slots []int) {
	syntax.Walk(e, func(part syntax.Expr) {
		switch part := part.(type) {
		case *syntax.Variable:
			slots = append(slots, part.Slot)
		case *syntax.Subquery:
			slots = append(slots, m.info.Imports[part]...)
		}
	})
	slices.Sort(slots)
	return slices.Compact(slots)
}

func (m *matcher) areBound(slots ...int) bool {
	return !slices.ContainsFunc(slots, func(slot int) bool { return m.unbound[slot] })
}

func (m *matcher) bind(v *syntax.Variable) {
	delete(m.unbound, v.Slot)
	m.nodes = slices.DeleteFunc(m.nodes, func(n *syntax.Variable) bool { return n.Slot == v.Slot })
}

// testReady binds the paths and tests the conditions whose variables are all bound.
func (m *matcher) testReady() {
	m.paths = slices.DeleteFunc(m.paths, func(p *syntax.Pattern) bool {
		ready := m.areBound(p.Nodes[0].Variable.Slot) && !slices.ContainsFunc(m.arrows, func(a *arrow) bool { return a.pattern == p })
		if ready {
			m.emit(&BindPath{p})
			m.bind(p.Path)
		}
		return ready
	})
	if ready := m.take(func(c *condition) bool { return m.areBound(c.needs...) }); ready != nil {
		m.emit(&Filter{ready})
	}
}

// take removes the conditions that are chosen, and returns them as one, or nil.
func (m *matcher) take(choose func(*condition) bool) syntax.Expr {
	var taken []syntax.Expr
	m.conditions = slices.DeleteFunc(m.conditions, func(c *condition) bool {
		chosen := !c.last && choose(c)
		if chosen {
			taken = append(taken, c.expr)
		}
		return chosen
	})
	return conjunction(taken)
}

// advance follows an arrow from what is bound, or else finds a node to start from.
func (m *matcher) advance() error {
	a := m.nextArrow()
	switch {
	case a == nil && len(m.nodes) == 0:
		// Shortest paths come last, since the conditions on them may need any other variable.
		m.shortest(m.arrows[0])
		return nil
	case a == nil:
		return m.findBest()
	case m.unbound[a.Variable.Slot]:
		// Between two known nodes there is less to read, however many relationships either has, and a walk knows where to end.
		for _, end := range []*syntax.Variable{a.left, a.right} {
			if !m.unbound[end.Slot] {
				continue
			}
			find, err := m.bestFind(end)
			if err != nil {
				return err
			}
			if find.Method <= ByName && isOneValue(find.Value) {
				m.start(find)
				return nil
			}
		}
	}
	m.follow(a)
	return nil
}

func isOneValue(e syntax.Expr) bool {
	list, ok := e.(*syntax.ListLiteral)
	return ok && len(list.Items) == 1
}

// nextArrow prefers one with both ends bound, and then one of a single relationship. It returns nil if none has a bound end.
func (m *matcher) nextArrow() (best *arrow) {
	bestScore := 0
	for _, a := range m.arrows {
		left, right := m.areBound(a.left.Slot), m.areBound(a.right.Slot)
		if a.pattern.Shortest != syntax.EveryPath || !left && !right {
			continue
		}
		score := 1
		if left && right {
			score += 2
		}
		if a.Length == nil {
			score++
		}
		if score > bestScore {
			best, bestScore = a, score
		}
	}
	return best
}

// step takes an arrow off the list, and says how it is followed from an end that is bound.
func (m *matcher) step(a *arrow) Step {
	m.arrows = slices.DeleteFunc(m.arrows, func(other *arrow) bool { return other == a })
	sides := [...][]store.Side{syntax.Either: {store.Outward, store.Inward}, syntax.Outgoing: {store.Outward}, syntax.Incoming: {store.Inward}}
	s := Step{From: a.left, Relationship: a.Variable, To: a.right, Way: store.Way{Sides: sides[a.Direction], Types: a.Types}}
	if m.unbound[a.left.Slot] {
		s.From, s.To, s.Way, s.Backward = a.right, a.left, s.Way.Reverse(), true
	}
	s.Into = m.areBound(s.To.Slot)
	return s
}

// mayShare reports whether one relationship could match both arrows.
func (a *arrow) mayShare(b *arrow) bool {
	return len(a.Types) == 0 || len(b.Types) == 0 || slices.ContainsFunc(a.Types, func(t string) bool { return slices.Contains(b.Types, t) })
}

func (m *matcher) follow(a *arrow) {
	s := m.step(a)
	for _, earlier := range m.followed {
		if a.mayShare(earlier) {
			s.Unlike = append(s.Unlike, earlier.Variable)
		}
	}
	switch {
	case m.areBound(a.Variable.Slot):
		m.emit(&Retrace{s, a.length()})
	case a.Length == nil:
		m.emit(&Expand{s})
	default:
		m.emit(m.variableLength(a, s))
	}
	m.followed = append(m.followed, a)
	m.bind(s.Relationship)
	m.bind(s.To)
}

func (a *arrow) length() syntax.Length {
	if a.Length == nil {
		return syntax.Length{Min: 1, Max: 1}
	}
	return *a.Length
}
