package embedded

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
)

const (
	parallelOpens = 16
	leasePoll     = 200 * time.Millisecond
)

// errFirstLost ends the wait for a cell. Another writer may have taken the first cell, and would wait
// in turn for those that this one has: see TestTrapTwoWritersThatOpenWaitForEachOthersCells.
var errFirstLost = errors.New("the first cell's lease was lost")

// tryClaim takes the first cell's lease, which may turn out to stand for the whole database.
// If a node has that cell, it leaves the wait to takeAll. seen is that lease as it was lately, or zero.
func (n *Node) tryClaim(ctx context.Context, seen bucket.Text[lease.Record], deadline time.Time) error {
	info := n.Cells()[0]
	held, err := n.contend(ctx, info, deadline, func() (*lease.Lease, error) {
		defer func() { seen = bucket.Text[lease.Record]{} }() // a second try reads it afresh
		return n.Holder.Claim(ctx, info.LeaseKey(), seen)
	})
	if heldByNode(err) {
		return pollUntil(ctx, deadline, err)
	}
	if err != nil {
		return err
	}
	n.unused.Store(held)
	if held.Whole() {
		n.claim = held
		n.NameRun(n.runName())
	}
	return nil
}

// acquire returns a cell's lease. The first cell's may be waiting for it, from tryClaim.
func (n *Node) acquire(ctx context.Context, info catalog.Cell, deadline time.Time) (*lease.Lease, error) {
	if info.IsFirst() {
		if held := n.takeUnused(); held != nil && held.Err() == nil {
			return held, nil
		}
	}
	return n.contend(ctx, info, deadline, func() (*lease.Lease, error) {
		tenure, err := n.Holder.Tenure(ctx)
		if err != nil {
			return nil, err
		}
		return n.Acquire(ctx, tenure, info)
	})
}

// contend takes a cell's lease, and waits until the deadline for another embedded writer to go. It does not wait for a node,
// and it waits for a later cell only while it has the first.
func (n *Node) contend(ctx context.Context, info catalog.Cell, deadline time.Time, take func() (*lease.Lease, error)) (*lease.Lease, error) {
	for {
		if err := n.yielder.review(ctx, n.Cells()); err != nil {
			return nil, err
		}
		held, err := take()
		if err == nil && info.IsFirst() {
			n.first.Store(held)
		}
		n.yielder.note(info, err)
		if heldByNode(err) || !errors.Is(err, kv.ErrNotCellWriter) {
			return held, host.CellError(info, err)
		}
		refusal := host.CellError(info, err)
		if err := pollUntil(ctx, deadline, refusal); err != nil {
			return nil, err
		}
		if !info.IsFirst() && n.first.Load().Life().Err() != nil {
			return nil, fmt.Errorf("%w while %w", errFirstLost, refusal)
		}
	}
}

// pollUntil returns nil when it is time to try again after a refusal, or else the refusal.
func pollUntil(ctx context.Context, deadline time.Time, refusal error) error {
	if !time.Now().Before(deadline) {
		return refusal
	}
	if cause := wait.Sleep(ctx, leasePoll); cause != nil {
		return fmt.Errorf("%w while %w", cause, refusal)
	}
	return nil
}

func (n *Node) openCell(ctx context.Context, info catalog.Cell, held *lease.Lease) (*cell.Cell, error) {
	writer, err := cell.Open(ctx, n.CellConfig(), info, held)
	n.yielder.note(info, err)
	return writer, host.CellError(info, err)
}

// takeAll opens every cell. The first cell's lease comes first, so that of two
// processes that start together one gets them all. While it waits for nodes, or for the first cell, it holds none.
func (n *Node) takeAll(ctx context.Context, deadline time.Time) error {
	for {
		locals := n.LocalCells()
		err := n.takeEach(ctx, locals, deadline)
		switch {
		case err == nil && len(locals) == len(n.LocalCells()):
			return nil
		case heldByNode(err), errors.Is(err, errFirstLost):
			err = errors.Join(n.closeCells(err), pollUntil(ctx, deadline, err))
		}
		if err != nil {
			return err
		}
	}
}

// takeEach opens those cells that have no instance. For one that turns out to be split, it adds the children to the layout.
func (n *Node) takeEach(ctx context.Context, locals []*host.LocalCell, deadline time.Time) error {
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	open := func(local *host.LocalCell, held *lease.Lease) error {
		writer, err := n.openCell(ctx, local.Info, held)
		local.Set(writer, err)
		return n.FollowSplit(ctx, local.Info, err)
	}
	for i, local := range locals {
		if writer, _ := local.Get(); writer != nil {
			continue
		}
		if i == 0 {
			held, err := n.acquire(ctx, local.Info, deadline)
			if err != nil {
				return err
			}
			group.Go(func() error { return open(local, held) })
			continue
		}
		group.Go(func() error {
			held, err := n.acquire(ctx, local.Info, deadline)
			if err != nil {
				return err
			}
			return open(local, held)
		})
	}
	return group.Wait()
}
