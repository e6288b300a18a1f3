package embedded_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

// A commit below the snapshot's revision lands while the reader goes from log to log.
func TestAReaderGoesOnUntilItHasWholeTransactions(t *testing.T) {
	rig.Run(t, threeCells, func(w *rig.World) {
		p := w.Process("writer")
		n := p.Node()
		h := stageByHand(w, n, "v")
		deciding := p.Hold(rig.Is(bucket.KindPut, "cell/1/log/"))
		decided := rig.Go(h.commit)
		<-deciding.Reached
		n.Put(rig.Data{"m": "later"})

		// On its second pass the reader lists the home before the decision lands, and the other cell after the apply.
		r, passes := w.Process("reader", picket.ReadOnly()), 0
		db := r.DB()
		listing := r.Hold(func(request fault.Request) bool {
			if !rig.Is(bucket.KindList, "cell/3/log/")(request) {
				return false
			}
			passes++
			return passes == 2
		})
		read := rig.Go(func() rig.Data { data, _ := rig.Read(w.Ctx, db); return data })
		require.True(w.T, rig.Pending(read))
		deciding.Resume()
		h.apply(<-decided)
		listing.Resume()
		require.Equal(w.T, rig.Data{"a": "v", "m": "later", "z": "v"}, <-read)
	})
}
