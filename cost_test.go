package picket_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
)

func TestACountReadsNoLargeValue(t *testing.T) {
	const keys, size = 12_000, 4000
	rig.Run(t, nil, func(w *rig.World) {
		first := w.Process("first").Node()
		for batch := range 12 {
			data := rig.Data{}
			for i := batch; i < keys; i += 12 {
				data[fmt.Sprintf("%05d", i)] = noise(i, size)
			}
			first.Put(data)
		}
		require.NoError(t, first.Close())

		p := w.Process("cold")
		n := p.Node()
		synctest.Wait()
		p.TakeCounts()
		snapshot, err := n.Snapshot(w.Ctx, kv.Read{At: kv.Now})
		require.NoError(t, err)
		count, err := kv.Count(w.Ctx, snapshot, span.Span{})
		require.NoError(t, err)
		require.EqualValues(t, keys, count)
		// Each table costs the chunk with its index, and those with its keys.
		require.Less(t, p.TakeCounts().BytesRead, keys*size/8)
	})
}

func TestAViewDoesNotAskEachCell(t *testing.T) {
	looksFor := func(cells int) (looks int64) {
		var borders []string
		for i := 1; i < cells; i++ {
			borders = append(borders, fmt.Sprintf("k%03d", i))
		}
		rig.Run(t, borders, func(w *rig.World) {
			p, counter := w.Process("writer"), new(atomic.Int64)
			p.Config.Clock = rig.CountLooks(p.Config.Clock, counter)
			db := p.DB()
			put(w.T, db, rig.Data{"k": "v"})
			synctest.Wait()
			before := counter.Load()
			for range 100 {
				require.NoError(t, db.View(w.Ctx, func(tx *picket.Tx) error {
					_, err := tx.Get([]byte("k"))
					return err
				}))
			}
			looks = counter.Load() - before
		})
		return looks
	}
	require.InEpsilon(t, looksFor(2), looksFor(64), 0.2)
}
