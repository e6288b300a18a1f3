package machine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
)

func TestConflicts(t *testing.T) {
	// The keys b and d exist at the snapshot, and another transaction then writes.
	for _, tc := range []struct{ name, reads, since, want string }{
		{"a key that was overwritten", "b", "b", "conflict"},
		{"a key that was deleted", "b", "!b", "conflict"},
		{"a key that was absent and was created", "c", "c", "conflict"},
		{"a key that was absent and was deleted", "c", "!c", "logged"},
		{"a key beside one that was written", "b", "a ba c", "logged"},
		{"the last of several keys", "a b d", "d", "conflict"},
		{"the last of more keys than memory is asked for", "a b c d e f g h i j k l m n o p q r", "r", "conflict"},
		{"a range with a key overwritten", "a-e", "d", "conflict"},
		{"a range with a key deleted", "a-e", "!d", "conflict"},
		{"a range with a phantom", "a-e", "c", "conflict"},
		{"a range that was empty, with a phantom", "p-t", "r", "conflict"},
		{"a range with a phantom after its first key, which is in memory", "b-e", "c", "conflict"},
		{"a range with a write at its start", "c-e", "c", "conflict"},
		{"a range with a write at its end", "a-e", "e", "logged"},
		{"a range with a write before it", "b-e", "a", "logged"},
		{"a range with no end", "c-", "y", "conflict"},
		{"a range after a key", "a c-e", "cc", "conflict"},
		{"a write with no read", "", "b", "logged"},
	} {
		for kind, decide := range map[string]bool{"commit": true, "stage": false} {
			prepare := func(c *stand) tx {
				c.commit(tx{n: 1, writes: "b d"})
				c.commit(tx{n: 2, writes: "b d"}) // the second write makes them hot
				c.flush()
				return tx{n: 4, reads: tc.reads, writes: "b", snapshot: c.now}
			}
			underEachFate(t, tc.name+"/"+kind, func(t *testing.T, c *stand, befall func()) {
				reader := prepare(c)
				c.commit(tx{n: 3, writes: tc.since})
				befall()
				require.Equal(t, tc.want, describe(c.begin(reader, decide)()))
			})
			underEachFate(t, tc.name+"/"+kind+"/written by a stage", func(t *testing.T, c *stand, befall func()) {
				reader := prepare(c)
				c.stage(tx{n: 3, writes: tc.since})
				c.applyStage(tx{n: 3})
				befall()
				require.Equal(t, tc.want, describe(c.begin(reader, decide)()))
			})
			t.Run(tc.name+"/"+kind+"/applied after the LSM was read", func(t *testing.T) {
				c := newStand(t)
				finish := c.begin(prepare(c), decide)
				c.commit(tx{n: 3, writes: tc.since})
				c.flush()
				c.commit(tx{n: 5, writes: "0"})
				c.flush()
				require.Equal(t, tc.want, describe(finish()))
			})
		}
	}
}

func TestAWriteAtTheSnapshotIsNoConflict(t *testing.T) {
	for _, reads := range []string{"b", "a-c"} {
		underEachFate(t, reads, func(t *testing.T, c *stand, befall func()) {
			revision := c.commit(tx{n: 1, writes: "b"})
			befall()
			require.Equal(t, "conflict", describe(c.tryCommit(tx{n: 2, reads: reads, writes: "b", snapshot: revision - 1})))
			require.Equal(t, "logged", describe(c.tryCommit(tx{n: 3, reads: reads, writes: "b", snapshot: revision})))
		})
	}
}

