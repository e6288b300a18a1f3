package clone_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/garbage"
	"github.com/picketdb/picket/internal/testing/rig"
)

// dieInSplits leaves each cell with a split that its manifest has decided, and that the layout lacks.
func dieInSplits(w *rig.World) rig.Data {
	p := w.Process("splitter")
	n := p.Node()
	data := rig.Data{}
	for _, info := range n.Cells() {
		data[string(info.Span.Start)+"1"], data[string(info.Span.Start)+"9"] = "left", "right"
	}
	n.Put(data)
	p.SetPlan(func(r fault.Request) fault.Fault {
		if rig.Is(bucket.KindPut, "cells")(r) {
			return fault.Fault{Fate: fault.NeverSend}
		}
		return fault.Fault{}
	})
	for _, info := range n.Cells() {
		require.Error(w.T, n.Node.Split(w.Ctx, []byte(string(info.Span.Start)+"5")))
	}
	p.Crash()
	time.Sleep(time.Minute)
	return data
}

func TestTrapEachUnfinishedSplitUsesUpATry(t *testing.T) {
	borders := []string{"b", "c", "d", "e", "f"}
	t.Run("of a collection", func(t *testing.T) {
		rig.Run(t, borders, func(w *rig.World) {
			want := dieInSplits(w)
			_, err := garbage.Collect(w.Ctx, w.Client)
			require.NoError(w.T, err)
			layout, err := catalog.ReadLayout(w.Ctx, w.Client)
			require.NoError(w.T, err)
			require.Len(w.T, layout.Cells, 2*(len(borders)+1))
			require.Equal(w.T, want, w.Read())
		})
	})
	for _, kind := range []catalog.Kind{catalog.Copy, catalog.Branch, catalog.Move} {
		t.Run("of a "+string(kind), func(t *testing.T) {
			rig.Run(t, borders, func(w *rig.World) {
				want, dest := dieInSplits(w), w.Another()
				require.NoError(w.T, run(w.Process("cloner"), kind, dest))
				require.Equal(w.T, want, dest.Read())
			})
		})
	}
}
