package cypher

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

func (s *Statement) runCommand(graph *store.Graph, options Options) (*Result, error) {
	result := &Result{Rows: rowsOf(nil)}
	if s.tree.Explain {
		result.Plan = &Plan{Operator: "SchemaCommand"}
		return result, nil
	}
	var declared store.Index
	var err error
	switch c := s.tree.Command.(type) {
	case *syntax.ShowIndexes:
		return showIndexes(graph, c.Constraint)
	case *syntax.CreateIndex:
		declared, err = graph.Declare(store.Index{Name: c.Name, Label: c.Label, Property: c.Property, Unique: c.Constraint}, c.IfNotExists)
	case *syntax.DropIndex:
		err = graph.Drop(store.Index{Name: c.Name, Unique: c.Constraint}, c.IfExists)
	}
	if err != nil {
		return nil, err
	}
	work, err := unfinished(graph, declared)
	if options.BuildLater {
		result.Build = func(ctx context.Context, db *picket.DB) error { return builder{ctx, db, options.Prefix}.build(work) }
		return result, err
	}
	for i := 0; i < len(work) && err == nil; i++ {
		for p := (store.Progress{Number: work[i].Number}); !p.Done && err == nil; {
			p, err = graph.Advance(p)
		}
	}
	return result, err
}

// unfinished returns the index that a command has declared, unless that is ready, and all whose keys are yet to be deleted.
func unfinished(graph *store.Graph, declared store.Index) (work []store.Index, _ error) {
	if declared.State == store.Populating {
		work = append(work, declared)
	}
	indexes, err := graph.Indexes()
	for _, index := range indexes {
		if index.State == store.Dropping {
			work = append(work, index)
		}
	}
	return work, err
}

// A builder fills and empties indexes, with a transaction for each step.
type builder struct {
	ctx    context.Context
	db     *picket.DB
	prefix string
}

func (b builder) build(work []store.Index) error {
	for _, index := range work {
		state, err := b.finish(index)
		if errors.Is(err, fault.ErrStatement) {
			return errors.Join(err, b.abandon(index))
		} else if err != nil {
			return err
		}
		if index.State == store.Populating && state != store.Online {
			return fault.New(fault.ConstraintFailed, "", "the %s %s was dropped before it was ready: by DROP, or because the graph has duplicates", index.Kind(), index.Name)
		}
	}
	return nil
}

// finish advances an index until it is Online or gone.
func (b builder) finish(index store.Index) (store.State, error) {
	committed := store.Progress{Number: index.Number}
	for !committed.Done {
		var next store.Progress
		err := b.update(func(graph *store.Graph) (err error) {
			next, err = graph.Advance(committed)
			return err
		})
		if err != nil {
			return "", err
		}
		committed = next
	}
	return committed.State, nil
}

func (b builder) abandon(index store.Index) error {
	if err := b.update(func(graph *store.Graph) error { return graph.Abandon(index.Number) }); err != nil {
		return err
	}
	_, err := b.finish(index)
	return err
}

func (b builder) update(change func(*store.Graph) error) error {
	return b.db.Update(b.ctx, func(tx *picket.Tx) error {
		graph := store.Open(tx, store.Layout(b.prefix), store.Unlimited{}, true)
		if err := change(graph); err != nil {
			return err
		}
		return graph.Finish()
	})
}

// showIndexes has those of Neo4j's columns that mean something here. A constraint is an index too, as it is there.
func showIndexes(graph *store.Graph, constraints bool) (*Result, error) {
	indexes, err := graph.Indexes()
	columns := []string{"id", "name", "state", "type", "entityType", "labelsOrTypes", "properties", "owningConstraint"}
	kind := value.String("RANGE")
	if constraints {
		columns[len(columns)-1], kind = "ownedIndex", "UNIQUENESS"
	}
	var rows [][]value.Value
	for _, x := range slices.SortedFunc(slices.Values(indexes), func(a, b store.Index) int { return cmp.Compare(a.Name, b.Name) }) {
		if x.State == store.Dropping || constraints && !x.Unique {
			continue
		}
		var owner value.Value
		if x.Unique {
			owner = value.String(x.Name)
		}
		rows = append(rows, []value.Value{
			value.Int(x.Number), value.String(x.Name), value.String(x.State), kind, value.String("NODE"),
			value.List{value.String(x.Label)}, value.List{value.String(x.Property)}, owner,
		})
	}
	return &Result{Columns: columns, Rows: rowsOf(rows)}, err
}
