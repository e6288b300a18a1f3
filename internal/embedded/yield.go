package embedded

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A yielder keeps an embedded writer out of every cell, from when it finds a node of a cluster in one until no node has any.
//
// The embedded writer needs all cells, and serves no one else. A node takes any that is free, and gives it only to
// another node. If neither gave way, both would keep their cells for ever, and neither could read the
// database: see TestTrapAnEmbeddedWriterAndANodeEachKeepSomeCells.
//
// It also keeps the writer out while a cell waits for its replicas. Only a node can open that cell, and no node
// can enter while the writer has the first: see TestTrapAnEmbeddedWriterKeepsOutTheNodesThatHaveACellsTail.
type yielder struct {
	holder  *lease.Holder
	looking *semaphore.Weighted // lets one caller at a time go through the leases
	last    atomic.Pointer[refusal]
}

// A refusal is a cell that a node holds, or that only a node can open.
type refusal struct {
	info catalog.Cell
	err  error
}

func newYielder(holder *lease.Holder) *yielder {
	return &yielder{holder: holder, looking: semaphore.NewWeighted(1)}
}

// note takes what became of a try at a cell.
func (y *yielder) note(info catalog.Cell, err error) {
	if heldByNode(err) || errors.Is(err, replica.ErrTailMissing) {
		y.last.Store(&refusal{info, host.CellError(info, err)})
	}
}

func heldByNode(err error) bool {
	held, ok := errors.AsType[*lease.HeldError](err)
	return ok && held.Address != ""
}

// reason returns nil unless the writer is yielding. It makes no request.
func (y *yielder) reason() error {
	if r := y.last.Load(); r != nil {
		return r.err
	}
	return nil
}

// review is reason, after a look at the leases. It takes none, which would snatch a cell that nodes are handing to each other.
func (y *yielder) review(ctx context.Context, cells catalog.Cells) error {
	if err := y.looking.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer y.looking.Release(1)
	last := y.last.Load()
	if last == nil {
		return nil
	}
	for _, info := range slices.Concat(catalog.Cells{last.info}, cells) {
		err := y.holder.Vacant(ctx, info.LeaseKey())
		y.note(info, err)
		if heldByNode(err) || err != nil && !errors.Is(err, kv.ErrNotCellWriter) {
			return host.CellError(info, err)
		}
	}
	if errors.Is(last.err, replica.ErrTailMissing) {
		manifest, err := wal.New(y.holder.Bucket, last.info.Folder()).Manifest(ctx)
		if err != nil {
			return host.CellError(last.info, err)
		}
		if manifest.View != nil && !manifest.View.LossAccepted {
			return last.err
		}
	}
	y.last.CompareAndSwap(last, nil)
	return y.reason()
}
