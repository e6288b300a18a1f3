package catalog

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/wal"
)

const parallelCreates = 16

// Create makes a database with the given borders, which are sorted, and with the
// holder's id as its own. Several may try at once, or one may die halfway: the
// first to write the cells sets them, and anyone finishes the job. The format comes
// last, so once it is there, every other object that is absent has been lost.
func Create(ctx context.Context, c bucket.Client, holder, place string, borders [][]byte, retention time.Duration) (Catalog, error) {
	cells := Cells{{ID: 1}}
	for i, border := range borders {
		border = keyspace.Stored(border)
		cells[i].Span.End = border
		cells = append(cells, Cell{ID: cells[i].ID + 1, Span: span.Span{Start: border}})
	}
	if err := bucket.CreateText(ctx, c, cellsKey, storedLayout{holder, Layout{Cells: cells, Lineage: kv.Lineage{ID: rand.Uint64(), Place: place}}}); err != nil {
		return Catalog{}, err
	}
	stored, err := readLayout(ctx, c, cellsKey)
	if err != nil {
		return Catalog{}, err
	}
	var (
		chosen = stored.Value
		starts []Start
	)
	for _, cell := range chosen.Cells {
		starts = append(starts, Start{Cell: cell})
	}
	if err := lease.CreateWhole(ctx, c, chosen.Cells[0].LeaseKey()); err != nil {
		return Catalog{}, err
	}
	if err := CreateCells(ctx, c, starts...); err != nil {
		return Catalog{}, err
	}
	settings := Settings{Format: codec.Format, Database: chosen.Database, Retention: codec.Duration(retention), Holder: holder}
	if err := bucket.CreateText(ctx, c, formatKey, settings); err != nil {
		return Catalog{}, err
	}
	return Load(ctx, c)
}

// A Start is a new cell, with what it inherits.
type Start struct {
	Cell
	Checkpoint string
	// Epoch and Ceiling are the highest that its keys have had.
	Epoch   uint64
	Ceiling hlc.Timestamp
}

// CreateCells gives each cell a lease and a manifest, unless it has them. They count for nothing until the layout has the cell.
func CreateCells(ctx context.Context, c bucket.Client, starts ...Start) error {
	var group errgroup.Group
	group.SetLimit(parallelCreates)
	for _, s := range starts {
		group.Go(func() error { return lease.Create(ctx, c, s.LeaseKey(), s.Ceiling) })
		group.Go(func() error { return wal.New(c, s.Folder()).Create(ctx, s.Checkpoint, s.Epoch) })
	}
	return group.Wait()
}
