package mvcc

import (
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// revisionsProperty names the range of revisions that a table's index has for each block. A table that lacks it is read whole.
const revisionsProperty = "picket.revisions"

// NoteRevisions is for Pebble's BlockPropertyCollectors.
func NoteRevisions() pebble.BlockPropertyCollector {
	return sstable.NewBlockIntervalCollector(revisionsProperty, revisionMapper{}, nil)
}

type revisionMapper struct{}

// MapPointKey also counts the deletes of a sweep, so no version is seen without the delete that removes it.
func (revisionMapper) MapPointKey(key sstable.InternalKey, _ []byte) (sstable.BlockInterval, error) {
	if len(key.UserKey) == 0 || key.UserKey[0] != versionSpace {
		return sstable.BlockInterval{}, nil
	}
	_, revision, _, err := cut(key.UserKey)
	return sstable.BlockInterval{Lower: uint64(revision), Upper: uint64(revision) + 1}, err
}

func (revisionMapper) MapRangeKeys(sstable.Span) (sstable.BlockInterval, error) {
	return sstable.BlockInterval{}, nil
}

// changedBlocks is bounds for an iterator that may leave out any version which is not above a revision.
func changedBlocks(s span.Span, after hlc.Timestamp) *pebble.IterOptions {
	o := bounds(s)
	o.PointKeyFilters = []pebble.BlockPropertyFilter{sstable.NewBlockIntervalFilter(revisionsProperty, uint64(max(after, 0))+1, math.MaxUint64, nil)}
	return o
}
