package kv

import (
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// A Gap is the time between a copy's shares of its ancestor and its own first revision.
//
// The copy's clock has passed the revisions in it, but only the ancestor has their commits. A client that
// was shown one would wait for ever to hear that its values are lost, so it is refused, and reads afresh.
type Gap struct {
	// End is below every revision that the copy gives out. It is 0 until the copy is first opened for writing.
	End hlc.Timestamp `json:"end,omitzero"`
}

// InGap reports whether the gap that follows the ancestor has no end yet.
func (a Ancestor) InGap() bool { return a.Gap != nil && a.Gap.End == 0 }

// InGap reports whether the database has had no writer since it was copied.
func (l Lineage) InGap() bool { return slices.ContainsFunc(l.Ancestors, Ancestor.InGap) }

// GapsEnd returns the end of the last gap that has one.
func (l Lineage) GapsEnd() (end hlc.Timestamp) {
	for _, a := range l.Ancestors {
		if a.Gap != nil {
			end = max(end, a.Gap.End)
		}
	}
	return end
}

// GapAt finds a gap in keys that a revision is inside of, and returns its bounds. A reading that
// goes no further than the moment of the copy meets none, since it asks only for what the copy took along.
func (l Lineage) GapAt(keys span.Span, revision, through hlc.Timestamp) (start, end hlc.Timestamp, found bool) {
	for _, a := range slices.Backward(l.Ancestors) {
		if a.Gap == nil {
			continue
		}
		start, end = a.Through(keys.Start), a.Gap.End
		var moment hlc.Timestamp
		for _, share := range a.Shares {
			moment = max(moment, share.Through)
			if keys.Contains(share.Start) {
				start = min(start, share.Through)
			}
		}
		if start < revision && (revision < end || end == 0) && through > moment {
			return start, end, true
		}
	}
	return 0, 0, false
}

// CheckMoment refuses a revision inside a gap. The database would show the copy's moment there, where the caller expects what the original had.
func (l Lineage) CheckMoment(at hlc.Timestamp) error {
	if kept, _, found := l.GapAt(span.Span{}, at, at); found {
		return fmt.Errorf("revision %d is %w: %w: it is a copy, whole up to revision %d (%s), and has nothing from then until it was first written to",
			at, ErrTooOld, ErrGap, kept, kept.Time().Format(time.RFC3339Nano))
	}
	return nil
}

// GapError is the ErrGap that refuses a revision, above the last one that was kept.
func GapError(revision, kept hlc.Timestamp) error {
	return fmt.Errorf("revision %d is %w to go on from: %w, and may lack commits from after %s: read the keys again",
		revision, ErrTooOld, ErrGap, kept.Time().Format(time.RFC3339Nano))
}
