package picket_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/tools/clone"
	"github.com/picketdb/picket/internal/transport/peer"
)

// The sum is worked out when the cell stages it, and the commit comes after the deadline that the sum has kept.
func TestTrapAStagedAddCommitsAfterTheDeadlineThatItHasKept(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		t, p := w.T, w.Process("writer")
		db := p.LoadedDB()
		update(t, db, func(tx *picket.Tx) error {
			return errors.Join(tx.PutFor([]byte("window"), []byte("5"), time.Second), tx.PutFor([]byte("a/twin"), nil, time.Second))
		})
		time.Sleep(900 * time.Millisecond)
		stall := p.Hold(rig.Is(bucket.KindPut, "cell/2/log/"))
		added := rig.Go(func() error {
			return db.Update(w.Ctx, func(tx *picket.Tx) error {
				return errors.Join(tx.Add([]byte("a/1"), 1), tx.Add([]byte("a/2"), 1), tx.Add([]byte("window"), 1))
			})
		})
		<-stall.Reached
		time.Sleep(300 * time.Millisecond)
		// This finds the deadline passed, and the Adds still to come.
		require.NoError(t, db.View(w.Ctx, func(tx *picket.Tx) error {
			items, err := tx.GetMany([]byte("a/twin"), []byte("a/1"))
			require.NoError(t, err)
			require.Nil(t, items[0].Value)
			require.Nil(t, items[1].Value)
			return nil
		}))
		stall.Resume()
		require.NoError(t, <-added)
		require.Equal(t, rig.Data{"a/1": "1", "a/2": "1", "window": "1"}, read(t, db))
	})
}

// No other transaction writes, but for the deletes of the keys that expire.
func TestARangeOfKeysThatKeepExpiringCanBeDeleted(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, db := w.T, w.Process("writer").DB()
		update(t, db, func(tx *picket.Tx) (err error) {
			for i := range 600 {
				err = errors.Join(err, tx.PutFor(fmt.Appendf(nil, "session/%04d", i), nil, time.Duration(i+1)*50*time.Millisecond))
			}
			return err
		})
		ctx, cancel := context.WithTimeout(w.Ctx, 20*time.Second)
		defer cancel()
		runs := 0
		err := db.Update(ctx, func(tx *picket.Tx) error {
			runs++
			defer time.Sleep(60 * time.Millisecond) // what a few pages cost over a network
			return tx.DeleteRange(picket.Prefix([]byte("session/")))
		})
		require.NoError(t, err, "after %d runs", runs)
	})
}

// Clients put their own keys again soon after those expire, as under a rate limit. Nobody touches "session".
func TestAKeyIsDeletedWhileOthersThatHaveExpiredArePutAgain(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, p := w.T, w.Process("writer")
		db := p.LoadedDB()
		p.SetPlan(fault.Latency(30 * time.Millisecond))
		ctx, stop := context.WithCancel(w.Ctx)
		var group sync.WaitGroup
		defer group.Wait()
		defer stop()
		for i := range 200 {
			group.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(i)))
				time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
				for ctx.Err() == nil {
					_ = db.Update(ctx, func(tx *picket.Tx) error { return tx.PutFor(fmt.Append(nil, "limit/", i), nil, time.Second) })
					time.Sleep(time.Second + time.Duration(random.IntN(100))*time.Millisecond)
				}
			})
		}
		time.Sleep(3 * time.Second)
		putFor(t, db, "session", "mine", time.Second)
		watching, cancel := context.WithTimeout(w.Ctx, 31*time.Second)
		defer cancel()
		began := time.Now()
		for commit, err := range db.Watch(watching, picket.Prefix([]byte("session"))) {
			require.NoError(t, err, "no delete in %s", time.Since(began))
			require.True(t, commit.Changes[0].Deleted)
			break
		}
		require.Less(t, time.Since(began), 3*time.Second)
	})
}

// The key is renewed long before each deadline, so there is no moment at which it has no value.
func TestTrapAReaderMissesAKeyThatHasNeverExpired(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, db := w.T, w.Process("writer").DB()
		const ttl = 2 * time.Second
		putFor(t, db, "leader", "me", ttl)
		ctx, stop := context.WithCancel(w.Ctx)
		var group sync.WaitGroup
		defer group.Wait()
		defer stop()
		group.Go(func() {
			for ctx.Err() == nil {
				_ = db.Update(ctx, func(tx *picket.Tx) error { return tx.PutFor([]byte("leader"), []byte("me"), ttl) })
				time.Sleep(ttl / 4)
			}
		})
		p := w.Process("reader", picket.ReadOnly())
		reader := p.DB()
		require.Equal(t, rig.Data{"leader": "me"}, read(t, reader))
		p.SetPlan(func(fault.Request) fault.Fault { return fault.Fault{ReplyDelay: ttl + 100*time.Millisecond} })
		seen := read(t, reader)
		require.Empty(t, deletes(t, db))
		require.Equal(t, rig.Data{"leader": "me"}, seen)
	})
}

