package pickettxn_test

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/txn/pickettxn"
)

func withNode(t *testing.T, test func(t *testing.T, c *sim.Cluster, db *picket.DB)) {
	synctest.Test(t, func(t *testing.T) {
		c := sim.NewCluster(t.Context(), 1, nil)
		defer c.Close()
		require.NoError(t, c.StartAll("n1"))
		db, err := c.Dial(t.Context(), "client")
		require.NoError(t, err)
		test(t, c, db)
	})
}

// The commits that wait for a stage are older than its end, and each try of theirs locks what they have read in another cell.
func TestTrapCommitsThatWaitForAStageKeepOutItsEnd(t *testing.T) {
	for _, end := range []string{"confirm", "abort"} {
		t.Run(end, func(t *testing.T) {
			rig.Run(t, []string{"m", "r"}, func(w *rig.World) {
				t, p := w.T, w.Process("writer")
				db := p.LoadedDB()
				require.NoError(t, rig.Put(w.Ctx, db, goods))
				p.SetPlan(fault.Latency(30 * time.Millisecond))
				shop := pickettxn.New("shop", db)
				require.NoError(t, shop.Stage(w.Ctx, first, sell))
				waiting, stop := context.WithCancel(w.Ctx)
				var group sync.WaitGroup
				defer group.Wait()
				defer stop()
				for range 100 {
					group.Go(func() {
						_ = db.Update(waiting, func(tx *picket.Tx) error {
							stock, err := tx.Get([]byte("stock"))
							return errors.Join(err, tx.Put([]byte("price"), stock))
						})
					})
					time.Sleep(5 * time.Millisecond)
				}
				time.Sleep(2 * time.Second)
				ending, cancel := context.WithTimeout(w.Ctx, time.Minute)
				defer cancel()
				began, finish := time.Now(), shop.Confirm
				if end == "abort" {
					finish = shop.Abort
				}
				require.NoError(t, finish(ending, first))
				require.Less(t, time.Since(began), time.Second)
			})
		})
	}
}

// The confirm is the work and one write more.
func TestAStageWhoseConfirmWouldBeTooLargeIsRefused(t *testing.T) {
	withNode(t, func(t *testing.T, _ *sim.Cluster, db *picket.DB) {
		shop, prefix := pickettxn.New("shop", db), bytes.Repeat([]byte("p"), picket.MaxKeySize-kv.SuffixSize)
		err := shop.Stage(t.Context(), first, func(_ context.Context, tx *picket.Tx) (err error) {
			for range picket.MaxTxSize / picket.MaxKeySize {
				err = errors.Join(err, tx.Append(prefix, nil))
			}
			return err
		})
		require.ErrorIs(t, err, picket.ErrTooLarge)
	})
}

func TestACommitThatWaitsForAStageWritesLittle(t *testing.T) {
	withNode(t, func(t *testing.T, c *sim.Cluster, db *picket.DB) {
		require.NoError(t, pickettxn.New("shop", db).Stage(t.Context(), first, func(_ context.Context, tx *picket.Tx) error {
			return tx.Put([]byte("k"), nil)
		}))
		var puts atomic.Int64
		c.Machines[0].Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindPut, "/log/")(r) {
				puts.Add(1)
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		require.ErrorIs(t, rig.Put(ctx, db, rig.Data{"k": "v"}), context.DeadlineExceeded)
		require.Less(t, puts.Load(), int64(100), "PUTs to the log in five minutes")
	})
}
