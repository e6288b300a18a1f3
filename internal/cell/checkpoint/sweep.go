package checkpoint

import (
	"context"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

const (
	// minMemory is the least time for which a decision can be asked about, whatever the retention.
	minMemory = 10 * time.Minute

	// Swept versions are compacted away once they are a quarter of the tables, and this much.
	minWaste = 64 << 10
)

// A Sweeper removes the versions and decisions that are older than the retention.
type Sweeper struct {
	Writer
	Bucket bucket.Client
	// RaiseHorizon logs a horizon at or above h, and returns it once it is durable.
	RaiseHorizon func(ctx context.Context, h machine.Horizon) (machine.Horizon, error)
	// OnSwept is called when the LSM may have changed.
	OnSwept func()
}

// Start sweeps from time to time, until the service ends or stop is called. stop waits for a sweep that is running.
func (s *Sweeper) Start() (stop func()) {
	ctx, cancel := context.WithCancel(s.Service.Life())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for wait.Sleep(ctx, s.upkeepInterval()) == nil {
			s.sweepOrHalt(ctx)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// SweepBriefly is for a cell that is about to close. A failure ends the service.
func (s *Sweeper) SweepBriefly(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, tidyTime)
	defer cancel()
	s.sweepOrHalt(ctx)
}

func (s *Sweeper) sweepOrHalt(ctx context.Context) {
	if err := s.sweep(ctx); err != nil && ctx.Err() == nil && !authority.IsLapse(err) {
		s.Service.Halt(fmt.Errorf("remove old versions: %w", err))
	}
}

// sweep logs a new horizon and then removes what lies below it. With nothing there it writes nothing.
// In the other order, a read could find a version gone and still pass its check of the horizon.
func (s *Sweeper) sweep(ctx context.Context) error {
	if stale, err := s.holdsBelow(s.horizonFor(s.Retention)); err != nil || !stale {
		return err
	}
	// Another process may have made the retention longer since this one started: see TestAWriterThatComesBackKeepsALongerRetention.
	settings, err := catalog.ReadSettings(ctx, s.Bucket)
	if err != nil {
		s.Logger.Warn("old versions are left for the next sweep", "error", err)
		return nil
	}
	h := s.horizonFor(time.Duration(settings.Retention))
	if stale, err := s.holdsBelow(h); err != nil || !stale {
		return err
	}
	defer s.OnSwept()
	h, err = s.RaiseHorizon(ctx, h)
	if err != nil {
		return err
	}
	if err := s.removeBelow(ctx, h); err != nil {
		return err
	}
	return s.reclaim(ctx)
}

func (s *Sweeper) horizonFor(retention time.Duration) machine.Horizon {
	now := s.Clock.Physical()
	return machine.Horizon{Versions: max(0, now.Add(-retention)), Decisions: max(0, now.Add(-max(retention, minMemory)))}
}

func (s *Sweeper) holdsBelow(h machine.Horizon) (found bool, err error) {
	err = s.LSM.Use(func(db *pebble.DB) (err error) {
		found, err = mvcc.Unswept(db, h.Versions)
		if !found && err == nil {
			found, err = mvcc.Rows{DB: db}.Any(h.ForgottenRows())
		}
		return err
	})
	return found, err
}

func (s *Sweeper) removeBelow(ctx context.Context, h machine.Horizon) error {
	return s.LSM.Rewrite(func(r pebble.Reader, apply func(*pebble.Batch) error) error {
		return mvcc.Sweep(r, s.Keys, h.Versions, func(batch *pebble.Batch) error {
			if err := apply(batch); err != nil {
				return err
			}
			return context.Cause(ctx)
		})
	})
}

func (s *Sweeper) reclaim(ctx context.Context) error {
	return s.LSM.Use(func(db *pebble.DB) error {
		waste, err := mvcc.Waste(db)
		if err != nil || waste < max(minWaste, s.LSM.Size()/4) {
			return err
		}
		return mvcc.Compact(ctx, db)
	})
}
