package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/lease"
	"github.com/picketdb/picket/internal/wait"
)

const (
	parallelOpens = 16
	leasePoll     = 200 * time.Millisecond
	// closeTimeout bounds a cell's last checkpoint. Without one, the next open replays more.
	closeTimeout = time.Minute

	// A transaction that has been unfinished for recoverAfter is taken to have lost its coordinator.
	recoverAfter = 5 * time.Second
	recoverEvery = time.Second
)

func cellError(info catalog.Cell, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, lease.ErrNotCellWriter):
		return fmt.Errorf("cell %d is %w", info.ID, err)
	}
	return fmt.Errorf("cell %d: %w", info.ID, err)
}

// acquire takes a cell's lease, and waits until the deadline for another holder to go.
func (n *Node) acquire(ctx context.Context, info catalog.Cell, deadline time.Time) (*lease.Lease, error) {
	for {
		held, err := n.holder.Acquire(ctx, info.LeaseKey())
		if !errors.Is(err, lease.ErrNotCellWriter) || !time.Now().Before(deadline) {
			return held, cellError(info, err)
		}
		if cause := wait.Sleep(ctx, leasePoll); cause != nil {
			return nil, fmt.Errorf("%w while %w", cause, cellError(info, err))
		}
	}
}

func (n *Node) openCell(ctx context.Context, info catalog.Cell, held *lease.Lease) (*cell.Cell, error) {
	writer, err := cell.Open(ctx, cell.Config{
		Holder: n.holder, Tables: n.Tables, Retention: time.Duration(n.Catalog.Retention),
		CheckpointBytes: n.CheckpointBytes, Logger: n.Logger,
	}, info, held)
	return writer, cellError(info, err)
}

// takeAll opens every cell. The first cell's lease comes first, so that of two
// processes that start together one gets them all.
func (n *Node) takeAll(ctx context.Context) error {
	deadline := time.Now().Add(n.LeaseWait)
	first, err := n.acquire(ctx, n.seats[0].info, deadline)
	if err != nil {
		return err
	}
	if err := n.settleRetention(ctx); err != nil {
		return errors.Join(err, first.Release(context.WithoutCancel(ctx)))
	}
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i, s := range n.seats {
		group.Go(func() (err error) {
			held := first
			if i > 0 {
				if held, err = n.acquire(ctx, s.info, deadline); err != nil {
					return err
				}
			}
			writer, err := n.openCell(ctx, s.info, held)
			s.set(writer, err)
			return err
		})
	}
	return group.Wait()
}

// hold keeps a cell open until the node closes, and leaves its last writer in the seat.
func (n *Node) hold(s *seat) {
	g := gate{heartbeat: defaultHeartbeat}
	for writer, _, err := s.get(); ; s.set(writer, err) {
		if writer != nil {
			opened := time.Now()
			if err = n.serve(s, writer); n.life.Err() != nil {
				return
			}
			err = errors.Join(err, cellError(s.info, n.closeCell(writer)))
			s.set(nil, err)
			g.served(time.Since(opened))
		}
		pause := g.after(err)
		n.Logger.Warn("a cell is out of service", "cell", s.info.ID, "error", err, "retry_in", pause)
		if wait.Sleep(n.life, pause) != nil {
			return
		}
		writer, err = n.reopen(s)
	}
}

func (n *Node) reopen(s *seat) (*cell.Cell, error) {
	if err := n.displaced(s); err != nil {
		return nil, err
	}
	held, err := n.acquire(n.life, s.info, time.Time{})
	if err != nil {
		return nil, err
	}
	return n.openCell(n.life, s.info, held)
}

// displaced reports that another process holds the first cell, and so should have
// this one too. Otherwise two could each keep some cells for ever.
func (n *Node) displaced(s *seat) error {
	if _, _, err := n.seats[0].get(); s != n.seats[0] && errors.Is(err, lease.ErrNotCellWriter) {
		return err
	}
	return nil
}

// serve recovers what the cell has in doubt, until it stops or should be given up.
func (n *Node) serve(s *seat, writer *cell.Cell) error {
	for {
		n.recover(s.info, writer, max(writer.Opened(), n.clock.Physical().Add(-recoverAfter)))
		select {
		case <-time.After(recoverEvery):
		case <-writer.Done():
			return nil
		case <-n.life.Done():
			return nil
		}
		if err := n.displaced(s); err != nil {
			return err
		}
	}
}

func (n *Node) recover(info catalog.Cell, writer *cell.Cell, before hlc.Timestamp) {
	unfinished, err := writer.Unfinished(n.life, before)
	if err == nil {
		err = n.coordinator.Recover(n.life, info, unfinished)
	}
	if err != nil && writer.Err() == nil && n.life.Err() == nil {
		n.Logger.Warn("transactions stay in doubt", "cell", info.ID, "error", err)
	}
}

func (n *Node) closeCell(writer *cell.Cell) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return writer.Close(ctx)
}
