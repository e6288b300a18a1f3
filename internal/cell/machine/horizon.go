package machine

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A Horizon says how far back a cell remembers.
type Horizon struct {
	// No snapshot below Versions is served or validated.
	Versions hlc.Timestamp
	// No transaction minted below Decisions is decided.
	Decisions hlc.Timestamp
}

// Admit refuses a snapshot whose versions may have been swept. A read of it would miss values, and a
// validation would miss a key that was written and then deleted: see TestAConflictIsNotMissedBecauseItWasSwept.
func (h Horizon) Admit(snapshot hlc.Timestamp) error {
	if snapshot < h.Versions {
		return fmt.Errorf("revision %d is %w: history is kept from revision %d (%s)",
			snapshot, kv.ErrTooOld, h.Versions, h.Versions.Time().Format(time.RFC3339))
	}
	return nil
}

// ForgottenRows returns the rows of the decisions that lie below the horizon.
func (h Horizon) ForgottenRows() span.Span {
	return span.Span{Start: []byte{decisionSpace}, End: binary.BigEndian.AppendUint64([]byte{decisionSpace}, uint64(h.Decisions))}
}

// Horizon returns the one in force.
func (s *State) Horizon() Horizon { return s.horizon }

// RaiseHorizon returns the record that moves the horizon up to h, and where it then is.
// It never moves back, even if the retention grows, since what lay below it is gone.
func (m *Machine) RaiseHorizon(h Horizon) (*Record, Horizon) {
	h.Versions = max(h.Versions, m.state.horizon.Versions)
	h.Decisions = max(h.Decisions, m.state.horizon.Decisions)
	return &Record{kind: horizonRecord, horizon: h}, h
}
