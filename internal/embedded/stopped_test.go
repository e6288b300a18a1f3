package embedded_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

// The cell's lease is free before the loop that holds the cell has heard so. A snapshot
// that is chosen meanwhile must wait for the cell, or it is below another writer's commits.
func TestTrapASnapshotIsChosenWhileAStoppedCellIsBeingReleased(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		// After this crash the next writer has no claim, and so goes by its cells.
		earlier := w.Process("earlier")
		earlier.Node()
		earlier.Crash()
		p := w.Process("first")
		db := p.DB()
		require.NoError(w.T, rig.Put(w.Ctx, db, rig.Data{"k": "old"}))

		// One PUT of the log stops the cell. The release lands, and its reply is lost.
		released := false
		readBack := p.HoldAfter(func(r fault.Request) (bool, fault.Fault) {
			switch {
			case released:
				return r.Key == "cell/1/lease", fault.Fault{}
			case logWrite(r):
				return false, rig.Denied
			case rig.Is(bucket.KindPut, "cell/1/lease")(r):
				released = true
				return false, fault.Fault{Fate: fault.LoseReply}
			}
			return false, fault.Fault{}
		})
		require.Error(w.T, rig.Put(w.Ctx, db, rig.Data{"other": ""}))
		<-readBack.Reached

		second := w.Process("second", rig.ClockOff(time.Second)).Node()
		second.Put(rig.Data{"k": "new"})
		require.NoError(w.T, second.Close())

		var got rig.Data
		read := rig.Go(func() (err error) { got, err = rig.Read(w.Ctx, db); return err })
		synctest.Wait()
		readBack.Resume()
		require.NoError(w.T, <-read)
		require.Equal(w.T, rig.Data{"k": "new"}, got)
	})
}
