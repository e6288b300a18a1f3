package catalog

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/codec"
	"github.com/picketdb/picket/internal/keyspace"
	"github.com/picketdb/picket/internal/lease"
	"github.com/picketdb/picket/internal/span"
	"github.com/picketdb/picket/internal/wal"
)

const parallelCreates = 16

// Create makes a database with the given borders, which are sorted, and with the
// holder's id as its own. Several may try at once, or one may die halfway: the
// first to write the cells sets them, and anyone finishes the job. The format comes
// last, so once it is there, every other object that is absent has been lost.
func Create(ctx context.Context, c bucket.Client, holder string, borders [][]byte, retention time.Duration) (Catalog, error) {
	cells := Cells{{ID: 1}}
	for i, border := range borders {
		border = keyspace.Stored(border)
		cells[i].Span.End = border
		cells = append(cells, Cell{ID: cells[i].ID + 1, Span: span.Span{Start: border}})
	}
	if err := bucket.CreateText(ctx, c, cellsKey, layout{Database: holder, Cells: cells}); err != nil {
		return Catalog{}, err
	}
	chosen, err := loadLayout(ctx, c)
	if err != nil {
		return Catalog{}, err
	}
	var group errgroup.Group
	group.SetLimit(parallelCreates)
	for _, cell := range chosen.Cells {
		group.Go(func() error { return lease.Create(ctx, c, cell.LeaseKey()) })
		group.Go(func() error { return wal.New(c, cell.Folder()).Create(ctx) })
	}
	if err := group.Wait(); err != nil {
		return Catalog{}, err
	}
	settings := Settings{Database: chosen.Database, Retention: codec.Duration(retention), Holder: holder}
	if err := bucket.CreateText(ctx, c, formatKey, settings); err != nil {
		return Catalog{}, err
	}
	return Load(ctx, c)
}
