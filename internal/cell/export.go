package cell

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
)

// Tables returns the objects that the follower's copy reads from.
func (f *Follower) Tables() []string { return f.copy.store.Tables() }

// Export makes the follower's copy, as of a revision up to which it is whole, the start of a cell in another store.
// That has the history and the decisions, and nothing unfinished. The follower is then good only to close.
func (f *Follower) Export(ctx context.Context, at hlc.Timestamp, id uint64, to tables.Export) (start catalog.Start, err error) {
	c := f.copy
	start = catalog.Start{Cell: catalog.Cell{ID: id, Span: f.info.Span}, Epoch: c.next.Epoch, Ceiling: max(at, f.Clock())}
	if err := c.state.horizon.admit(at); err != nil {
		return start, err
	}
	defer context.AfterFunc(ctx, func() { c.store.Abort(context.Cause(ctx)) })()
	err = c.store.Use(func(db *pebble.DB) error {
		var batch pebble.Batch
		// The clock goes back too, or a reader of the copy would report a revision that the copy lacks.
		err := errors.Join(batch.DeleteRange([]byte{standingSpace}, []byte{standingSpace + 1}, nil), mark(&batch, c.next, min(at, f.Clock())),
			c.state.stand(&batch, &record{kind: horizonRecord, horizon: c.state.horizon}))
		return errors.Join(err, db.Apply(&batch, pebble.NoSync), mvcc.Rewind(db, at))
	})
	if to.Folder = start.Folder(); err == nil {
		start.Checkpoint, err = c.store.Export(ctx, to)
	}
	return start, err
}
