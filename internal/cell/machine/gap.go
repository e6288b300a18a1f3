package machine

import (
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

// A gap is a time of which a cell has given up the commits, as an operator has allowed. Neither end is in it.
//
// A client that was shown a revision inside may hold values that the cell has lost. No event would
// ever correct them, so its watch is refused, and it reads afresh: see TestTrapAWatchResumesFromALostTail.
type gap struct{ start, end hlc.Timestamp }

// Gaps are all of a cell's, up to some record. Later records do not change them.
type Gaps []gap

// Gaps returns those so far. Only replay adds one, so a serving writer's never change.
func (s *State) Gaps() Gaps { return s.gaps }

// History returns the page that read gives of the writes above after, unless that is inside a gap.
func (all Gaps) History(after hlc.Timestamp, read func() (kv.History, error)) (kv.History, error) {
	for _, g := range all {
		if g.start < after && after < g.end {
			return kv.History{}, kv.GapError(after, g.start)
		}
	}
	h, err := read()
	h.CrossesGap = slices.ContainsFunc(all, func(g gap) bool { return after <= g.start && g.start < h.Through })
	return h, err
}

// addGap takes a loss record. A stage that was open at the loss may have been shown at any revision above its own.
func (s *State) addGap(batch *pebble.Batch, previous, loss hlc.Timestamp) error {
	g := gap{start: previous, end: loss}
	for _, staged := range s.stages {
		g.start = min(g.start, staged.record.at)
	}
	s.gaps = append(s.gaps, g)
	var value codec.Encoder
	value.Int(int64(g.start))
	value.Int(int64(g.end))
	return batch.Set(binary.BigEndian.AppendUint64([]byte{gapSpace}, uint64(g.end)), value, nil)
}

func loadGaps(rows Rows) (Gaps, error) {
	values, err := rows.Values(wholeSpace(gapSpace))
	if err != nil {
		return nil, err
	}
	var all Gaps
	for _, value := range values {
		d := codec.NewDecoder(value)
		all = append(all, gap{start: decodeTimestamp(d), end: decodeTimestamp(d)})
		if err := d.Finish(); err != nil {
			return nil, err
		}
	}
	return all, nil
}
