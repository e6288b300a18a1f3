package tables

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// An LSM is left as it was opened while level 0 has no more than idleTables, each of which may cost the
// first read a request, and until it is flushed or has been given idleBytes.
const idleTables, idleBytes = 16, 2 << 20

// A scheduler is Pebble's own, but starts no compaction before it is told to. Pebble's Open would wait for one, and a
// node that has only taken a cell over would download it: see TestAnLSMThatIsOnlyReadCompactsNothing.
// Nor does it after a fault: Pebble would retry the one that failed, with no pause, for as long as the LSM stayed open.
type scheduler struct {
	*pebble.ConcurrencyLimitScheduler
	fs      *tableFS
	started atomic.Bool
	written atomic.Int64
}

// Pebble exports only the constructor for tests. That leaves out a poll for a limit that has risen, which start makes up for.
func newScheduler(fs *tableFS) *scheduler {
	return &scheduler{ConcurrencyLimitScheduler: pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest(), fs: fs}
}

// start hands a grant straight back, which gives it to the compaction that has been waiting.
func (s *scheduler) start() {
	already := s.started.Swap(true)
	if already {
		return
	}
	if granted, grant := s.TrySchedule(); granted {
		grant.Done()
	}
}

// noteWrite starts it once the LSM has taken idleBytes.
func (s *scheduler) noteWrite(bytes int) {
	written := s.written.Add(int64(bytes))
	if written > idleBytes {
		s.start()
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
	if !s.by.started.Load() || s.by.fs.ctx.Err() != nil {
		return 0
	}
	return s.DBForCompaction.GetAllowedWithoutPermission()
}
