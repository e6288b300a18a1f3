package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

const maxStoreOffset = 30 * time.Second

// run keeps the member in the cluster whenever it is fit to be.
func (m *Member) run() {
	for err := error(nil); ; err = m.fit(m.life) {
		if err == nil {
			err = m.serveTenure()
		}
		if m.life.Err() != nil {
			return
		}
		m.update(func(s *standing) { s.unready = err })
		if m.Emptied().Err() != nil {
			return
		}
		m.Logger.Warn("this node is out of the cluster", "error", err)
		if wait.Sleep(m.life, m.self.Interval) != nil {
			return
		}
	}
}

// fit returns nil if a member that is not in the view may enter it.
func (m *Member) fit(ctx context.Context) error {
	now, err := m.Bucket.Now(ctx)
	if err != nil {
		return err
	}
	ahead := m.Clock().Read().Physical.Sub(now)
	if err := m.look(ctx, now); err != nil {
		return err
	}
	greetings := m.greet(ctx)
	if err := errors.Join(m.checkPeers(greetings, true), m.keepTime(greetings)); err != nil {
		return err
	}
	// No peer may have answered. A lease taken by a clock that is far ahead would keep every later writer waiting for as long.
	if ahead.Abs() > maxStoreOffset {
		return fmt.Errorf("the clock is %s the store's, and the limit is %s: set the one that is wrong", describeOffset(ahead), maxStoreOffset)
	}
	return nil
}

// look refreshes the view of a member that is not in it.
func (m *Member) look(ctx context.Context, now time.Time) error {
	view, err := placement.Look(ctx, m.Bucket, now)
	if err == nil {
		m.update(func(s *standing) { s.view = view })
	}
	return err
}

// serveTenure holds a residue, a place in the view, and cells. It gives up all three before it returns why.
func (m *Member) serveTenure() error {
	residue, err := m.acquireResidue()
	if err != nil {
		return err
	}
	tenure, end := context.WithCancelCause(m.life)
	defer end(nil)
	defer context.AfterFunc(m.Emptied(), func() { end(context.Cause(m.Emptied())) })()
	// The cells go only after the heartbeat has, so that their next writers know themselves at once.
	seated, unseat := context.WithCancel(context.WithoutCancel(tenure))
	var group sync.WaitGroup
	group.Go(func() { m.EachCell(seated, func(ctx context.Context, s *host.LocalCell) { m.hold(ctx, s, residue) }) })
	group.Go(func() { end(m.watchClock(tenure)) })
	group.Go(func() {
		if wait.For(tenure, residue.Lease.Done()) == nil {
			end(fmt.Errorf("its share of the revisions: %w", residue.Lease.Err()))
		}
	})

	m.beat(tenure)
	cause := context.Cause(tenure)
	m.update(func(s *standing) { s.unready = cause })
	leaving, cancel := context.WithTimeout(m.reach, m.self.Interval)
	defer cancel()
	// It looks once more, since a node that has only just come must hear of the cells too.
	if err := errors.Join(m.self.Leave(leaving, m.Bucket), m.look(leaving, m.Clock().Read().Physical.Add(-maxStoreOffset))); err != nil {
		m.Logger.Warn("the heartbeat is left to run out", "error", err)
	}
	unseat()
	group.Wait()
	m.tellAll(true)
	if err := residue.Lease.Release(m.reach); err != nil {
		m.Logger.Warn("the lease on its share of the revisions is left to run out", "error", err)
	}
	return cause
}

// beat keeps the heartbeat and the view fresh until ctx ends.
func (m *Member) beat(ctx context.Context) {
	// A heartbeat in flight is seen through, or it could land after the one that removes it.
	lingering, stop := wait.Linger(ctx, m.self.Interval)
	defer stop()
	for ctx.Err() == nil {
		began := m.Clock().Monotonic()
		attempt, cancel := context.WithTimeout(lingering, placement.LiveIntervals*m.self.Interval)
		view, err := m.self.Beat(attempt, m.Bucket, m.completeness())
		cancel()
		old, out := m.Membership()
		m.update(func(s *standing) {
			if s.viewErr = err; err == nil {
				s.view, s.viewedAt, s.unready = view, began, nil
			}
		})
		switch {
		case err != nil && ctx.Err() == nil:
			m.Logger.Warn("a heartbeat failed", "error", err)
		case err == nil && out != nil:
			m.Logger.Info("this node is in the cluster", "nodes", view)
			m.Go(func() { m.tellAll(true) })
		case err == nil && !slices.Equal(old, view):
			m.Logger.Info("the cluster has changed", "nodes", view)
		}
		m.viewed.Wake()
		m.outdated.Raise()
		_ = wait.AtMost(ctx, m.lookAgain, began+m.self.Interval-m.Clock().Monotonic()) // the loop looks at ctx
	}
}

// completeness is of the cells that the member holds. Their leases say it too, but too seldom for a reader to wait for.
func (m *Member) completeness() placement.Completeness {
	complete := placement.Completeness{}
	for _, s := range m.LocalCells() {
		if writer, _ := s.Get(); writer != nil {
			complete[s.Info.ID] = writer.Complete()
		}
	}
	return complete
}

// acquireResidue starts from one that follows from the name, which a restart is likely to find free.
// Residue 0 is for a process that holds every cell.
func (m *Member) acquireResidue() (cell.Residue, error) {
	const leased = hlc.Residues - 1
	for i := range uint64(leased) {
		number := 1 + int((xxhash.Sum64String(m.Name)%leased+i)%leased)
		key := catalog.ResidueKey(number)
		if err := lease.Create(m.life, m.Bucket, key, 0); err != nil {
			return cell.Residue{}, err
		}
		if held, err := m.Holder.Acquire(m.life, key); !errors.Is(err, kv.ErrNotCellWriter) && !errors.Is(err, lease.ErrClockBehind) {
			return cell.Residue{Number: number, Lease: held}, err
		}
	}
	return cell.Residue{}, fmt.Errorf("%d nodes are running, and a cluster has room for no more", leased)
}
