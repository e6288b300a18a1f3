package catalog

import (
	"context"
	"slices"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/wal"
)

// FinishSplit applies the split that a cell's manifest has decided, and returns the cells.
// If there is none it returns nil. Any number may do this at once, and again at any later time.
func FinishSplit(ctx context.Context, c bucket.Client, parent Cell) (Cells, error) {
	m, err := wal.New(c, parent.Folder()).Manifest(ctx)
	if err != nil || m.Split == nil {
		return nil, err
	}
	var starts [2]Start
	for i, keys := range parent.Span.Cut(m.Split.Border) {
		child := m.Split.Children[i]
		starts[i] = Start{Cell{ID: child.ID, Span: keys}, child.Checkpoint, m.Epoch, m.Split.Ceiling}
	}
	if err := CreateCells(ctx, c, starts[:]...); err != nil {
		return nil, err
	}
	// Two who write the same body are both right to take it for their own.
	stored, err := update(ctx, c, cellsKey, readLayout, func(current bucket.Text[storedLayout]) (storedLayout, error) {
		l := current.Value
		if !l.Cells.Has(parent) {
			return l, errSettled
		}
		i := l.Cells.Index(parent.Span.Start)
		l.Cells = slices.Replace(l.Cells, i, i+1, starts[0].Cell, starts[1].Cell)
		return l, nil
	})
	return stored.Value.Cells, err
}
