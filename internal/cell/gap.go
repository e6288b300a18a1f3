package cell

import (
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// A gap is a time of which a cell has given up the commits, as an operator has allowed. Neither end is in it.
//
// A client that was shown a revision inside may hold values that the cell has lost. No event would
// ever correct them, so its watch is refused, and it reads afresh: see TestTrapAWatchResumesFromALostTail.
type gap struct{ start, end hlc.Timestamp }

type gaps []gap

// addGap takes a loss record. A stage that was open at the loss may have been shown at any revision above its own.
func (s *state) addGap(batch *pebble.Batch, previous, loss hlc.Timestamp) error {
	g := gap{start: previous, end: loss}
	for _, staged := range s.stages {
		g.start = min(g.start, staged.at)
	}
	s.gaps = append(s.gaps, g)
	var value codec.Encoder
	value.Int(int64(g.start))
	value.Int(int64(g.end))
	return batch.Set(binary.BigEndian.AppendUint64([]byte{gapSpace}, uint64(g.end)), value, nil)
}

func loadGaps(r pebble.Reader) (all gaps, _ error) {
	err := mvcc.Iterate(r, &pebble.IterOptions{LowerBound: []byte{gapSpace}, UpperBound: []byte{gapSpace + 1}}, func(it *pebble.Iterator) error {
		for ok := it.First(); ok; ok = it.Next() {
			d := codec.NewDecoder(it.Value())
			all = append(all, gap{decodeTimestamp(d), decodeTimestamp(d)})
			if err := d.Finish(); err != nil {
				return err
			}
		}
		return nil
	})
	return all, err
}

// readHistory is mvcc.ReadHistory that does not start inside a gap.
func (all gaps) readHistory(r pebble.Reader, keys span.Span, after, through hlc.Timestamp) (kv.History, error) {
	for _, g := range all {
		if g.start < after && after < g.end {
			return kv.History{}, kv.GapError(after, g.start)
		}
	}
	h, err := mvcc.ReadHistory(r, keys, after, through)
	h.CrossesGap = slices.ContainsFunc(all, func(g gap) bool { return after <= g.start && g.start < h.Through })
	return h, err
}
