package plan

import (
	"slices"

	"github.com/picketdb/picket/internal/cypher/syntax"
)

func (m *matcher) variableLength(a *arrow, s Step) Operator {
	walk := m.walk(a, s)
	needs := func(slot int) bool {
		return slices.ContainsFunc(m.conditions, func(c *condition) bool { return slices.Contains(c.needs, slot) })
	}
	listed := m.info.Used[a.Variable.Slot] || a.pattern.Path != nil || needs(a.Variable.Slot) || slices.ContainsFunc(m.arrows, a.mayShare)
	if m.asSet && !listed && a.Length.Min <= 1 {
		return &Reach{walk}
	}
	m.bind(s.To)
	return &Trails{walk, listed, m.take(func(c *condition) bool { return m.areBound(c.needs...) })}
}

// walk takes the conditions that can be tested on the way, so that no walk goes on from where one has failed.
func (m *matcher) walk(a *arrow, s Step) Walk {
	w := Walk{Step: s, Length: a.length()}
	m.take(func(c *condition) bool {
		q, ok := c.expr.(*syntax.Quantifier)
		if !ok || q.Op != syntax.All && q.Op != syntax.None || !m.areBound(m.needs(q.Where)...) {
			return false
		}
		each := Each{q.Variable, q.Where}
		if q.Op == syntax.None {
			each.Where = &syntax.Unary{At: q.At, Op: syntax.Not, Operand: q.Where}
		}
		switch {
		case a.Length != nil && isVariable(q.List, a.Variable), a.isWhole(q.List, "relationships"):
			w.Relationships = append(w.Relationships, each)
		case a.isWhole(q.List, "nodes"):
			w.Nodes = append(w.Nodes, each)
		default:
			return false
		}
		return true
	})
	return w
}

// isWhole reports whether e calls a function on a path that has no other arrow.
func (a *arrow) isWhole(e syntax.Expr, name string) bool {
	return a.pattern.Path != nil && len(a.pattern.Relationships) == 1 && isCallOn(e, name, a.pattern.Path)
}

func isVariable(e syntax.Expr, v *syntax.Variable) bool {
	other, ok := e.(*syntax.Variable)
	return ok && other.Slot == v.Slot
}

func isCallOn(e syntax.Expr, name string, v *syntax.Variable) bool {
	call, ok := e.(*syntax.Call)
	return ok && call.Name == name && len(call.Args) == 1 && isVariable(call.Args[0], v)
}

func (m *matcher) shortest(a *arrow) {
	s := &Shortest{Walk: m.walk(a, m.step(a)), All: a.pattern.Shortest == syntax.AllShortest, Single: a.Length == nil, Path: a.pattern.Path}
	m.bind(a.Variable)
	if s.Path != nil {
		m.bind(s.Path)
	}
	// What can be tested only now is about this path. The search must know it, since a longer path may pass where the shortest fails.
	s.Where = m.take(func(c *condition) bool { return m.areBound(c.needs...) })
	m.emit(s)
}