func withNode(t *testing.T, borders []string, test func(t *testing.T, c *sim.Cluster, db *picket.DB)) {
	synctest.Test(t, func(t *testing.T) {
		c := sim.NewCluster(t.Context(), 1, borders)
		defer c.Close()
		require.NoError(t, c.StartAll("n1"))
		db, err := c.Dial(t.Context(), "client")
		require.NoError(t, err)
		test(t, c, db)
	})
}

// lateNetwork holds up the next reply.
type lateNetwork struct {
	peer.Network
	delay atomic.Int64
}

func (n *lateNetwork) Call(ctx context.Context, address string, class peer.Class, request []byte) ([]byte, error) {
	reply, err := n.Network.Call(ctx, address, class, request)
	time.Sleep(time.Duration(n.delay.Swap(0)))
	return reply, err
}

func TestTrapAKeyExpiresEarlyAfterALateSnapshot(t *testing.T) {
	withNode(t, nil, func(t *testing.T, c *sim.Cluster, other *picket.DB) {
		var config *node.Config
		_, err := c.Dial(t.Context(), "holder", func(c *node.Config) { config = c })
		require.NoError(t, err)
		late := &lateNetwork{Network: config.Network}
		db, err := picket.Dial(t.Context(), c.Machines[0].Address(), func(c *node.Config) { c.Network = late })
		require.NoError(t, err)
		defer func() { _ = db.Close() }() // the cluster closes the network too
		read(t, db)

		late.delay.Store(int64(2 * time.Second))
		var called time.Time
		update(t, db, func(tx *picket.Tx) error {
			called = time.Now()
			return tx.PutFor([]byte("lock"), []byte("mine"), 3*time.Second)
		})
		for len(read(t, other)) > 0 {
			time.Sleep(50 * time.Millisecond)
		}
		require.GreaterOrEqual(t, time.Since(called), 3*time.Second)
	})
}

func TestDeadlinesLastThroughShortProcessesSplitsSweepsAndCopies(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		t := w.T
		w.Another()
		open := func() *picket.DB { return w.Process("writer", picket.WithRetention(time.Minute)).DB() }
		for _, key := range []string{"a", "f", "n", "z", "a"} {
			db := open()
			putFor(t, db, key, "1", time.Hour)
			require.NoError(t, db.Close())
		}
		n := w.Process("splitter", picket.WithRetention(time.Minute)).Node()
		n.Split("c")
		n.Split("s")
		time.Sleep(10 * time.Minute)
		n.Checkpoint()
		require.NoError(t, n.Close())
		db := open()
		then := begin(t, db)
		require.NoError(t, then.Rollback())
		put(t, db, rig.Data{"f": "kept", "z": "kept"})
		require.NoError(t, db.Close())
		dbs := map[*picket.DB]int{}
		for _, kind := range []catalog.Kind{catalog.Copy, catalog.Branch} {
			dest := w.Another()
			_, err := clone.Run(w.Ctx, w.Process("cloner").Config, clone.Job{Kind: kind, To: dest.Store(), At: hlc.Timestamp(then.Revision()), Progress: func(int64) {}})
			require.NoError(t, err)
			dbs[dest.Process("writer", picket.WithRetention(2*time.Hour)).DB()] = 4
		}
		dbs[w.Process("writer", picket.WithRetention(2*time.Hour)).DB()] = 2
		starts := map[*picket.DB]int64{}
		for db := range dbs {
			tx := begin(t, db)
			starts[db] = tx.Revision()
			require.NoError(t, tx.Rollback())
		}
		time.Sleep(51 * time.Minute)
		for db, expired := range dbs {
			require.Len(t, read(t, db), 4-expired)
			require.NoError(t, db.View(w.Ctx, func(tx *picket.Tx) error {
				for commit, err := range tx.History(picket.Range{}, starts[db]) {
					require.NoError(t, err)
					expired -= len(commit.Changes)
				}
				return nil
			}))
			require.Zero(t, expired)
		}
		w.Check()
	})
}
