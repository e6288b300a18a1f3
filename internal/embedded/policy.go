package embedded

import (
	"context"
	"errors"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
)

// yieldPoll is how often a writer that lacks a cell looks whether a node has it.
const yieldPoll = 2 * time.Second

// A policy is the host.Policy of an embedded writer. It wants every cell, unless some other process should have them all.
type policy struct {
	node  *Node
	local *host.LocalCell
}

func (p policy) Take(ctx context.Context) (*cell.Cell, error) {
	if err := p.node.yielder.review(ctx, p.node.Cells()); err != nil {
		return nil, err
	}
	if err := p.Keep(); err != nil {
		return nil, err
	}
	if p.node.claimed() {
		var cancel context.CancelFunc
		ctx, cancel = wait.Linger(ctx, loadGrace)
		defer cancel()
	}
	held, err := p.node.acquire(ctx, p.local.Info, time.Time{})
	if err != nil {
		return nil, err
	}
	return p.node.openCell(ctx, p.local.Info, held)
}

// Began has no one to tell.
func (policy) Began(*cell.Cell) {}

// Keep reports that nodes hold or must open some cell, or another embedded writer holds the first, and so
// should have this one too. Otherwise two processes could each keep some cells for ever.
func (p policy) Keep() error {
	if err := p.node.yielder.reason(); err != nil {
		return err
	}
	first := p.node.LocalCells()[0]
	if _, err := first.Get(); p.local != first && errors.Is(err, kv.ErrNotCellWriter) {
		return err
	}
	return nil
}

// Release leaves the cells of a node that is closing to closeCells, which keeps an order among them.
func (p policy) Release(ctx context.Context, writer *cell.Cell, why error) error {
	if p.node.life.Err() != nil && !p.node.Retired(p.local) {
		return host.ErrLeftOpen
	}
	return errors.Join(why, host.CellError(p.local.Info, writer.Close(ctx)))
}

// IsFault is true of every error, since this writer cannot work without the cell.
func (policy) IsFault(error) bool { return true }

// Rest waits out a backoff in which the writer lacks one cell. It must not keep the others from nodes for that long,
// so it looks whether a node has taken this one. If it had yielded the cell, it comes back together with the others.
func (p policy) Rest(ctx context.Context, err error, backoff time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, backoff)
	defer cancel()
	yielded := heldByNode(err)
	for wait.Sleep(ctx, yieldPoll) == nil {
		switch {
		case p.node.yielder.reason() != nil:
			yielded = true
		case yielded:
			return
		default:
			p.node.yielder.note(p.local.Info, p.node.Holder.Vacant(ctx, p.local.Info.LeaseKey()))
		}
	}
}
