package rig

import (
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
)

// CountLooks returns a clock that counts each reading of its monotonic time, and so each check of a lease.
func CountLooks(source hlc.Source, looks *atomic.Int64) hlc.Source {
	return countingClock{source, looks}
}

type countingClock struct {
	hlc.Source
	looks *atomic.Int64
}

func (c countingClock) Monotonic() time.Duration {
	c.looks.Add(1)
	return c.Source.Monotonic()
}
