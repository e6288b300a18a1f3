package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/wal"
)

// SplitCell has a cell that this node holds end, and one start at a border, unless that is where it starts.
func (h *Host) SplitCell(ctx context.Context, info catalog.Cell, writer *cell.Cell, border []byte) error {
	switch err := node.CheckBorder(border); {
	case err != nil:
		return err
	case !info.Span.Contains(border):
		return fmt.Errorf("cell %d does not hold the border", info.ID)
	case bytes.Equal(border, info.Span.Start):
		return nil
	case len(h.Cells()) >= catalog.MaxCells:
		return fmt.Errorf("the database has %d cells, which is the limit", len(h.Cells()))
	}
	first, err := catalog.ReserveCells(ctx, h.Bucket, h.Cells(), 2)
	if err == nil {
		err = writer.Split(ctx, border, first)
	}
	if err != nil {
		return err
	}
	// The keys are out of service until this is done, whatever the caller wants now.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), CloseTimeout)
	defer cancel()
	return h.FinishSplit(ctx, info)
}

// FinishSplit applies a cell's split, if it has been decided, and adds the children to the layout.
func (h *Host) FinishSplit(ctx context.Context, info catalog.Cell) error {
	cells, err := catalog.FinishSplit(ctx, h.Bucket, info)
	if err == nil {
		h.Adopt(cells)
	}
	return err
}

// FollowSplit takes an error from opening or closing a cell, and returns it unless it is a split that can be finished.
func (h *Host) FollowSplit(ctx context.Context, info catalog.Cell, err error) error {
	if errors.Is(err, wal.ErrSplit) {
		return CellError(info, h.FinishSplit(ctx, info))
	}
	return err
}
