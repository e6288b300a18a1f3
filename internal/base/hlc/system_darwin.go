package hlc

import (
	"time"

	"golang.org/x/sys/unix"
)

func (system) Monotonic() time.Duration { return readClock(unix.CLOCK_MONOTONIC) }
