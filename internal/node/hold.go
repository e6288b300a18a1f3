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
	for seats := []*Seat(nil); len(seats) < len(n.Seats()); {
		seats = n.Seats()
		if err := n.take(ctx, seats, deadline); err != nil {
			return err
		}
	}
	return n.SettleRetention(ctx)
}

// take opens those seats that have no writer. For one that turns out to be split, it leaves new seats.
func (n *Node) take(ctx context.Context, seats []*Seat, deadline time.Time) error {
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

// hold keeps a cell open until it splits or the node closes. Then it leaves its last writer in the seat.
func (n *Node) hold(ctx context.Context, s *Seat) {
	g := Gate{Heartbeat: DefaultHeartbeat}
	for writer, err := s.Get(); ; s.Set(writer, err) {
		if writer != nil {
			opened := time.Now()
			if err = n.Tend(ctx, s.Info, writer, func() error { return n.displaced(s) }); n.life.Err() != nil && n.Seat(s.Info.ID) == s {
				return
			}
			err = errors.Join(err, closeCell(s.Info, writer))
			s.Set(nil, err)
			g.Served(time.Since(opened))
		}
		if err = n.FollowSplit(ctx, s.Info, err); ctx.Err() != nil || n.Seat(s.Info.ID) != s {
			return
		} else if err != nil {
			pause := g.After(err)
			n.Logger.Warn("a cell is out of service", "cell", s.Info.ID, "error", err, "retry_in", pause)
			if wait.Sleep(ctx, pause) != nil {
				return
			}
		}
		writer, err = n.reopen(ctx, s)
	}
}

func (n *Node) reopen(ctx context.Context, s *Seat) (*cell.Cell, error) {
	if err := n.displaced(s); err != nil {
		return nil, err
	}
	held, err := n.acquire(ctx, s.Info, time.Time{})
	if err != nil {
		return nil, err
	}
	return n.openCell(ctx, s.Info, held)
}

// displaced reports that another process holds the first cell, and so should have
// this one too. Otherwise two could each keep some cells for ever.
func (n *Node) displaced(s *Seat) error {
	first := n.Seats()[0]
	if _, err := first.Get(); s != first && errors.Is(err, lease.ErrNotCellWriter) {
		return err
	}
	return nil
}

func closeCell(info catalog.Cell, writer *cell.Cell) error {
	ctx, cancel := context.WithTimeout(context.Background(), CloseTimeout)
	defer cancel()
	return CellError(info, writer.Close(ctx))
}
