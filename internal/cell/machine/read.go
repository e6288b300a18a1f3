package machine

import (
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A ReadKind says which answers a read can take from memory.
type ReadKind int

const (
	// RangeRead takes none.
	RangeRead ReadKind = iota
	// PointRead is of one key, and takes a version that is durable.
	PointRead
	// SpeculativeRead is of one key, and also takes a version that is on its way to the log.
	SpeculativeRead
)

// A ReadPlan says how to answer a read.
type ReadPlan struct {
	// WaitFor, if it is set, is all that the plan says: make another once that lock is released.
	WaitFor *Lock
	// Item is the answer, if memory has it, and must not be changed. Otherwise the LSM gives it.
	Item *kv.Item
	// After is the timestamp of a record that is not yet applied, or 0. The LSM is to be read only
	// once it is. An Item comes with one only to a speculative read, and holds only if that record becomes durable.
	After hlc.Timestamp
}

// PlanRead plans a read of keys at a snapshot. Every record that is appended from here on must be above the snapshot.
func (m *Machine) PlanRead(keys span.Span, at hlc.Timestamp, kind ReadKind) ReadPlan {
	if invariant.Enabled {
		m.audit.noteRead(at)
	}
	// A stage commits above its prepare timestamp, so only one at or below the snapshot matters. That one may be
	// visible in another cell already: see TestAReaderWaitsForAStageAtOrBelowItsSnapshotAndIgnoresALaterOne.
	for _, staged := range m.state.stages {
		if staged.record.at <= at && staged.lock.changes(span.Set{keys}) {
			return ReadPlan{WaitFor: &staged.lock}
		}
	}
	var item *kv.Item
	if kind != RangeRead {
		item = m.visible(keys.Start, at)
	}
	switch write := m.recent.lastUnapplied(keys, at); {
	case write == nil, item != nil && write.decided:
		return ReadPlan{Item: item}
	case kind == SpeculativeRead:
		return ReadPlan{Item: item, After: write.logged}
	default:
		return ReadPlan{After: write.logged}
	}
}

// visible returns the version of key that a snapshot sees, if that is the newest and memory has it.
func (m *Machine) visible(key []byte, at hlc.Timestamp) *kv.Item {
	item, ok := m.recent.newest(key)
	if !ok || item.Revision > at || at < m.state.horizon.Versions {
		return nil
	}
	return item
}

// Quiet reports that no key has a version above after, nor can get one up to through, and that the history from
// there is whole. As after PlanRead, every record that is appended from here on must be above through.
func (m *Machine) Quiet(after, through hlc.Timestamp) bool {
	if m.written > after || after < m.state.horizon.Versions {
		return false
	}
	return m.PlanRead(span.Span{}, through, RangeRead).WaitFor == nil
}
