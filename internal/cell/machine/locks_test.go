package machine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

func TestWhatAStageLocks(t *testing.T) {
	for _, tc := range []struct {
		name string
		tx   tx
		want string
	}{
		{"a write of what it writes", tx{writes: "w"}, "waits for 5"},
		{"a read of what it writes", tx{reads: "w", writes: "z"}, "waits for 5"},
		{"a range over what it writes", tx{reads: "v-x", writes: "z"}, "waits for 5"},
		{"a write of what it reads", tx{writes: "a"}, "waits for 5"},
		{"a write into a range that it reads", tx{writes: "d"}, "waits for 5"},
		{"a write at the end of that range", tx{writes: "e"}, "logged"},
		{"a read of what it reads", tx{reads: "a c-e", writes: "z"}, "logged"},
		{"other keys", tx{reads: "b", writes: "z"}, "logged"},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			c.stage(tx{n: 5, reads: "a c-e", writes: "w"})
			befall()
			tc.tx.n = 9
			require.Equal(t, tc.want, describe(c.tryCommit(tc.tx)))
		})
	}
}

func TestLocks(t *testing.T) {
	elsewhere := []string{"p"}
	// The stage of age 5 has a, and that of age 7 has b.
	for _, tc := range []struct {
		name   string
		tx     tx
		decide bool
		want   string
	}{
		{"an older stage waits", tx{n: 4, writes: "a"}, false, "waits for 5"},
		{"a younger stage yields", tx{n: 6, writes: "a"}, false, "busy"},
		{"a stage of the same age yields", tx{n: 5, home: "other", writes: "a"}, false, "busy"},
		{"a stage between the two yields", tx{n: 6, writes: "a b"}, false, "busy"},
		{"a stage older than both waits for the older", tx{n: 4, writes: "a b"}, false, "waits for 5"},
		{"an older commit with stages waits", tx{n: 4, writes: "a", participants: elsewhere}, true, "waits for 5"},
		{"a younger commit with stages yields for good", tx{n: 6, writes: "a", participants: elsewhere}, true, "busy, logs A"},
		{"a younger commit that holds no lock waits", tx{n: 9, writes: "a"}, true, "waits for 5"},
	} {
		underEachFate(t, tc.name, func(t *testing.T, c *stand, befall func()) {
			c.stage(tx{n: 5, writes: "a"})
			c.stage(tx{n: 7, writes: "b"})
			befall()
			require.Equal(t, tc.want, describe(c.begin(tc.tx, tc.decide)()))
		})
	}
}

func TestTheEndOfAStageWakesThoseWhoMetIt(t *testing.T) {
	for name, end := range map[string]func(*stand, tx){
		"applied":   func(c *stand, x tx) { c.applyStage(x) },
		"discarded": (*stand).discardStage,
	} {
		t.Run(name, func(t *testing.T) {
			c := newStand(t)
			c.stage(tx{n: 5, writes: "a"})
			waiting := c.tryCommit(tx{n: 6, writes: "a"})
			var busy *kv.BusyError
			require.ErrorAs(t, c.tryStage(tx{n: 7, writes: "a"}).Err, &busy)
			require.Equal(t, waiting.WaitFor.Released(), busy.Released)
			require.False(t, isReleased(waiting.WaitFor))

			end(c, tx{n: 5})
			require.True(t, isReleased(waiting.WaitFor))
			c.commit(tx{n: 6, writes: "a"})
		})
	}
}

func TestClaims(t *testing.T) {
	owner := tx{n: 5, reads: "a", writes: "b"}
	nothing := func(*stand, *Lock) {}
	for _, tc := range []struct {
		name     string
		then     func(*stand, *Lock)
		tx       tx
		want     string
		released bool
	}{
		{"a younger write of what it reads", nothing, tx{n: 6, writes: "a"}, "waits for 5", false},
		{"a younger read of what it writes", nothing, tx{n: 6, reads: "b", writes: "z"}, "waits for 5", false},
		{"a younger one that holds locks", nothing, tx{n: 6, writes: "b", participants: []string{"p"}}, "busy, logs A", false},
		{"a younger one on other keys", nothing, tx{n: 6, reads: "a", writes: "z"}, "logged", false},
		{"an older one", nothing, tx{n: 4, writes: "a b"}, "logged", false},
		{"its owner", nothing, owner, "logged", true},
		{"its owner, who loses again", func(c *stand, _ *Lock) { c.commit(tx{n: 4, writes: "a"}) }, tx{n: 5, reads: "a", writes: "b", snapshot: 100}, "conflict", false},
		{"after it is withdrawn", (*stand).Withdraw, tx{n: 6, writes: "b"}, "logged", true},
		{"after its owner claims other keys", func(c *stand, _ *Lock) { c.claim(tx{n: 5, writes: "z"}) }, tx{n: 6, writes: "b"}, "logged", true},
		{"a late withdrawal spares the next claim", func(c *stand, old *Lock) { c.claim(owner); c.Withdraw(old) }, tx{n: 6, writes: "b"}, "waits for 5", true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newStand(t)
			claim := c.claim(owner)
			tc.then(c, claim)
			require.Equal(t, tc.want, describe(c.tryCommit(tc.tx)))
			require.Equal(t, tc.released, isReleased(claim))
		})
	}
}

func TestEachClaimWaitsForTheOneJustAhead(t *testing.T) {
	c := newStand(t)
	first := c.claim(tx{n: 1, writes: "a"})
	second := c.claim(tx{n: 2, writes: "a"})
	aside := c.claim(tx{n: 3, writes: "b"})
	third := c.claim(tx{n: 4, writes: "a"})
	require.Nil(t, c.ClaimAhead(first))
	require.Nil(t, c.ClaimAhead(aside))
	require.Same(t, first, c.ClaimAhead(second))
	require.Same(t, second, c.ClaimAhead(third))
}

func TestClaimsAreBounded(t *testing.T) {
	for name, tc := range map[string]struct{ keyBytes, room int }{
		"in number": {1, maxClaims},
		"in bytes":  {maxClaimBytes / 8, 3}, // a key counts as the start and the end of its span
	} {
		t.Run(name, func(t *testing.T) {
			c := newStand(t)
			claim := func(age int) *Lock {
				return NewClaim(kv.Request{Age: hlc.Timestamp(age), Writes: []kv.Write{{Key: make([]byte, tc.keyBytes)}}})
			}
			var last *Lock
			for age := range tc.room {
				last = claim(age)
				require.True(t, c.Claim(last))
			}
			require.False(t, c.Claim(claim(tc.room)))
			c.Withdraw(last)
			require.True(t, c.Claim(claim(tc.room)))
		})
	}
}
