package follower

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
)

// Tables returns the objects that the follower's copy reads from.
func (f *Follower) Tables() []string { return f.copy.LSM.Tables() }

// Export makes the follower's copy, as of a revision up to which it is whole, the start of a cell in another store.
// That has the history and the decisions, and nothing unfinished. The follower is then good only to close.
func (f *Follower) Export(ctx context.Context, at hlc.Timestamp, reservations []*kv.Reservation, id uint64, to tables.Export,
) (start catalog.Start, err error) {
	c := f.copy
	start = catalog.Start{Cell: catalog.Cell{ID: id, Span: f.info.Span}, Epoch: c.Next.Epoch, Ceiling: max(at, f.Clock())}
	if err := c.State.Horizon().Admit(at); err != nil {
		return start, err
	}
	var own []*kv.Reservation
	for _, r := range reservations {
		own = append(own, r.Within(f.info.Span))
	}
	defer context.AfterFunc(ctx, func() { c.LSM.Abort(context.Cause(ctx)) })()
	err = c.LSM.Use(func(db *pebble.DB) error {
		var batch pebble.Batch
		err := c.State.Export(at, c.Next, own, &batch)
		return errors.Join(err, db.Apply(&batch, pebble.NoSync), mvcc.Rewind(db, at))
	})
	to.Folder = start.Folder()
	if err == nil {
		start.Checkpoint, err = c.LSM.Export(ctx, to)
	}
	return start, err
}