func TestExpect(t *testing.T) {
	// The earlier writes commit at 110, 120 and so on.
	for _, tc := range []struct {
		name, earlier string
		expect        hlc.Timestamp
		want          string
	}{
		{"no value, and there has been none", "", 0, "logged"},
		{"a value, and there has been none", "", 110, "conflict"},
		{"no value, and there is one", "a", 0, "conflict"},
		{"the value that there is", "a a", 120, "logged"},
		{"a value that was replaced", "a a", 110, "conflict"},
		{"no value, and it was deleted", "a !a", 0, "logged"},
		{"a value that was deleted", "a !a", 110, "conflict"},
		{"the revision of a delete", "a !a", 120, "conflict"},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			for i, write := range strings.Fields(tc.earlier) {
				c.commit(tx{n: int64(i + 1), writes: write})
			}
			befall()
			require.Equal(t, tc.want, describe(c.tryCommit(tx{n: 9, reads: "a", writes: "a", expect: &tc.expect})))
		})
	}
}

func TestExpectIsJudgedOnlyOnceAStageOnTheKeyHasEnded(t *testing.T) {
	c := newStand(t)
	c.stage(tx{n: 1, writes: "a"})
	put := tx{n: 2, reads: "a", writes: "a", expect: new(hlc.Timestamp(130))}
	require.Equal(t, "waits for 1", describe(c.tryCommit(put)))
	require.EqualValues(t, 130, c.applyStage(tx{n: 1}))
	require.Equal(t, "logged", describe(c.tryCommit(put)))
}

func TestAVersionFollowsTheOneBefore(t *testing.T) {
	for _, tc := range []struct {
		name, writes string
		created      hlc.Timestamp
		count        int64
	}{
		{"the first put", "a", 110, 1},
		{"later puts", "a a a", 110, 3},
		{"a put after a delete", "a a !a a", 140, 1},
		{"a put after the delete of nothing", "!a a", 120, 1},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			for i, write := range strings.Fields(tc.writes) {
				befall()
				c.commit(tx{n: int64(i + 1), writes: write})
			}
			c.flush()
			head, err := c.lsm.Latest([]byte("a"))
			require.NoError(t, err)
			require.Equal(t, tc.created, head.Created)
			require.Equal(t, tc.count, head.Count)
		})
	}
}

func TestHorizon(t *testing.T) {
	for _, tc := range []struct {
		name string
		tx   tx
		want string
	}{
		{"a read at the horizon", tx{n: 50, reads: "a", writes: "a", snapshot: 80}, "logged"},
		{"a read below it", tx{n: 50, reads: "a", writes: "a", snapshot: 79}, "too old"},
		{"a write with no read needs no snapshot", tx{n: 50, writes: "a", snapshot: 79}, "logged"},
		{"a transaction older than the decisions", tx{n: 49, writes: "a"}, "too old, outcome unknown"},
		{"a commit whose decision is gone", tx{n: 1, writes: "a"}, "too old, outcome unknown"},
		{"a commit that is undelivered", tx{n: 2, writes: "a"}, "already at 120"},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			c.commit(tx{n: 1, writes: "x"})
			c.commit(tx{n: 2, writes: "y", participants: []string{"p"}})
			c.flush()
			c.raise(Horizon{Versions: 80, Decisions: 50})
			c.flush()
			c.raise(Horizon{Versions: 10, Decisions: 10}) // it never goes back
			befall()
			require.Equal(t, tc.want, describe(c.tryCommit(tc.tx)))
		})
	}
}

func TestTheRevealedMark(t *testing.T) {
	for _, tc := range []struct {
		name string
		step func(*stand)
		want hlc.Timestamp
	}{
		{"a commit", func(c *stand) { c.commit(tx{n: 1, writes: "a"}) }, 110},
		{"a commit of Picket's own keys", func(c *stand) { c.commit(tx{n: 1, writes: "a", internal: true}) }, 0},
		{"a stage", func(c *stand) { c.stage(tx{n: 1, writes: "a"}) }, 0},
		{"a horizon", func(c *stand) { c.raise(Horizon{Versions: 80}) }, 80},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newStand(t)
			tc.step(c)
			require.Equal(t, tc.want, c.open.Reveals())
		})
	}
}
