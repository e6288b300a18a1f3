package hlc

import "time"

// A Source is a machine's two clocks.
type Source interface {
	// Wall may step in either direction.
	Wall() time.Time
	// Monotonic never steps, and runs while the machine is suspended.
	Monotonic() time.Duration
}

// Runtime is a Source that follows package time, and so the virtual time of testing/synctest.
type Runtime struct {
	start time.Time
	skew  time.Duration
}

// NewRuntime returns a source whose wall clock is off by skew.
func NewRuntime(skew time.Duration) Runtime { return Runtime{start: time.Now(), skew: skew} }

// Wall implements Source.
func (r Runtime) Wall() time.Time { return time.Now().Add(r.skew) }

// Monotonic implements Source.
func (r Runtime) Monotonic() time.Duration { return time.Since(r.start) }
