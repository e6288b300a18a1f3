package plan

import (
	"cmp"
	"slices"

	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
)

func (m *matcher) start(find *Find) {
	m.emit(find)
	m.bind(find.Node)
}

// findBest starts from the node that has the best method, and among equals from the first that has a condition.
func (m *matcher) findBest() error {
	if find := m.findRelationship(); find != nil {
		m.emit(find)
		m.bind(find.Relationship)
		return nil
	}
	var best *Find
	for _, n := range m.nodes {
		find, err := m.bestFind(n)
		if err := cmp.Or(err, m.tick()); err != nil {
			return err
		}
		if best == nil || find.Method < best.Method || find.Method == best.Method && m.conditionsOn(n) > m.conditionsOn(best.Node) {
			best = find
		}
	}
	m.start(best)
	return nil
}

// findRelationship returns nil unless some relationship is asked for by its element ID.
func (m *matcher) findRelationship() *FindRelationship {
	for _, a := range m.arrows {
		if a.Length != nil || a.pattern.Shortest != syntax.EveryPath || m.areBound(a.Variable.Slot) {
			continue
		}
		_, tests := m.testsOf(a.Variable)
		for _, t := range tests {
			if t.op == syntax.In && isCallOn(t.subject, "elementid", a.Variable) {
				return &FindRelationship{a.Variable, t.value}
			}
		}
	}
	return nil
}

func (m *matcher) conditionsOn(n *syntax.Variable) (count int) {
	for _, c := range m.conditions {
		if slices.Equal(c.needs, []int{n.Slot}) {
			count++
		}
	}
	return count
}

func (m *matcher) bestFind(n *syntax.Variable) (*Find, error) {
	for _, a := range m.arrows {
		if a.Length == nil && m.areBound(a.Variable.Slot) && (a.left.Slot == n.Slot || a.right.Slot == n.Slot) {
			return &Find{Node: n, Method: AtRelationship, Value: a.Variable}, nil
		}
	}
	labels, tests := m.testsOf(n)
	best := &Find{Node: n, Method: AllNodes}
	if len(labels) > 0 {
		best.Method, best.Label = ByLabel, labels[0]
	}
	for _, t := range tests {
		finds, err := m.findsFor(n, labels, t)
		if err != nil {
			return nil, err
		}
		for _, find := range finds {
			switch {
			case find.Method < best.Method:
				find.Node, find.Label = n, best.Label
				best = &find
			case find.Method == ByRange && best.Method == ByRange && find.Index == best.Index:
				best.Low, best.High = cmp.Or(best.Low, find.Low), cmp.Or(best.High, find.High)
			}
		}
	}
	return best, nil
}

// A test compares something of a node with a value that is known before the node is.
type test struct {
	subject syntax.Expr
	op      syntax.Op
	value   syntax.Expr
}

var mirrored = map[syntax.Op]syntax.Op{
	syntax.Equal: syntax.Equal, syntax.Less: syntax.Greater, syntax.LessOrEqual: syntax.GreaterOrEqual,
	syntax.Greater: syntax.Less, syntax.GreaterOrEqual: syntax.LessOrEqual,
}

// testsOf returns the labels that a variable must have, and the tests that might lead to it. It makes IN of each equality.
func (m *matcher) testsOf(n *syntax.Variable) (labels []string, tests []test) {
	for _, c := range m.conditions {
		if c.last || !slices.Contains(c.needs, n.Slot) {
			continue
		}
		if has, ok := c.expr.(*syntax.HasLabels); ok && isVariable(has.Subject, n) {
			labels = append(labels, has.Labels...)
		}
		for _, t := range testsIn(c.expr) {
			if t.op == syntax.Equal {
				t.op, t.value = syntax.In, &syntax.ListLiteral{At: syntax.At(t.value.Pos()), Items: []syntax.Expr{t.value}}
			}
			if m.areBound(m.needs(t.value)...) {
				tests = append(tests, t)
			}
		}
	}
	return labels, tests
}

// testsIn returns what must hold if a condition does, with each side as the subject.
func testsIn(e syntax.Expr) (tests []test) {
	switch e := e.(type) {
	case *syntax.Binary:
		return []test{{e.Left, e.Op, e.Right}}
	case *syntax.Logical:
		return alternatives(e)
	case *syntax.Comparison:
		for i, op := range e.Ops {
			tests = append(tests, test{e.Operands[i], op, e.Operands[i+1]}, test{e.Operands[i+1], mirrored[op], e.Operands[i]})
		}
	}
	return tests
}

// alternatives returns the IN that an OR of equalities on one property stands for, if it is that.
func alternatives(or *syntax.Logical) []test {
	var subject *syntax.Property
	list := &syntax.ListLiteral{At: or.At}
	for _, operand := range or.Operands {
		equality, ok := operand.(*syntax.Comparison)
		if !ok || or.Op != syntax.Or || !slices.Equal(equality.Ops, []syntax.Op{syntax.Equal}) {
			return nil
		}
		property, ok := equality.Operands[0].(*syntax.Property)
		if !ok {
			return nil
		}
		subject = cmp.Or(subject, property)
		owner, ok := subject.Subject.(*syntax.Variable)
		if !ok || property.Key != subject.Key || !isVariable(property.Subject, owner) {
			return nil
		}
		list.Items = append(list.Items, equality.Operands[1])
	}
	return []test{{subject, syntax.In, list}}
}

// findsFor returns the methods that a test allows.
func (m *matcher) findsFor(n *syntax.Variable, labels []string, t test) (finds []Find, _ error) {
	switch {
	case t.op == syntax.In && isCallOn(t.subject, "elementid", n):
		return []Find{{Method: ByElementID, Value: t.value}}, nil
	case t.op == syntax.In && isCallOn(t.subject, "id", n):
		return []Find{{Method: ByNumber, Value: t.value}}, nil
	}
	property, ok := t.subject.(*syntax.Property)
	if !ok || !isVariable(property.Subject, n) {
		return nil, nil
	}
	if t.op == syntax.In && property.Key == store.NameProperty {
		finds = append(finds, Find{Method: ByName, Value: t.value})
	}
	if len(labels) == 0 {
		return finds, nil
	}
	indexes, err := m.catalog()
	for _, index := range indexes {
		if index.State != store.Online || index.Property != property.Key || !slices.Contains(labels, index.Label) {
			continue
		}
		if find, ok := seek(index, t); ok {
			finds = append(finds, find)
		}
	}
	return finds, err
}

func seek(index store.Index, t test) (_ Find, ok bool) {
	switch t.op {
	case syntax.In:
		if index.Unique {
			return Find{Method: ByUniqueIndex, Index: index, Value: t.value}, true
		}
		return Find{Method: ByIndex, Index: index, Value: t.value}, true
	case syntax.StartsWith:
		return Find{Method: ByPrefix, Index: index, Value: t.value}, true
	case syntax.Greater, syntax.GreaterOrEqual:
		return Find{Method: ByRange, Index: index, Low: t.value}, true
	case syntax.Less, syntax.LessOrEqual:
		return Find{Method: ByRange, Index: index, High: t.value}, true
	default:
		return Find{}, false
	}
}
