package hlc

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Go's monotonic clock is quick to read, but stops during suspend, where CLOCK_BOOTTIME takes a
// system call. The kernel adds each suspend to that and to the wall clock at the same moment. So their
// difference is read again only once the wall clock has moved against Go's.
type suspension struct {
	// wallLead is how far the wall clock was ahead of Go's when bootLead was measured.
	wallLead, bootLead time.Duration
}

// leadJitter is the most suspend that can go unnoticed.
const leadJitter = 200 * time.Microsecond

var (
	started   = time.Now()
	suspended atomic.Pointer[suspension]
)

func (system) Monotonic() time.Duration {
	now := time.Now()
	return suspendProof(&suspended, now.Sub(started), time.Duration(now.UnixNano()), measureBootLead)
}

// measureBootLead reads the clocks in an order in which a delay makes the lead too small, and so takes the greatest.
func measureBootLead() (lead time.Duration) {
	for range 3 {
		boot := readClock(unix.CLOCK_BOOTTIME)
		lead = max(lead, boot-time.Since(started))
	}
	return lead
}

func suspendProof(known *atomic.Pointer[suspension], running, wall time.Duration, measure func() time.Duration) time.Duration {
	for {
		old := known.Load()
		if old != nil && (wall-running-old.wallLead).Abs() <= leadJitter {
			return running + old.bootLead
		}
		next := &suspension{wall - running, measure()}
		if old != nil {
			next.bootLead = max(next.bootLead, old.bootLead)
		}
		if known.CompareAndSwap(old, next) {
			return running + next.bootLead
		}
	}
}
