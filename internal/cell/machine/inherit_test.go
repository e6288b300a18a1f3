package machine

import (
	"maps"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/wal"
)

// parent has one of everything that a cell keeps. Its keys are a to z.
func parent(t *testing.T) *stand {
	c := newStand(t)
	c.commit(tx{n: 11, epoch: 1, home: "a", writes: "a x"})                              // at 110
	c.commit(tx{n: 12, epoch: 1, home: "b", writes: "b", participants: []string{"far"}}) // at 120
	c.resolve(tx{n: 13, epoch: 1, home: "a"})
	c.stage(tx{n: 14, epoch: 1, reads: "k-p", writes: "c y"})
	c.stage(tx{n: 15, epoch: 1, writes: "d"})
	c.log(c.Guard("node", 1))
	c.raise(Horizon{Versions: 50, Decisions: 10})
	c.flush()
	return c
}

func TestWhatAChildInherits(t *testing.T) {
	for _, tc := range []struct {
		name, keys string
		tx         tx
		want       string
	}{
		{"a commit", "-m", tx{n: 11, epoch: 1, home: "a"}, "already at 110"},
		{"a commit whose home went to its sibling", "m-", tx{n: 11, epoch: 1, home: "a"}, "already at 110"},
		{"an undelivered commit whose home went to its sibling", "m-", tx{n: 12, epoch: 1, home: "b"}, "already at 120"},
		{"an abort", "-m", tx{n: 13, epoch: 1, home: "a"}, "aborted"},
		{"a guard", "m-", tx{n: 20, writes: "z"}, "guarded"},
		{"the horizon of versions", "m-", tx{n: 20, epoch: 1, reads: "z", snapshot: 49}, "too old"},
		{"the horizon of decisions", "m-", tx{n: 9, epoch: 1}, "too old, outcome unknown"},
		{"its versions", "m-", tx{n: 20, epoch: 1, reads: "x", snapshot: 100}, "conflict"},
		{"a lock on a write", "m-", tx{n: 20, epoch: 1, writes: "y"}, "waits for 14"},
		{"the left part of a lock on a range", "-m", tx{n: 20, epoch: 1, writes: "l"}, "waits for 14"},
		{"the right part of it", "m-", tx{n: 20, epoch: 1, writes: "n"}, "waits for 14"},
		{"no lock on its sibling's keys", "m-", tx{n: 20, epoch: 1, writes: "c d l"}, "logged"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			require.Equal(t, tc.want, describe(parent(t).child(tc.keys).tryCommit(tc.tx)))

			successor := parent(t).child(tc.keys)
			successor.reopen()
			require.Equal(t, tc.want, describe(successor.tryCommit(tc.tx)))
		})
	}
}

func TestEachChildFinishesItsOwnPart(t *testing.T) {
	for _, tc := range []struct {
		keys        string
		undelivered []int64
		versions    string
	}{
		{"-m", []int64{12}, "a=11@110 b=12@120 c=14@180"},
		{"m-", nil, "x=11@110 y=14@180"},
	} {
		t.Run(tc.keys, func(t *testing.T) {
			c := parent(t).child(tc.keys)
			c.reopen()
			require.EqualValues(t, 170, c.state.Clock())
			require.Equal(t, []int64{14, 15}, minted(c.state.Staged()), "a stage stays even where it has no key")
			require.Equal(t, tc.undelivered, minted(slices.Collect(c.state.Undelivered)))
			c.applyStage(tx{n: 14, epoch: 1})
			require.Equal(t, tc.versions, c.history("a-"))
		})
	}
}

func TestACopyHasTheDecisionsAndNothingUnfinished(t *testing.T) {
	c := parent(t)
	var batch pebble.Batch
	require.NoError(t, c.state.Export(125, wal.First, nil, &batch))
	c.lsm.apply(t, &batch)
	c.reopen()
	require.EqualValues(t, 125, c.state.Clock())
	require.Equal(t, Horizon{Versions: 50, Decisions: 10}, c.state.Horizon())
	require.Empty(t, c.state.Overdue(hlc.Max, true))
	require.Equal(t, "already at 120", describe(c.tryCommit(tx{n: 12, epoch: 1, home: "b"})))
}

func TestReplayMakesTheWritersLSMAndPassesOverWhatItHas(t *testing.T) {
	c := parent(t)
	c.applyStage(tx{n: 14, epoch: 1})
	c.flush()
	written := maps.Clone(c.lsm)
	c.replay()
	require.Equal(t, written, c.lsm)

	records, err := DecodeRecords(c.slots[0])
	require.NoError(t, err)
	require.NoError(t, c.state.Replay(records, func(*Record) bool { return true }, wal.First, new(pebble.Batch)))
	require.Equal(t, []int64{15}, minted(c.state.Staged()), "a stage that has ended does not come back")
}

func TestGaps(t *testing.T) {
	// The last record that was kept is at 120, and the loss at 130. With a stage open, the gap starts at that, 110.
	for _, tc := range []struct {
		name             string
		staged           bool
		after, through   hlc.Timestamp
		refused, crosses bool
	}{
		{name: "a page before it", after: 100, through: 120},
		{name: "a page from its start", after: 120, through: 140, crosses: true},
		{name: "a page from inside it", after: 121, through: 140, refused: true},
		{name: "a page from its end", after: 130, through: 140},
		{name: "a page from above an open stage", staged: true, after: 111, through: 120, refused: true},
		{name: "a page over an open stage", staged: true, after: 110, through: 120, crosses: true},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			c.must(c.begin(tx{n: 1, writes: "a"}, !tc.staged)())
			c.commit(tx{n: 2, writes: "b"})
			c.log(LossRecord(0))
			befall()
			page, err := c.state.Gaps().History(tc.after, func() (kv.History, error) { return kv.History{Through: tc.through}, nil })
			if tc.refused {
				require.ErrorIs(t, err, kv.ErrGap)
				return
			}
			require.NoError(t, err)
			require.Equal(t, tc.crosses, page.CrossesGap)
		})
	}
}
