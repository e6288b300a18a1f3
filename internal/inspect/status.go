// Package inspect describes and verifies a store, without taking any lease.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/lease"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/placement"
	"github.com/picketdb/picket/internal/wal"
)

const parallelCells = 16

// A Status is what the bucket says of a database.
type Status struct {
	catalog.Settings
	// Nodes are those with a live heartbeat, by this machine's clock.
	Nodes placement.View
	Cells []CellStatus
}

// A CellStatus is one cell's part of a Status.
type CellStatus struct {
	catalog.Cell
	Lease lease.Record
	// Remaining is judged by this machine's clock, since reading the bucket's takes a write.
	Remaining time.Duration
	Epoch     uint64
	InDoubt   []cell.Unfinished
}

// ReadStatus writes nothing.
func ReadStatus(ctx context.Context, config node.Config) (status Status, err error) {
	r, err := node.OpenReader(ctx, config)
	if err != nil {
		return status, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	inDoubt, err := r.InDoubt(ctx)
	if err != nil {
		return status, err
	}
	status = Status{Settings: r.Catalog.Settings, Cells: make([]CellStatus, len(r.Catalog.Cells))}
	if status.Nodes, err = placement.Look(ctx, r.Bucket, time.Now()); err != nil {
		return status, err
	}
	var group errgroup.Group
	group.SetLimit(parallelCells)
	for i, info := range r.Catalog.Cells {
		slices.SortFunc(inDoubt[i], func(a, b cell.Unfinished) int { return cmp.Compare(a.At, b.At) })
		group.Go(func() error {
			held, leaseErr := lease.Read(ctx, r.Bucket, info.LeaseKey())
			manifest, err := wal.New(r.Bucket, info.Folder()).Manifest(ctx)
			status.Cells[i] = CellStatus{info, held.Value, held.Value.Remaining(held.Modified, time.Now()), manifest.Epoch, inDoubt[i]}
			return errors.Join(leaseErr, err)
		})
	}
	return status, group.Wait()
}
