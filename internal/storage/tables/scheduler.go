package tables

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// A scheduler is Pebble's own, but starts no compaction before the LSM is open, since Pebble's Open would wait for it.
// Nor does it after a fault: Pebble would retry the one that failed, with no pause, for as long as the LSM stayed open.
type scheduler struct {
	*pebble.ConcurrencyLimitScheduler
	fs     *tableFS
	opened atomic.Bool
}

// Pebble exports only the constructor for tests. That leaves out a poll for a limit that has risen, which start makes up for.
func newScheduler(fs *tableFS) *scheduler {
	return &scheduler{ConcurrencyLimitScheduler: pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest(), fs: fs}
}

// start hands a grant straight back, which gives it to the compaction that has been waiting.
func (s *scheduler) start() {
	s.opened.Store(true)
	if granted, grant := s.TrySchedule(); granted {
		grant.Done()
	}
}

func (s *scheduler) Register(goroutines int, db pebble.DBForCompaction) {
	s.ConcurrencyLimitScheduler.Register(goroutines, scheduled{db, s})
}

type scheduled struct {
	pebble.DBForCompaction
	by *scheduler
}

func (s scheduled) GetAllowedWithoutPermission() int {
	if !s.by.opened.Load() || s.by.fs.ctx.Err() != nil {
		return 0
	}
	return s.DBForCompaction.GetAllowedWithoutPermission()
}
