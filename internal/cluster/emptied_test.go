package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
)

func empty(t *testing.T, w *rig.World) {
	require.NoError(t, w.Client.DeleteIf(w.Ctx, "", func(bucket.Entry) bool { return true }))
}

func TestNodesStopWritingToAStoreThatIsEmptied(t *testing.T) {
	runReplicated(t, 3, []string{"m"}, func(h replicated) {
		h.put(rig.Data{"a": "1", "z": "1"})
		empty(h.t, h.World)
		time.Sleep(node.DefaultLease / 2)
		empty(h.t, h.World) // of what they wrote before they noticed
		for _, m := range h.Machines {
			require.ErrorIs(h.t, m.Member().Healthy(h.t.Context()), catalog.ErrEmptied)
		}
		require.ErrorContains(h.t, rig.Put(h.t.Context(), h.db, rig.Data{"a": "2"}), "emptied while it was in use")
		time.Sleep(5 * time.Minute)
		h.StopAll()
		require.Empty(h.t, h.World.Keys(""))
	})
}

func TestAnEmbeddedWriterAndAReaderLeaveAStoreThatIsEmptiedOrReplaced(t *testing.T) {
	for _, replaced := range []bool{false, true} {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			p := w.Process("writer")
			db, reader := p.DB(), w.Process("reader", picket.ReadOnly()).DB()
			require.NoError(w.T, rig.Put(w.Ctx, db, rig.Data{"a": "1", "z": "1"}))
			time.Sleep(time.Second)
			empty(w.T, w)
			if replaced {
				require.NoError(w.T, w.Process("another").DB().Close())
			}
			time.Sleep(node.DefaultLease / 2)
			p.TakeCounts()

			ctx, cancel := context.WithTimeout(w.Ctx, time.Second)
			defer cancel()
			for _, err := range []error{rig.Put(ctx, db, rig.Data{"a": "2"}), second(rig.Read(ctx, db)), second(rig.Read(ctx, reader))} {
				require.ErrorIs(w.T, err, picket.ErrDamaged)
				require.ErrorContains(w.T, err, "emptied while it was in use")
			}
			time.Sleep(5 * time.Minute)
			require.ErrorIs(w.T, rig.Put(w.Ctx, db, rig.Data{"a": "3"}), catalog.ErrEmptied)
			require.NoError(w.T, db.Close())
			require.Zero(w.T, p.TakeCounts().BytesWritten)
		})
	}
}

func second(_ rig.Data, err error) error { return err }

func TestAWatchEndsWhenItsStoreIsEmptied(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		watch := h.dial().Watch(h.t.Context(), picket.Range{})
		watched := rig.Go(func() error {
			for _, err := range watch {
				return err
			}
			return nil
		})
		time.Sleep(time.Second)
		empty(h.t, h.World)
		time.Sleep(2 * time.Second)
		require.False(h.t, rig.Pending(watched))
		require.ErrorIs(h.t, <-watched, picket.ErrDamaged)
	})
}
