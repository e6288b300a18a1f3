package placement

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
)

func TestAJoiningNodeTakesItsShareAndNothingElseMoves(t *testing.T) {
	const cells = 1000
	members := Membership{{Name: "n1"}}
	for n := 2; n <= 8; n++ {
		joiner, moved := Node{Name: fmt.Sprint("n", n)}, 0
		joined := append(Membership{joiner}, members...)
		for cell := range uint64(cells) {
			if after := joined.Candidate(cell); after != members.Candidate(cell) {
				require.Equal(t, joiner, after)
				moved++
			}
		}
		require.InEpsilon(t, cells/n, moved, 0.25)
		members = joined
	}
}

func TestANodeIsLiveForThreeOfItsOwnIntervals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := bucket.NewClient(new(bucket.Memory))
		quick, slow, self := Node{"a", "[::1]:2379", time.Second}, Node{"b", "b:2379", time.Minute}, Node{"c", "c:1", time.Second}
		beat := func(n Node) Membership {
			members, err := n.Beat(t.Context(), c, nil)
			require.NoError(t, err)
			return members
		}
		beat(quick)
		beat(slow)
		time.Sleep(2 * time.Second)
		require.Equal(t, Membership{quick, slow, self}, beat(self))
		time.Sleep(time.Second)
		require.Equal(t, Membership{slow, self}, beat(self))
		require.NoError(t, slow.Leave(t.Context(), c))
		require.Equal(t, Membership{self}, beat(self))

		time.Sleep(2 * keepDead)
		beat(self)
		dead, err := Dead(t.Context(), c, time.Now())
		require.NoError(t, err)
		require.Len(t, dead, 1)
		require.Equal(t, quick.key(), dead[0].Key)
	})
}
