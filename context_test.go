package picket_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/testing/rig"
)

// Under errgroup.WithContext, one transaction's error is the cause that cancels the others.
func TestTheCauseOfACancellationIsNotTakenForAVerdict(t *testing.T) {
	data := rig.Data{"a": "v", "z": "v"}
	for _, cause := range []error{picket.ErrRolledBack, picket.ErrConflict, &picket.UnknownError{}} {
		for stalled, commits := range map[string]bool{"cell/1/log/": true, "cell/2/log/": false} {
			rig.Run(t, []string{"m"}, func(w *rig.World) {
				p := w.Process("writer")
				db := p.LoadedDB()
				stall := p.Hold(rig.Is(bucket.KindPut, stalled))
				ctx, cancel := context.WithCancelCause(w.Ctx)
				result := rig.Go(func() error { return rig.Put(ctx, db, data) })
				<-stall.Reached
				cancel(cause)
				time.Sleep(time.Second)
				stall.Resume()

				if err := <-result; commits {
					require.NoError(w.T, err)
					require.Equal(w.T, data, read(w.T, db))
				} else {
					require.EqualError(w.T, err, "transaction rolled back: context canceled")
					require.Empty(w.T, read(w.T, db))
				}
				require.EqualError(w.T, rig.Put(ctx, db, data), "context canceled")
			})
		}
	}
}

// openCold leaves key "500" in a part of a table that has not been read.
func openCold(w *rig.World) (*rig.Process, *picket.DB) {
	db, data := w.Process("first").DB(), rig.Data{}
	for i := range 8000 {
		data[fmt.Sprintf("%03d", i)] = noise(i, 250)
	}
	put(w.T, db, data)
	require.NoError(w.T, db.Close())
	p := w.Process("writer")
	return p, p.DB()
}

func TestAColdReadEndsWithItsContext(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p, db := openCold(w)
		p.Hold(rig.Is(bucket.KindGet, ".sst"))
		for _, fn := range []func(*picket.Tx) error{
			func(tx *picket.Tx) error { _, err := tx.Get([]byte("500")); return err },
			func(tx *picket.Tx) error { return tx.DeleteRange(picket.Prefix([]byte("50"))) },
			func(tx *picket.Tx) error { return tx.Put([]byte("500"), nil) },
		} {
			ctx, cancel := context.WithTimeout(w.Ctx, time.Second)
			require.ErrorIs(w.T, db.Update(ctx, fn), context.DeadlineExceeded)
			cancel()
		}
	})
}

func TestNoUpdateIsLostWhileACommitWaitsForAColdRead(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		p, db := openCold(w)
		put(w.T, db, rig.Data{"counter": "0"})
		tx := begin(w.T, db)
		require.NoError(w.T, errors.Join(add(tx, "counter", 1), tx.Put([]byte("500"), nil)))
		cold := p.Hold(rig.Is(bucket.KindGet, ".sst"))
		result := rig.Go(tx.Commit)
		require.True(w.T, rig.Pending(result))

		put(w.T, db, rig.Data{"counter": "10"})
		put(w.T, db, rig.Data{"other": ""})
		cold.Resume()
		requireConflict(w.T, <-result)
	})
}
