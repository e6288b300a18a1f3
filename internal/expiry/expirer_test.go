package expiry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/sim"
)

func TestTrapADeposedExpirerEndsALeaseThatItsSuccessorHasRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		c := sim.NewCluster(ctx, 1, []string{"b", "c", "d", "e", "f"})
		defer c.Close()
		defer cancel()
		require.NoError(t, c.StartAll("n1", "n2", "n3"))
		var (
			first *sim.Machine
			epoch int64
			other *cluster.Member
		)
		for _, m := range c.Machines {
			if writer, err := m.Member().LocalCells()[0].Serving(); err == nil {
				first = m
				epoch = int64(writer.Epoch())
			} else {
				other = m.Member()
			}
		}
		key := []byte("f")
		present := func() bool {
			snapshot, err := other.Snapshot(ctx, kv.Read{At: kv.Now})
			require.NoError(t, err)
			item, err := snapshot.Get(ctx, key)
			require.NoError(t, err)
			return item.Live()
		}
		_, err := kv.Update(ctx, other, func(tx *kv.Tx) error {
			tx.NewRevision = true
			return errors.Join(expiry.Grant(tx, expiry.Lease{ID: 1, TTL: 60}), expiry.WriteAttached(tx, kv.Write{Key: key, Lease: 1}))
		})
		require.NoError(t, err)

		<-first.Stop()
		left, err := other.RenewLease(ctx, 1)
		require.NoError(t, err)
		require.Positive(t, left.TTL)

		require.ErrorIs(t, expiry.ExpireAs(ctx, other, epoch, 1), kv.ErrStopped)
		require.True(t, present())
		require.NoError(t, expiry.ExpireAs(ctx, other, epoch+1, 1))
		require.False(t, present())
	})
}
