package host

import (
	"errors"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

// FirstPause follows a cell's first fault. A longer backoff says that it keeps failing.
const FirstPause = 2 * time.Second

const longestPause = time.Minute

// A pacer spaces the attempts at a cell that keeps failing. It says nothing of who should hold the cell.
type pacer struct {
	heartbeat time.Duration
	backoff   wait.Backoff
	pause     time.Duration
}

func newPacer(heartbeat time.Duration) *pacer {
	return &pacer{heartbeat: heartbeat, backoff: wait.Backoff{First: FirstPause, Longest: longestPause}}
}

// after returns how long to wait after an attempt that has ended in a fault. Only an attempt that has
// outlasted the pause before it starts the backoff again, so a cell that fails as soon as it opens is tried less and less.
func (p *pacer) after(fault error, lasted time.Duration) time.Duration {
	// In one heartbeat the process learns whether it is still meant to hold the cell.
	if errors.Is(fault, kv.ErrFenced) {
		p.backoff.Reset()
		return p.heartbeat
	}
	if lasted >= p.pause {
		p.backoff.Reset()
	}
	p.pause = p.backoff.Next()
	return p.pause
}
