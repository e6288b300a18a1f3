package picket_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

func TestUpdatesOfAHotKeyShareTheirPUTs(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p := w.Process("writer")
		db := p.DB()
		put(w.T, db, rig.Data{"n": "0"})
		p.SetPlan(fault.Latency(20 * time.Millisecond))
		p.TakeCounts()
		var group errgroup.Group
		for i := range 200 {
			group.Go(func() error {
				time.Sleep(time.Duration(i) * 100 * time.Microsecond)
				return db.Update(w.Ctx, func(tx *picket.Tx) error { return add(tx, "n", 1) })
			})
		}
		require.NoError(w.T, group.Wait())
		require.Less(w.T, p.TakeCounts().Requests[bucket.KindPut], 10)
		require.Equal(w.T, rig.Data{"n": "200"}, w.Read())
	})
}

func TestTrapAnUpdateBuildsOnAWriteThatIsLost(t *testing.T) {
	for name, then := range map[string]func(tx *picket.Tx, seen []byte) error{
		"it fails":          func(_ *picket.Tx, seen []byte) error { return fmt.Errorf("it saw %s", seen) },
		"it writes nothing": func(*picket.Tx, []byte) error { return nil },
		"it gets the key again": func(tx *picket.Tx, seen []byte) error {
			again, err := tx.Get([]byte("a"))
			if err == nil && !bytes.Equal(again, seen) {
				t.Errorf("one snapshot has shown %s and %s", seen, again)
			}
			return err
		},
		"it scans the key": func(tx *picket.Tx, seen []byte) error {
			for item, err := range tx.Scan(picket.Prefix([]byte("a"))) {
				if err != nil {
					return err
				} else if !bytes.Equal(item.Value, seen) {
					t.Errorf("one snapshot has shown %s and %s", seen, item.Value)
				}
			}
			return nil
		},
		"it writes in that cell":   func(tx *picket.Tx, seen []byte) error { return tx.Put([]byte("b"), seen) },
		"it writes in another one": func(tx *picket.Tx, seen []byte) error { return tx.Put([]byte("z"), seen) },
	} {
		for _, options := range [][]picket.TxOption{nil, {picket.SnapshotIsolation()}} {
			// It goes on either at once, or when the cell has a new epoch that knows nothing of the write.
			for _, pause := range []time.Duration{0, time.Minute} {
				t.Run(name, func(t *testing.T) {
					rig.Run(t, []string{"m"}, func(w *rig.World) { loseAWriteUnder(w, pause, then, options) })
				})
			}
		}
	}
}

func loseAWriteUnder(w *rig.World, pause time.Duration, then func(*picket.Tx, []byte) error, options []picket.TxOption) {
	t, p := w.T, w.Process("writer")
	db := p.DB()
	put(t, db, rig.Data{"a": "durable"})
	mended := time.Now().Add(6 * time.Second)
	p.SetPlan(func(r fault.Request) (verdict fault.Fault) {
		if rig.Is(bucket.KindPut, "cell/1/log/0000000001/000000000002")(r) && time.Now().Before(mended) {
			verdict = rig.Denied
			verdict.Delay = 3 * time.Second
		}
		return verdict
	})
	brief, cancel := context.WithTimeout(w.Ctx, time.Second)
	defer cancel()
	lost := rig.Go(func() error { return rig.Put(brief, db, rig.Data{"a": "lost"}) })
	require.True(t, rig.Pending(lost))

	var seen []string
	err := db.Update(w.Ctx, func(tx *picket.Tx) error {
		value, err := tx.Get([]byte("a"))
		seen = append(seen, string(value))
		if err != nil {
			return err
		}
		time.Sleep(pause)
		return then(tx, value)
	}, options...)
	require.Error(t, <-lost)
	require.Equal(t, "lost", seen[0])
	if !errors.Is(err, picket.ErrUnknown) && !errors.Is(err, picket.ErrRolledBack) {
		require.Equal(t, []string{"lost", "durable"}, seen)
	}
	time.Sleep(time.Minute)
	require.NotContains(t, fmt.Sprint(w.Read(), err), "lost")
}
