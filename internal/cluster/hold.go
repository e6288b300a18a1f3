package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/storage/wal"
)

const (
	// steadyBeats is how many heartbeats another node must have been a cell's candidate for before it gets the cell.
	steadyBeats = 2
	leasePoll   = 100 * time.Millisecond
	// A backup that could not depose a silent primary tries again after firstSuspicion, and then after twice as long each time.
	firstSuspicion = 100 * time.Millisecond
	// openGrace lets a takeover that is under way finish, since one that is cut short may leave its lease held.
	openGrace = 3 * time.Second
)

// A closeError is a failure to close a cell, or the fault that had stopped it.
type closeError struct{ error }

func (e closeError) Unwrap() error { return e.error }

// hold contends for a cell whenever this member is its candidate, or a backup of a primary that is silent, until ctx ends.
func (m *Member) hold(ctx context.Context, s *host.LocalCell, residue cell.Residue) {
	defer func() {
		if m.LocalCell(s.Info.ID) == nil {
			m.replicas.Forget(s.Info.ID)
		}
	}()
	gate := host.Gate{Heartbeat: m.self.Interval}
	for suspicion := firstSuspicion; ctx.Err() == nil; {
		viewed, began := m.viewed.Next(), time.Now()
		view, unready := m.Membership()
		var (
			deposed lease.Deposed
			err     error
		)
		if unready == nil {
			deposed = m.depose(ctx, s.Info)
		}
		if deposed.Generation != 0 || view.Candidate(s.Info.ID) == m.self {
			err = m.FollowSplit(ctx, s.Info, m.holdOnce(ctx, s, residue, deposed))
		}
		if m.LocalCell(s.Info.ID) != s {
			s.Set(nil, err)
			return
		}
		if s.Set(nil, err); errors.Is(err, kv.ErrFenced) {
			m.Metrics.fences.Inc()
			m.Journal.Note("was fenced out of cell %d", s.Info.ID)
			m.Logger.Warn("this node was fenced", "cell", s.Info.ID, "error", err)
		}

		pause := m.self.Interval
		switch held, isHeld := errors.AsType[*lease.HeldError](err); {
		case isHeld:
			// The bucket's clock may be up to a second further on than it shows.
			pause = max(held.Remaining-time.Second, leasePoll)
		case errors.Is(err, replica.ErrTailMissing):
			m.Logger.Warn("a cell is waiting for its replicas", "error", err)
			viewed = m.viewed.Next()
		case err != nil && ctx.Err() == nil:
			gate.Served(time.Since(began))
			pause = gate.After(err)
			m.Logger.Warn("a cell is out of service", "cell", s.Info.ID, "error", err, "retry_in", pause)
			_ = wait.Sleep(ctx, pause) // the loop looks at ctx
			continue
		}
		if m.replicas.Suspects(s.Info.ID) {
			pause, suspicion = min(pause, suspicion), min(2*suspicion, m.self.Interval)
		} else {
			suspicion = firstSuspicion
		}
		select {
		case <-viewed:
		case <-s.Nudge:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// holdOnce opens a cell and serves it. It returns nil if it has handed the cell over.
func (m *Member) holdOnce(ctx context.Context, s *host.LocalCell, residue cell.Residue, deposed lease.Deposed) error {
	writer, err := m.open(ctx, s, residue, deposed)
	if err != nil {
		return host.CellError(s.Info, err)
	}
	s.Set(writer, nil)
	if m.announce.Raise(); s.Info.IsFirst() && m.Keeper != nil {
		m.startKeeper(writer)
	}
	m.Journal.Note("took cell %d, at epoch %d", s.Info.ID, writer.Epoch())
	m.Go(func() { m.splitWhenDue(s.Info, writer) })

	var (
		rival placement.Node
		since time.Time
	)
	why := m.Tend(ctx, s.Info, writer, func() error {
		if candidate := m.rival(s.Info.ID); candidate != rival {
			rival, since = candidate, time.Now()
		}
		if rival.Name == "" || time.Since(since) < steadyBeats*m.self.Interval {
			return nil
		}
		return fmt.Errorf("node %q is its candidate", rival.Name)
	})
	if why != nil {
		m.Logger.Info("handing a cell over", "cell", s.Info.ID, "why", why)
	}

	closing, cancel := context.WithTimeout(context.Background(), host.CloseTimeout)
	defer cancel()
	err = writer.HandOver(closing)
	m.mu.Lock()
	m.released = true
	m.mu.Unlock()
	if m.announce.Raise(); errors.Is(err, wal.ErrSplit) {
		return err
	} else if err != nil {
		return closeError{host.CellError(s.Info, err)}
	}
	return nil
}

func (m *Member) open(ctx context.Context, s *host.LocalCell, residue cell.Residue, deposed lease.Deposed) (*cell.Cell, error) {
	ctx, cancel := wait.Linger(ctx, openGrace)
	defer cancel()
	held, err := m.Holder.Seize(ctx, s.Info.LeaseKey(), deposed)
	if err != nil {
		return nil, err
	}
	config := m.CellConfig()
	config.Residue, config.Replicas = residue, m.replicas
	config.Hooks = cell.Hooks{OnMint: m.spreader.begin, OnDurable: m.Metrics.observeBatch, OnResume: s.Changed.Wake}
	return cell.Open(ctx, config, s.Info, held)
}

// rival returns a cell's candidate, if that is another node and it answers.
func (m *Member) rival(cell uint64) placement.Node {
	view, _ := m.Membership()
	m.mu.Lock()
	defer m.mu.Unlock()
	if candidate := view.Candidate(cell); m.standing.answering[candidate.Address] {
		return candidate
	}
	return placement.Node{}
}
