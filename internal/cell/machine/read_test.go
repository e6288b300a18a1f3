package machine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
)

func describePlan(p ReadPlan) string {
	text := "the LSM"
	switch {
	case p.WaitFor != nil:
		return fmt.Sprint("waits for ", p.WaitFor.age)
	case p.Item != nil:
		text = fmt.Sprint("version ", p.Item.Revision)
	}
	if p.After != 0 {
		text += fmt.Sprint(" after ", p.After)
	}
	return text
}

func TestReads(t *testing.T) {
	// Each step takes the next of the timestamps 110, 120 and so on.
	put := func(c *stand) { c.commit(tx{n: int64(c.now), writes: "b"}) }
	stage := func(c *stand) { c.stage(tx{n: 5, reads: "r", writes: "b"}) }
	apply := func(c *stand) { c.applyStage(tx{n: 5}) } // at 120, by a record at 130
	flush := (*stand).flush
	raise := func(c *stand) { c.raise(Horizon{Versions: 125}) }
	warm := func(c *stand) { c.Warm(c.lsm.versions(keysIn("b"))[0]) }
	type steps []func(*stand)

	for _, tc := range []struct {
		name    string
		history steps
		keys    string
		at      hlc.Timestamp
		kind    ReadKind
		want    string
	}{
		{"a stage at the snapshot", steps{stage}, "b", 110, PointRead, "waits for 5"},
		{"a stage in the range", steps{stage, flush}, "a-c", 110, RangeRead, "waits for 5"},
		{"a stage, read speculatively", steps{stage}, "b", 110, SpeculativeRead, "waits for 5"},
		{"a stage above the snapshot", steps{stage}, "b", 109, PointRead, "the LSM"},
		{"a stage that only reads the key", steps{stage}, "r", 110, PointRead, "the LSM"},
		{"a stage that is applied in flight is durable already", steps{stage, apply}, "b", 120, PointRead, "version 120"},
		{"a range over that needs it in the LSM", steps{stage, apply}, "a-c", 120, RangeRead, "the LSM after 130"},

		{"a write in flight", steps{put}, "b", 110, PointRead, "the LSM after 110"},
		{"a write in flight, read speculatively", steps{put}, "b", 110, SpeculativeRead, "version 110 after 110"},
		{"a write in flight in the range", steps{put}, "a-c", 110, RangeRead, "the LSM after 110"},
		{"a write in flight outside the range", steps{put}, "a-b", 110, RangeRead, "the LSM"},
		{"a write in flight above the snapshot", steps{put}, "b", 109, SpeculativeRead, "the LSM"},
		{"a write in flight that a later one hides", steps{put, put}, "b", 110, SpeculativeRead, "the LSM after 120"},
		{"an applied write that one in flight hides", steps{put, flush, put}, "b", 110, PointRead, "the LSM"},

		{"a key that was written once", steps{put, flush}, "b", 110, PointRead, "the LSM"},
		{"a key that was read before", steps{put, flush, warm}, "b", 110, PointRead, "version 110"},
		{"a key that was written while it was read", steps{put, flush, put, warm}, "b", 120, PointRead, "the LSM after 120"},
		{"a hot key", steps{put, put, flush}, "b", 120, PointRead, "version 120"},
		{"a hot key at an earlier snapshot", steps{put, put, flush}, "b", 119, PointRead, "the LSM"},
		{"a hot key that was written again", steps{put, put, flush, put, flush}, "b", 130, PointRead, "version 130"},
		{"a hot key below the horizon", steps{put, put, raise, flush}, "b", 120, PointRead, "the LSM"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newStand(t)
			for _, step := range tc.history {
				step(c)
			}
			require.Equal(t, tc.want, describePlan(c.PlanRead(keysIn(tc.keys), tc.at, tc.kind)))
		})
	}
}

func TestARangeReadWaitsForTheLastOfItsWritesInFlight(t *testing.T) {
	c := newStand(t)
	c.commit(tx{n: 1, writes: "a"})
	last := c.commit(tx{n: 2, writes: "b"})
	c.commit(tx{n: 3, writes: "z"})
	require.Equal(t, last, c.PlanRead(keysIn("a-c"), c.now, RangeRead).After)
}

func TestMemoryHoldsWritesOnlyWhileAPinNeedsThem(t *testing.T) {
	c := newStand(t)
	bookmark := c.Bookmark()
	c.commit(tx{n: 1, writes: "a b"})
	c.flush()
	require.Equal(t, 2, c.recent.writes.Len())
	c.Release(bookmark)
	require.Zero(t, c.recent.writes.Len())
	require.Empty(t, c.recent.decisions)
}

func TestWhenACellIsQuiet(t *testing.T) {
	for _, tc := range []struct {
		name           string
		step           func(*stand)
		after, through hlc.Timestamp
		want           bool
	}{
		{"after its last write", func(c *stand) { c.commit(tx{n: 1, writes: "a"}) }, 110, 200, true},
		{"not before it", func(c *stand) { c.commit(tx{n: 1, writes: "a"}) }, 109, 200, false},
		{"not with a stage that may commit by then", func(c *stand) { c.stage(tx{n: 1, writes: "a"}) }, 150, 200, false},
		{"not with a stage that has been applied", func(c *stand) { c.stage(tx{n: 1, writes: "a"}); c.applyStage(tx{n: 1}) }, 115, 200, false},
		{"not below the horizon", func(c *stand) { c.raise(Horizon{Versions: 80}) }, 79, 200, false},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			tc.step(c)
			befall()
			require.Equal(t, tc.want, c.Quiet(tc.after, tc.through))
		})
	}
}
