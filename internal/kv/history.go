package kv

import (
	"cmp"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
)

// A History is the writes in a span, by revision and then by key. A delete is an Item that is not Live.
type History struct {
	Writes []Item
	// Through is the revision up to which it is complete.
	Through hlc.Timestamp
	// CrossesGap is set if it may pass a time of which a cell has lost commits.
	CrossesGap bool
}

// MergeHistories makes one page of the pages of cells, which are given in key order.
//
// It goes only as far as the least complete of them, or a watch would pass over writes that that cell has yet to report.
// And it ends only between revisions, however large one is, so that no commit is shown in part.
func MergeHistories(pages []History) History {
	merged := History{Through: hlc.Max}
	for _, page := range pages {
		merged.Writes = append(merged.Writes, page.Writes...)
		merged.Through = min(merged.Through, page.Through)
		merged.CrossesGap = merged.CrossesGap || page.CrossesGap
	}
	slices.SortStableFunc(merged.Writes, func(a, b Item) int { return cmp.Compare(a.Revision, b.Revision) })
	size := 0
	for i, write := range merged.Writes {
		if size >= PageBytes && write.Revision > merged.Writes[i-1].Revision {
			merged.Through = min(merged.Through, write.Revision-1)
		}
		if write.Revision > merged.Through {
			merged.Writes = merged.Writes[:i]
			break
		}
		size += len(write.Key) + len(write.Value)
	}
	return merged
}
