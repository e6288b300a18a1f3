package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/bucket"
)

// A Gap is the time between a copy's shares of its ancestor and its own first revision.
//
// The copy's clock has passed the revisions in it, but only the ancestor has their commits. A client that
// was shown one would wait for ever to hear that its values are lost, so it is refused, and reads afresh.
type Gap struct {
	// End is below every revision that the copy gives out. It is 0 until the copy is first opened for writing.
	End hlc.Timestamp `json:"end,omitzero"`
}

func (a Ancestor) inGap() bool { return a.Gap != nil && a.Gap.End == 0 }

// InGap reports whether the database has had no writer since it was copied.
func (l Lineage) InGap() bool { return slices.ContainsFunc(l.Ancestors, Ancestor.inGap) }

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

// EndGaps ends those that are open at now, unless another writer has done so, and returns the lineage.
func EndGaps(ctx context.Context, c bucket.Client, now hlc.Timestamp) (Lineage, error) {
	stored, err := bucket.UpdateText(ctx, c, cellsKey, readLayout, func(current bucket.Text[storedLayout]) (storedLayout, error) {
		if !current.Value.Lineage.InGap() {
			return current.Value, errSettled
		}
		for _, a := range current.Value.Lineage.Ancestors {
			if a.inGap() {
				a.Gap.End = now
			}
		}
		return current.Value, nil
	})
	if errors.Is(err, errSettled) {
		err = nil
	}
	return stored.Value.Lineage, err
}
