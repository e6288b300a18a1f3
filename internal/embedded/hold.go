package embedded

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
)

const (
	parallelOpens = 16
	leasePoll     = 200 * time.Millisecond
	yieldPoll     = 2 * time.Second
)

// acquire takes a cell's lease, and waits until the deadline for another embedded writer to go. It does not wait for a node.
func (n *Node) acquire(ctx context.Context, info catalog.Cell, deadline time.Time) (*lease.Lease, error) {
	for {
		if err := n.yielder.review(ctx, n.Cells()); err != nil {
			return nil, err
		}
		held, err := n.Holder.Acquire(ctx, info.LeaseKey())
		n.yielder.note(info, err)
		if heldByNode(err) || !errors.Is(err, kv.ErrNotCellWriter) {
			return held, host.CellError(info, err)
		}
		if err := pollUntil(ctx, deadline, host.CellError(info, err)); err != nil {
			return nil, err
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
	return writer, host.CellError(info, err)
}

// takeAll opens every cell. The first cell's lease comes first, so that of two
// processes that start together one gets them all. While it waits for nodes, it holds none.
func (n *Node) takeAll(ctx context.Context) error {
	deadline := time.Now().Add(n.LeaseWait)
	for {
		seats := n.LocalCells()
		err := n.take(ctx, seats, deadline)
		switch {
		case err == nil && len(seats) == len(n.LocalCells()):
			return n.SettleRetention(ctx)
		case heldByNode(err):
			err = errors.Join(n.closeCells(err), pollUntil(ctx, deadline, err))
		}
		if err != nil {
			return err
		}
	}
}

// take opens those seats that have no writer. For one that turns out to be split, it leaves new seats.
func (n *Node) take(ctx context.Context, seats []*host.LocalCell, deadline time.Time) error {
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i, s := range seats {
		if writer, _ := s.Get(); writer != nil {
			continue
		}
		var first *lease.Lease
		if i == 0 {
			var err error
			if first, err = n.acquire(ctx, s.Info, deadline); err != nil {
				return err
			}
		}
		group.Go(func() (err error) {
			held := first
			if held == nil {
				if held, err = n.acquire(ctx, s.Info, deadline); err != nil {
					return err
				}
			}
			writer, err := n.openCell(ctx, s.Info, held)
			s.Set(writer, err)
			return n.FollowSplit(ctx, s.Info, err)
		})
	}
	return group.Wait()
}

// startHolding returns once the seats that are open have their holds. A seat that was split
// before that would get none, so its writer would never be closed, and would renew its lease for good.
func (n *Node) startHolding() {
	started := wait.NewSignal()
	n.holding.Go(func() {
		n.EachCell(n.life, func(ctx context.Context, s *host.LocalCell) {
			started.Raise()
			n.hold(ctx, s)
		})
	})
	<-started // EachCell reads all the seats before it runs any hold
}

// hold keeps a cell open until it splits or the node closes. Then it leaves its last writer in the seat.
func (n *Node) hold(ctx context.Context, s *host.LocalCell) {
	g := host.Gate{Heartbeat: node.DefaultHeartbeat}
	for writer, err := s.Get(); ; s.Set(writer, err) {
		if writer != nil {
			opened := time.Now()
			if err = n.Tend(ctx, s.Info, writer, func() error { return n.displaced(s) }); n.life.Err() != nil && n.LocalCell(s.Info.ID) == s {
				return
			}
			err = errors.Join(err, closeCell(s.Info, writer))
			s.Set(nil, err)
			g.Served(time.Since(opened))
		}
		if err = n.FollowSplit(ctx, s.Info, err); ctx.Err() != nil || n.LocalCell(s.Info.ID) != s {
			return
		} else if err != nil {
			pause := g.After(err)
			n.Logger.Warn("a cell is out of service", "cell", s.Info.ID, "error", err, "retry_in", pause)
			n.backOff(ctx, s.Info, pause, heldByNode(err))
			if ctx.Err() != nil {
				return
			}
		}
		writer, err = n.reopen(ctx, s)
	}
}

// backOff waits out a pause in which the writer lacks one cell. It must not keep the others from nodes for that long,
// so it sees whether a node has taken this one. If it had yielded the cell, it comes back together with the others.
func (n *Node) backOff(ctx context.Context, info catalog.Cell, pause time.Duration, yielded bool) {
	ctx, cancel := context.WithTimeout(ctx, pause)
	defer cancel()
	for wait.Sleep(ctx, yieldPoll) == nil {
		switch {
		case n.yielder.reason() != nil:
			yielded = true
		case yielded:
			return
		default:
			n.yielder.note(info, n.Holder.Vacant(ctx, info.LeaseKey()))
		}
	}
}

func (n *Node) reopen(ctx context.Context, s *host.LocalCell) (*cell.Cell, error) {
	if err := n.yielder.review(ctx, n.Cells()); err != nil {
		return nil, err
	}
	if err := n.displaced(s); err != nil {
		return nil, err
	}
	held, err := n.acquire(ctx, s.Info, time.Time{})
	if err != nil {
		return nil, err
	}
	return n.openCell(ctx, s.Info, held)
}

// displaced reports that a node holds some cell, or another embedded writer the first, and so
// should have this one too. Otherwise two could each keep some cells for ever.
func (n *Node) displaced(s *host.LocalCell) error {
	if err := n.yielder.reason(); err != nil {
		return err
	}
	first := n.LocalCells()[0]
	if _, err := first.Get(); s != first && errors.Is(err, kv.ErrNotCellWriter) {
		return err
	}
	return nil
}

func closeCell(info catalog.Cell, writer *cell.Cell) error {
	ctx, cancel := context.WithTimeout(context.Background(), host.CloseTimeout)
	defer cancel()
	return host.CellError(info, writer.Close(ctx))
}
