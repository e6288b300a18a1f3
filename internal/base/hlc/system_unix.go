//go:build linux || darwin

package hlc

import (
	"time"

	"golang.org/x/sys/unix"
)

// System returns this machine's clocks. Go's own monotonic clock stops during
// suspend, which would let a laptop wake up believing in a lease long expired.
func System() Source { return system{} }

type system struct{}

func (system) Wall() time.Time { return time.Now() }

func readClock(id int32) time.Duration {
	var now unix.Timespec
	// The call fails only for an unknown clock or a bad address.
	_ = unix.ClockGettime(id, &now)
	return time.Duration(now.Nano())
}
