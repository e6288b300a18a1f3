// Package authority puts one question: may this writer act at this timestamp?
//
// Several things answer it: a cell's lease, the lease on a node's residue, and the grants of a cell's replicas.
// Each is a promise by someone else to let no successor start for a while, nor below some timestamp. A writer
// acts only while all of those that bind it say yes.
package authority

import (
	"errors"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
)

// An Authority lets a writer serve reads and log records.
type Authority interface {
	// Check returns nil if the writer may use timestamp t at this moment. Its clock has reached t.
	// A refusal is for good, unless it is a LapseError.
	Check(t hlc.Timestamp) error
}

// All is the authority of a writer that needs each of several. The first refusal is its answer.
type All []Authority

// Check implements Authority.
func (all All) Check(t hlc.Timestamp) error {
	for _, a := range all {
		if err := a.Check(t); err != nil {
			return err
		}
	}
	return nil
}

// A LapseError is a refusal that a renewal may end. The writer serves nothing meanwhile, but need not stop.
type LapseError string

func (e LapseError) Error() string { return string(e) }

// IsLapse reports whether err is, or wraps, a LapseError.
func IsLapse(err error) bool {
	_, ok := errors.AsType[LapseError](err)
	return ok
}

// A Window is how far one promise goes. The zero Window covers nothing.
//
// It needs both bounds. Without Until, a writer that was cut off would serve old data after its successor had
// committed. Without Ceiling, a successor with a slow clock could commit below a snapshot that was already
// served: see TestTrapSuccessorWithASlowClockCommitsBelowAServedSnapshot.
type Window struct {
	// Until is when it closes, on the writer's monotonic clock. It is counted from before the request
	// for it was sent, so a slow reply can only shorten it.
	Until time.Duration
	// Ceiling is the highest timestamp that the writer may use. A successor starts above it.
	Ceiling hlc.Timestamp
}

// Covers reports whether the writer may use timestamp t when its monotonic clock reads now.
func (w Window) Covers(t hlc.Timestamp, now time.Duration) bool {
	return now < w.Until && t <= w.Ceiling
}
