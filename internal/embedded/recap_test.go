package embedded_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
)

func TestShortProcessesKeepTheLogShort(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		want := rig.Data{}
		for i := range 300 {
			want[fmt.Sprint(i)] = "v"
			command(w, w.Process("command"), rig.Data{fmt.Sprint(i): "v"})
		}
		const seals = 299
		require.Less(w.T, len(w.Keys("cell/1/log/"))-seals, 50)
		require.Equal(w.T, want, w.Read())
		w.Check()
	})
}

func TestAWriterThatCanLeaveNoRecapMakesACheckpoint(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		command(w, w.Process("importer"), rig.Noise("k", 200, 1))
		p := w.Process("command")
		requests := trace(p)
		command(w, p, rig.Data{"k": "v"})
		require.NotContains(w.T, fmt.Sprint(requests()), "GET cell/1/log/")
	})
}

func TestTrapAWriterCrashesAfterARecap(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		command(w, w.Process("first"), rig.Data{"a": "v"})
		p := w.Process("second")
		db := p.DB()
		commitAt(w, db, rig.Data{"b": "v"})
		commitAt(w, db, rig.Data{"c": "v"})
		p.Crash()
		require.NoError(w.T, w.Client.Delete(w.Ctx, "cell/1/log/0000000002/000000000000"))
		_, err := rig.Read(w.Ctx, w.Process("third").DB())
		require.ErrorIs(w.T, err, picket.ErrDamaged)
		require.ErrorContains(w.T, err, "cell/1/log/0000000002/000000000000")
	})
}

func TestTrapARecapOutlivesItsCheckpoint(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		command(w, w.Process("first"), rig.Data{"a": "v"})
		p := w.Process("second")
		n := p.Node()
		n.Put(rig.Data{"b": "v"})
		n.Checkpoint()
		p.Crash()
		require.Equal(w.T, rig.Data{"a": "v", "b": "v"}, readAll(w, w.Process("third").DB()))
	})
}
