package tables

import "github.com/cockroachdb/pebble/v2"

// A scheduler is Pebble's own, but starts no compaction after a fault. Pebble would
// retry the one that failed, with no pause, for as long as the store stayed open.
type scheduler struct {
	*pebble.ConcurrencyLimitScheduler
	fs *tableFS
}

// The constructor is the only one that is exported. What it leaves out is a poll for a limit that has risen, and this one never does.
func newScheduler(fs *tableFS) scheduler {
	return scheduler{pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest(), fs}
}

func (s scheduler) Register(goroutines int, db pebble.DBForCompaction) {
	s.ConcurrencyLimitScheduler.Register(goroutines, scheduled{db, s.fs})
}

type scheduled struct {
	pebble.DBForCompaction
	fs *tableFS
}

func (s scheduled) GetAllowedWithoutPermission() int {
	if s.fs.ctx.Err() != nil {
		return 0
	}
	return s.DBForCompaction.GetAllowedWithoutPermission()
}
