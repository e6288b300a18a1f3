package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/lease"
	"github.com/picketdb/picket/internal/wait"
)

const (
	parallelOpens = 16
	leasePoll     = 200 * time.Millisecond
)

// acquire takes a cell's lease, and waits until the deadline for another holder to go.
func (n *Node) acquire(ctx context.Context, info catalog.Cell, deadline time.Time) (*lease.Lease, error) {
	for {
		held, err := n.Holder.Acquire(ctx, info.LeaseKey())
		if !errors.Is(err, lease.ErrNotCellWriter) || !time.Now().Before(deadline) {
			return held, CellError(info, err)
		}
		if cause := wait.Sleep(ctx, leasePoll); cause != nil {
			return nil, fmt.Errorf("%w while %w", cause, CellError(info, err))
		}
	}
}

func (n *Node) openCell(ctx context.Context, info catalog.Cell, held *lease.Lease) (*cell.Cell, error) {
	writer, err := cell.Open(ctx, n.CellConfig(), info, held)
	return writer, CellError(info, err)
}

// takeAll opens every cell. The first cell's lease comes first, so that of two
// processes that start together one gets them all.
func (n *Node) takeAll(ctx context.Context) error {
	deadline := time.Now().Add(n.LeaseWait)
	first, err := n.acquire(ctx, n.Seats[0].Info, deadline)
	if err != nil {
		return err
	}
	if err := n.SettleRetention(ctx); err != nil {
		return errors.Join(err, first.Release(context.WithoutCancel(ctx)))
	}
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i, s := range n.Seats {
		group.Go(func() (err error) {
			held := first
			if i > 0 {
				if held, err = n.acquire(ctx, s.Info, deadline); err != nil {
					return err
				}
			}
			writer, err := n.openCell(ctx, s.Info, held)
			s.Set(writer, err)
			return err
		})
	}
	return group.Wait()
}

// hold keeps a cell open until the node closes, and leaves its last writer in the seat.
func (n *Node) hold(s *Seat) {
	g := Gate{Heartbeat: DefaultHeartbeat}
	for writer, err := s.Get(); ; s.Set(writer, err) {
		if writer != nil {
			opened := time.Now()
			if err = n.Tend(n.life, s.Info, writer, func() error { return n.displaced(s) }); n.life.Err() != nil {
				return
			}
			err = errors.Join(err, closeCell(s.Info, writer))
			s.Set(nil, err)
			g.Served(time.Since(opened))
		}
		pause := g.After(err)
		n.Logger.Warn("a cell is out of service", "cell", s.Info.ID, "error", err, "retry_in", pause)
		if wait.Sleep(n.life, pause) != nil {
			return
		}
		writer, err = n.reopen(s)
	}
}

func (n *Node) reopen(s *Seat) (*cell.Cell, error) {
	if err := n.displaced(s); err != nil {
		return nil, err
	}
	held, err := n.acquire(n.life, s.Info, time.Time{})
	if err != nil {
		return nil, err
	}
	return n.openCell(n.life, s.Info, held)
}

// displaced reports that another process holds the first cell, and so should have
// this one too. Otherwise two could each keep some cells for ever.
func (n *Node) displaced(s *Seat) error {
	if _, err := n.Seats[0].Get(); s != n.Seats[0] && errors.Is(err, lease.ErrNotCellWriter) {
		return err
	}
	return nil
}

func closeCell(info catalog.Cell, writer *cell.Cell) error {
	ctx, cancel := context.WithTimeout(context.Background(), CloseTimeout)
	defer cancel()
	return CellError(info, writer.Close(ctx))
}
