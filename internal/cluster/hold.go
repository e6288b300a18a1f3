package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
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

// closeFailures returns what went wrong with the cells whose last instance did not close cleanly.
func closeFailures(layout *host.Layout) (err error) {
	for _, local := range layout.LocalCells() {
		if _, failure := local.Get(); errors.As(failure, new(closeError)) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// A holder takes and gives up the cells of a cluster's node.
type holder struct {
	*host.Host
	self      placement.Node
	roster    *membership.Roster
	announcer *membership.Announcer
	replicas  *replica.Node
	Metrics   *Metrics
	Journal   *journal.Journal
	onMint    func(hlc.Timestamp)
	onOpen    func(catalog.Cell, *cell.Cell)
}

// hold contends for a cell whenever this member is its candidate, or a backup of a primary that is silent, until ctx ends.
func (m *holder) hold(ctx context.Context, s *host.LocalCell, residue cell.Residue) {
	defer func() {
		if m.LocalCell(s.Info.ID) == nil {
			m.replicas.Forget(s.Info.ID)
		}
	}()
	gate := host.Gate{Heartbeat: m.self.Interval}
	for suspicion := firstSuspicion; ctx.Err() == nil; {
		viewed, began := m.roster.NextBeat(), time.Now()
		view, unready := m.roster.Current()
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
			viewed = m.roster.NextBeat()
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
func (m *holder) holdOnce(ctx context.Context, s *host.LocalCell, residue cell.Residue, deposed lease.Deposed) error {
	writer, err := m.open(ctx, s, residue, deposed)
	if err != nil {
		return host.CellError(s.Info, err)
	}
	s.Set(writer, nil)
	m.announcer.Announce()
	m.Journal.Note("took cell %d, at epoch %d", s.Info.ID, writer.Epoch())
	m.onOpen(s.Info, writer)

	var (
		rival placement.Node
		since time.Time
	)
	why := m.Tend(ctx, s.Info, writer, func() error {
		if candidate := m.roster.Rival(s.Info.ID); candidate != rival {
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
	m.announcer.AnnounceRelease()
	if errors.Is(err, wal.ErrSplit) {
		return err
	} else if err != nil {
		return closeError{host.CellError(s.Info, err)}
	}
	return nil
}

func (m *holder) open(ctx context.Context, s *host.LocalCell, residue cell.Residue, deposed lease.Deposed) (*cell.Cell, error) {
	ctx, cancel := wait.Linger(ctx, openGrace)
	defer cancel()
	held, err := m.Holder.Seize(ctx, s.Info.LeaseKey(), deposed)
	if err != nil {
		return nil, err
	}
	config := m.CellConfig()
	config.Residue, config.Replicas = residue, m.replicas
	config.Hooks = cell.Hooks{OnMint: m.onMint, OnDurable: m.Metrics.observeBatch, OnResume: s.Changed.Wake}
	return cell.Open(ctx, config, s.Info, held)
}

// depose returns the zero Deposed unless this node is a backup of the cell, and has ended its primary's service.
func (m *holder) depose(ctx context.Context, info catalog.Cell) lease.Deposed {
	if !m.replicas.Suspects(info.ID) {
		return lease.Deposed{}
	}
	deposed, err := m.replicas.Depose(ctx, info.ID, wal.New(m.Bucket, info.Folder()))
	if err != nil {
		// The primary may have ended its view in a split, and died before it had finished that.
		if errors.Is(err, wal.ErrViewOver) {
			err = m.FinishSplit(ctx, info)
		}
		if err != nil {
			m.Logger.Debug("a silent primary was not deposed", "cell", info.ID, "why", err)
		}
		return lease.Deposed{}
	}
	m.Metrics.takeovers.Inc()
	m.Journal.Note("deposed the silent primary of cell %d", info.ID)
	m.Logger.Warn("deposed a silent primary", "cell", info.ID)
	return deposed
}
