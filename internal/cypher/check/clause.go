package check

import (
	"cmp"
	"slices"

	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

func (c *checker) clauses(clauses []syntax.Clause, s *scope) (err error) {
	for _, clause := range clauses {
		c.FirstSlot[clause] = c.Slots
		c.Writes = c.Writes || IsWrite(clause)
		switch clause := clause.(type) {
		case *syntax.Match:
			err = c.match(clause, s)
		case *syntax.Unwind:
			err = c.unwind(clause, s)
		case *syntax.Projection:
			s, err = c.projection(clause, s)
		case *syntax.Create:
			err = c.create(clause, s)
		case *syntax.Merge:
			err = c.merge(clause, s)
		case *syntax.Set:
			err = c.changes(clause.Changes, s)
		case *syntax.Delete:
			err = c.delete(clause, s)
		case *syntax.Foreach:
			err = c.foreach(clause, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) unwind(u *syntax.Unwind, s *scope) error {
	list, err := c.expr(&u.List, setting{scope: s})
	if err != nil {
		return err
	}
	return c.declareNew(s, u.Variable, list.itemType())
}

func (c *checker) create(create *syntax.Create, s *scope) error {
	for _, p := range create.Patterns {
		if err := c.patternToCreate(p, s, false); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) merge(m *syntax.Merge, s *scope) error {
	if err := c.patternToCreate(m.Pattern, s, true); err != nil {
		return err
	}
	return c.changes(slices.Concat(m.OnCreate, m.OnMatch), s)
}

func (c *checker) changes(changes []*syntax.Change, s *scope) error {
	for _, change := range changes {
		target, given := value.EntityKind, value.AnyKind
		switch change.Kind {
		case syntax.AddLabels, syntax.RemoveLabels:
			target = value.NodeKind
		case syntax.AddProperties, syntax.ReplaceProperties:
			given = value.MapKind | value.EntityKind
		case syntax.SetProperty:
		}
		in := setting{scope: s}
		if err := cmp.Or(c.expect(&change.Target, in, target), c.expect(&change.Value, in, given)); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) delete(d *syntax.Delete, s *scope) error {
	for i, target := range d.Targets {
		if _, ok := target.(*syntax.HasLabels); ok {
			return refuse(target.Pos(), "InvalidDelete", "DELETE does not take labels off a node: use REMOVE")
		}
		if err := c.expect(&d.Targets[i], setting{scope: s}, value.EntityKind|value.PathKind|value.ListKind); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) foreach(f *syntax.Foreach, s *scope) error {
	body, err := c.overList(f.Variable, &f.List, setting{scope: s})
	if err != nil {
		return err
	}
	for _, clause := range f.Clauses {
		if !IsWrite(clause) {
			return refuse(clause.Pos(), "InvalidClauseComposition", "FOREACH takes only clauses that change the graph")
		}
	}
	return c.clauses(f.Clauses, body.scope)
}
