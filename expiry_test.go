package picket_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/clone"
)

func putFor(t *testing.T, db *picket.DB, key, value string, ttl time.Duration) {
	t.Helper()
	update(t, db, func(tx *picket.Tx) error { return tx.PutFor([]byte(key), []byte(value), ttl) })
}

// deletes returns the keys that have been deleted, in order.
func deletes(t *testing.T, db *picket.DB) (keys []string) {
	t.Helper()
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) error {
		for commit, err := range tx.History(picket.Range{}, 0) {
			require.NoError(t, err)
			for _, change := range commit.Changes {
				if change.Deleted {
					keys = append(keys, string(change.Key))
				}
			}
		}
		return nil
	}))
	return keys
}

func TestAKeyExpiresAndWatchersSeeItsDelete(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		const ttl = 200 * time.Millisecond
		commits, began := db.Watch(t.Context(), picket.Prefix([]byte("session"))), time.Now()
		putFor(t, db, "session", "mine", ttl)
		var seen []picket.Change
		for commit, err := range commits {
			require.NoError(t, err)
			seen = append(seen, commit.Changes...)
			if len(seen) == 2 {
				break
			}
		}
		require.GreaterOrEqual(t, time.Since(began), ttl)
		require.Equal(t, []picket.Change{{Key: []byte("session"), Value: []byte("mine")}, {Key: []byte("session"), Deleted: true}}, seen)
		require.Empty(t, read(t, db))
		require.ErrorContains(t, db.Update(t.Context(), func(tx *picket.Tx) error { return tx.PutFor([]byte("k"), nil, 0) }), "must be above zero")
	})
}

func TestWhatBecomesOfADeadline(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, db := w.T, w.Process("writer").DB()
		for _, key := range []string{"put", "extended", "shortened", "added", "added and read"} {
			putFor(t, db, key, "1", time.Hour)
		}
		put(t, db, rig.Data{"put": "2"})
		putFor(t, db, "extended", "2", 2*time.Hour)
		putFor(t, db, "shortened", "2", time.Minute)
		putFor(t, db, "for ages", "2", math.MaxInt64)
		update(t, db, func(tx *picket.Tx) error {
			require.NoError(t, errors.Join(tx.Add([]byte("added"), 1), tx.Add([]byte("added and read"), 1)))
			_, err := tx.Get([]byte("added and read"))
			return err
		})
		time.Sleep(time.Hour - time.Second)
		require.Equal(t, rig.Data{"put": "2", "extended": "2", "added": "2", "added and read": "2", "for ages": "2"}, read(t, db))
		time.Sleep(3 * time.Second)
		require.Equal(t, rig.Data{"put": "2", "extended": "2", "for ages": "2"}, read(t, db))
		require.ElementsMatch(t, []string{"shortened", "added", "added and read"}, deletes(t, db))
	})
}

func TestAKeyExpiresWithNoProcessRunning(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		t, db := w.T, w.Process("first").DB()
		putFor(t, db, "count", "5", time.Minute)
		putFor(t, db, "session", "mine", time.Minute)
		before := begin(t, db)
		require.NoError(t, errors.Join(before.Rollback(), db.Close()))
		require.Len(t, w.Read(), 2)
		time.Sleep(time.Minute + time.Second)
		require.Empty(t, w.Read())

		p := w.Process("second")
		p.SetPlan(fault.Latency(time.Second)) // so it is asked before it has deleted anything
		db = p.DB()
		require.Empty(t, read(t, db))
		require.Len(t, read(t, db, picket.AtRevision(before.Revision())), 2)
		update(t, db, func(tx *picket.Tx) error { return tx.Add([]byte("count"), 1) })
		time.Sleep(time.Minute)
		require.Equal(t, rig.Data{"count": "1"}, read(t, db))
		require.Contains(t, deletes(t, db), "session")
	})
}

// One transaction finds a reservation alive and takes the goods, and another finds it expired and the goods still there.
func TestTrapAKeyExpiresBetweenItsReadAndTheCommit(t *testing.T) {
	for _, goods := range []string{"goods", "wares"} { // in the key's cell, and in another
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			t, db := w.T, w.Process("writer").DB()
			// The first delete keeps the second waiting for a moment.
			putFor(t, db, "earlier", "", time.Second-100*time.Millisecond)
			putFor(t, db, "booking", "", time.Second)
			buyer := begin(t, db)
			_, err := buyer.Get([]byte("booking"))
			require.NoError(t, errors.Join(err, buyer.Put([]byte(goods), []byte("taken"))))
			time.Sleep(time.Second + 50*time.Millisecond)
			require.Equal(t, []string{"earlier"}, deletes(t, db))
			require.Empty(t, read(t, db))
			require.ErrorIs(t, buyer.Commit(), picket.ErrConflict)
		})
	}
}

func TestTrapAKeyIsPutAgainWhileItsExpiryIsOnItsWay(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		t, db := w.T, p.DB()
		putFor(t, db, "session", "old", time.Second)
		// The new value is not durable, and so not in the tables, when the old one's deadline is found there.
		stall := p.Hold(rig.Is(bucket.KindPut, "/log/"))
		done := rig.Go(func() error { return rig.Put(w.Ctx, db, rig.Data{"session": "new"}) })
		time.Sleep(2 * time.Second)
		stall.Resume()
		require.NoError(t, <-done)
		time.Sleep(5 * time.Second)
		require.Equal(t, rig.Data{"session": "new"}, read(t, db))
	})
}

func TestManyKeysExpireInFewCommitsAndLeaveNothing(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer", picket.WithRetention(time.Minute))
		t, db := w.T, p.DB()
		update(t, db, func(tx *picket.Tx) (err error) {
			for key, value := range rig.Noise("session/", 5000, 1) {
				err = errors.Join(err, tx.PutFor([]byte(key), []byte(value[:200]), time.Second+time.Duration(value[0])*10*time.Millisecond))
			}
			return err
		})
		full := w.Size()
		p.TakeCounts()
		time.Sleep(5 * time.Second)
		require.Less(t, p.TakeCounts().Requests[bucket.KindPut], 12)
		require.Len(t, deletes(t, db), 5000)
		time.Sleep(time.Hour)
		require.NoError(t, db.Close())
		require.Less(t, w.Size(), full/10)
	})
}

func TestKeysExpireAfterASplitAndInACopyOfThePast(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, past := w.T, w.Another()
		db := w.Process("first").DB()
		putFor(t, db, "a", "", time.Minute)
		putFor(t, db, "z", "", time.Minute)
		then := begin(t, db)
		require.NoError(t, errors.Join(then.Rollback(), db.Close()))
		n := w.Process("splitter").Node()
		n.Split("m")
		time.Sleep(time.Minute + time.Second)
		require.NoError(t, n.Close())
		require.ElementsMatch(t, []string{"a", "z"}, deletes(t, w.Process("reader", picket.ReadOnly()).DB()))

		job := clone.Job{Kind: catalog.Copy, To: past.Store(), At: hlc.Timestamp(then.Revision()), Progress: func(int64) {}}
		_, err := clone.Run(w.Ctx, w.Process("copier").Config, job)
		require.NoError(t, err)
		copied := past.Process("writer").DB()
		time.Sleep(time.Minute)
		require.ElementsMatch(t, []string{"a", "z"}, deletes(t, copied))
	})
}
