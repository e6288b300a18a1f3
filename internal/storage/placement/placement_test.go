package placement

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/lease"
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

func newHolder(t *testing.T, c bucket.Client, node Node, duration time.Duration) *lease.Holder {
	clock, err := hlc.New(hlc.NewRuntime(30 * 365 * 24 * time.Hour))
	require.NoError(t, err)
	h := lease.NewHolder(lease.Config{Node: node.Name, ID: node.Name, Address: node.Address, Lease: duration, Format: codec.Format, Bucket: c, Clock: clock})
	t.Cleanup(func() { require.NoError(t, h.Resign(context.Background())) })
	return h
}

func TestANodeIsLiveWhileItsLeaseLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := bucket.NewClient(new(bucket.Memory))
		quick, slow, deposed, embedded := Node{"a", "[::1]:2379"}, Node{"b", "b:2379"}, Node{"c", "c:1"}, Node{"d", ""}
		keys := map[Node]string{}
		for node, duration := range map[Node]time.Duration{quick: 2 * time.Second, slow: time.Minute, deposed: time.Minute, embedded: time.Minute} {
			h := newHolder(t, c, node, duration)
			tenure, err := h.Tenure(t.Context())
			require.NoError(t, err)
			tenure.Lose(lease.ErrLost)
			keys[node] = tenure.Key()
		}
		witness := newHolder(t, c, Node{}, time.Minute)
		seen, err := witness.Examine(t.Context(), keys[deposed])
		require.NoError(t, err)
		require.NoError(t, witness.EndTenure(t.Context(), keys[deposed], seen, 0))
		look := func() Membership {
			members, err := Look(t.Context(), c, time.Now())
			require.NoError(t, err)
			return members
		}
		require.Equal(t, Membership{quick, slow}, look())
		time.Sleep(3 * time.Second)
		require.Equal(t, Membership{slow}, look())

		time.Sleep(keepDead)
		dead, err := DeadTenures(t.Context(), c, time.Now())
		require.NoError(t, err)
		require.Len(t, dead, 1)
		require.Equal(t, keys[quick], dead[0].Key)
	})
}

func TestAnOldNodeIsLiveForThreeOfItsOwnIntervals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := bucket.NewClient(new(bucket.Memory))
		quick, slow := Heartbeat{Node{"a", "[::1]:2379"}, time.Second}, Heartbeat{Node{"b", "b:2379"}, time.Minute}
		require.NoError(t, c.Put(t.Context(), quick.key(), nil))
		require.NoError(t, c.Put(t.Context(), slow.key(), nil))
		require.NoError(t, Heartbeat{Node{"new", "c:1"}, time.Minute}.Write(t.Context(), c, nil))
		look := func() Membership {
			members, err := OldNodes(t.Context(), c, time.Now())
			require.NoError(t, err)
			return members
		}
		time.Sleep(2 * time.Second)
		require.Equal(t, Membership{quick.Node, slow.Node}, look())
		time.Sleep(time.Second)
		require.Equal(t, Membership{slow.Node}, look())

		time.Sleep(2 * keepDead)
		dead, err := DeadHeartbeats(t.Context(), c, time.Now())
		require.NoError(t, err)
		require.Len(t, dead, 3)
	})
}
