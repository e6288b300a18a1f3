package machine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
)

func TestTheFirstDecisionStands(t *testing.T) {
	x := tx{n: 5, reads: "a", writes: "a", snapshot: 100}
	aborted := kernel.Decision{Outcome: kernel.Aborted}
	for _, tc := range []struct {
		name     string
		history  func(*stand)
		verdict  string
		decision kernel.Decision
	}{
		{"a commit", func(c *stand) { c.commit(x) }, "already at 110", decisionAt(110)},
		{"a commit, and later writes of what it read", func(c *stand) {
			c.commit(x)
			c.commit(tx{n: 6, writes: "a"})
		}, "already at 110", decisionAt(110)},
		{"a commit, and one that was minted earlier", func(c *stand) {
			c.commit(x)
			c.flush()
			c.commit(tx{n: 4, writes: "b"})
		}, "already at 110", decisionAt(110)},
		{"a commit, and a guard", func(c *stand) {
			c.commit(x)
			c.log(c.Guard("node", 1))
		}, "already at 110", decisionAt(110)},
		{"an abort", func(c *stand) { c.resolve(x) }, "aborted", aborted},
		{"a commit that met an older lock, which has since gone", func(c *stand) {
			c.stage(tx{n: 1, writes: "a"})
			c.tryCommit(tx{n: 5, writes: "a", participants: []string{"p"}})
			c.discardStage(tx{n: 1})
		}, "aborted", aborted},
		{"a guard", func(c *stand) { c.log(c.Guard("node", 1)) }, "guarded", aborted},
		{"a horizon", func(c *stand) { c.raise(Horizon{Decisions: 6}) }, "too old, outcome unknown", kernel.Decision{Outcome: kernel.Forgotten}},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			tc.history(c)
			befall()
			// The first attempt is a new writer's first look at the decisions, and the second relies on that.
			require.Equal(t, tc.verdict, describe(c.tryCommit(x)))
			require.Equal(t, tc.verdict, describe(c.tryCommit(x)))
			decision, logged := c.resolve(x)
			require.Equal(t, tc.decision, decision)
			require.False(t, logged)

			c.flush()
			stored, err := LoadDecision(c.lsm, x.id())
			require.NoError(t, err)
			require.Equal(t, tc.decision, c.state.Decision(x.id(), stored), "a reader of the log agrees")
		})
	}
}

func TestAnAbortThatIsAppliedWhileACommitLoadsStands(t *testing.T) {
	c := newStand(t)
	x := tx{n: 5, writes: "a"}
	finish := c.begin(x, true)
	decision, logged := c.resolve(x)
	require.Equal(t, kernel.Aborted, decision.Outcome)
	require.True(t, logged)
	c.flush()
	require.Equal(t, "aborted", describe(finish()))
}

func TestStages(t *testing.T) {
	x := tx{n: 5, writes: "a"}
	apply := func(c *stand, revision hlc.Timestamp) { c.log(ApplyRecord(x.id(), decisionAt(revision))) }
	// x is staged at 110.
	for _, tc := range []struct {
		name     string
		then     func(*stand)
		versions string
		staged   bool
	}{
		{"it shows nothing while it is open", func(*stand) {}, "", true},
		{"a copy of it gets the same prepare timestamp", func(c *stand) {
			require.Equal(c.t, "already at 110", describe(c.tryStage(x)))
		}, "", true},
		{"it is applied at its home's revision", func(c *stand) { apply(c, 115) }, "a=5@115", false},
		{"it is applied twice", func(c *stand) { apply(c, 115); apply(c, 115) }, "a=5@115", false},
		{"it is discarded", func(c *stand) { c.discardStage(x) }, "", false},
		{"another is applied", func(c *stand) { c.applyStage(tx{n: 6}) }, "", true},
		{"it is applied after a guard", func(c *stand) { c.log(c.Guard("node", 1)); apply(c, 115) }, "a=5@115", false},
		{"a copy of it comes after it was applied", func(c *stand) {
			apply(c, 115)
			c.stage(tx{n: 5, writes: "a b"})
			apply(c, 115)
		}, "a=5@115", false},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			c.stage(x)
			befall()
			tc.then(c)
			befall()
			require.Equal(t, tc.versions, c.history("a-z"))
			require.Equal(t, tc.staged, c.state.HasStage(x.id()))
		})
	}
}

func TestGuards(t *testing.T) {
	for _, tc := range []struct {
		name        string
		coordinator string
		epoch       uint32
		want        string
	}{
		{"an earlier epoch", "node", 2, "guarded"},
		{"the guard's own epoch", "node", 3, "logged"},
		{"a later epoch", "node", 4, "logged"},
		{"another coordinator's guard", "other", 2, "logged"},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			require.True(t, c.log(c.Guard(tc.coordinator, 2)))
			require.True(t, c.log(c.Guard(tc.coordinator, 3)))
			befall()
			require.False(t, c.log(c.Guard(tc.coordinator, 3)))
			require.False(t, c.log(c.Guard(tc.coordinator, 1)), "a guard only rises")
			require.Equal(t, tc.want, describe(c.tryCommit(tx{n: 1, epoch: tc.epoch, writes: "a"})))
			require.Equal(t, tc.want, describe(c.tryStage(tx{n: 2, epoch: tc.epoch, writes: "b"})))
		})
	}
}

func TestDelivery(t *testing.T) {
	x := tx{n: 5, writes: "a", participants: []string{"p", "q"}}
	for _, tc := range []struct {
		name      string
		told      []string
		delivered bool
	}{
		{"the participants that were logged", []string{"p", "q"}, true},
		{"fewer, from a coordinator that has missed a split", []string{"p"}, false},
		{"others", []string{"p", "r"}, false},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			revision := c.commit(x)
			befall()
			require.Equal(t, tc.delivered, c.log(c.Delivered(x.id(), tc.told)))
			require.False(t, c.log(c.Delivered(x.id(), tc.told)))
			c.raise(Horizon{Decisions: 6})
			c.flush()
			befall()

			decision, _ := c.resolve(x)
			if tc.delivered {
				require.Equal(t, kernel.Forgotten, decision.Outcome)
				require.Empty(t, c.state.Overdue(hlc.Max, true))
			} else {
				require.Equal(t, decisionAt(revision), decision, "it outlives the horizon")
				require.Equal(t, []Unfinished{{ID: x.id(), At: revision, Participants: x.participants}}, c.state.Overdue(hlc.Max, true))
			}
		})
	}
}

// minted returns the n of each transaction, sorted.
func minted(all []Unfinished) (numbers []int64) {
	for _, u := range all {
		numbers = append(numbers, u.ID.Minted)
	}
	slices.Sort(numbers)
	return numbers
}

func TestWhatIsOverdue(t *testing.T) {
	for _, tc := range []struct {
		name   string
		before hlc.Timestamp
		guard  uint32
		want   []int64
	}{
		{"nothing that is young", 110, 0, nil},
		{"an old stage", 111, 0, []int64{1}},
		{"an old commit with participants", 200, 0, []int64{1, 2}},
		{"all that a replaced coordinator left", 0, 1, []int64{2}},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			c.stage(tx{n: 1, writes: "a", epoch: 1})
			c.commit(tx{n: 2, writes: "b", participants: []string{"p"}})
			c.commit(tx{n: 3, writes: "c"})
			c.log(c.Guard("node", tc.guard))
			befall()
			require.Equal(t, tc.want, minted(c.state.Overdue(tc.before, true)))
		})
	}
}
