package embedded_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

func openAndClose(p *rig.Process) error {
	n, err := p.TryNode()
	if err != nil {
		return err
	}
	return n.Close()
}

// openCrosswise has one writer take the first cell and the third. Once it has lost the first, another takes that and the second.
// It returns what becomes of the one, whose requests are denied if they match, and requires the other to succeed.
func openCrosswise(w *rig.World, denied func(fault.Request) bool) error {
	p := w.Process("early")
	stall := p.HoldAfter(func(r fault.Request) (hold bool, f fault.Fault) {
		if denied(r) {
			f = rig.Denied
		}
		return r.Key == "cell/2/lease", f
	})
	early := rig.Go(func() error { return openAndClose(p) })
	<-stall.Reached
	time.Sleep(time.Second)
	late := rig.Go(func() error { return openAndClose(w.Process("late")) })
	time.Sleep(time.Second)
	stall.Resume()

	time.Sleep(10 * time.Second)
	require.False(w.T, rig.Pending(early) || rig.Pending(late), "each waits for a cell that the other has")
	require.NoError(w.T, <-late)
	return <-early
}

func TestTrapTwoWritersThatOpenWaitForEachOthersCells(t *testing.T) {
	t.Run("the first cell fails to open", func(t *testing.T) {
		rig.Run(t, cutInThree, func(w *rig.World) {
			require.NoError(w.T, openAndClose(w.Process("creator")))
			require.ErrorContains(w.T, openCrosswise(w, rig.Is(bucket.KindPut, "cell/1/manifest")), "cell/1/manifest")
		})
	})
	t.Run("the first cell turns out to be split", func(t *testing.T) {
		rig.Run(t, cutInThree, func(w *rig.World) {
			p := w.Process("splitter")
			n := p.Node()
			p.SetPlan(func(r fault.Request) (f fault.Fault) {
				if rig.Is(bucket.KindPut, "cells")(r) {
					f = rig.Denied
				}
				return f
			})
			require.Error(w.T, n.Node.Split(w.Ctx, []byte("b")))
			p.Crash()
			time.Sleep(time.Minute)
			require.NoError(w.T, openCrosswise(w, func(fault.Request) bool { return false }))
		})
	})
}
