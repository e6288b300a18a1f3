package picket_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
)

// stageAppend stages an append under "m/" in the cell of that prefix, and commits it in the first cell. Only recovery will apply it.
func stageAppend(w *rig.World, n rig.Node) hlc.Timestamp {
	r := n.Request("", nil)
	staged := r
	staged.Appends = kv.Appends{{Prefix: []byte("m/"), Values: [][]byte{[]byte("staged")}, Keys: kv.AppendedAbove([]byte("m/"), r.Snapshot)}}
	prepared, err := n.Cell("m/").Stage(w.Ctx, staged)
	require.NoError(w.T, err)
	time.Sleep(time.Millisecond)
	revision, err := n.Cell("a").Commit(w.Ctx, r, kernel.Proposal{Prepared: int64(prepared)})
	require.NoError(w.T, err)
	return revision
}

func scanAppended(w *rig.World, n rig.Node) (values []string) {
	snapshot, err := n.Snapshot(w.Ctx, kv.Read{At: kv.Now})
	if err == nil {
		err = kv.Scan(w.Ctx, snapshot, kv.Query{Span: span.Prefix([]byte("m/"))}, func(item kv.Item) (bool, error) {
			values = append(values, string(item.Value))
			return true, nil
		})
	}
	if err != nil {
		return []string{err.Error()}
	}
	return values
}

func TestTrapAScanFromACursorPassesAStagedAppend(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		n := w.Process("writer").Node()
		stageAppend(w, n)
		later := n.Request("", nil)
		later.Appends = kv.Appends{{Prefix: []byte("m/"), Values: [][]byte{[]byte("later")}, Keys: kv.AppendedAbove([]byte("m/"), later.Snapshot)}}
		began := time.Now()
		_, err := n.Commit(w.Ctx, later)
		require.NoError(w.T, err)
		require.Less(w.T, time.Since(began), time.Second, "one append does not wait for another")
		require.Equal(w.T, []string{"staged", "later"}, scanAppended(w, n))
	})
}

func TestTrapAStagedAppendMeetsASplit(t *testing.T) {
	// The border is among the keys that the append could get, just below its own or just above.
	for ahead := range hlc.Timestamp(2) {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			n := w.Process("writer").Node()
			revision := stageAppend(w, n)
			n.Split(fmt.Sprintf("m/%016d", revision+ahead))
			require.Equal(w.T, []string{"staged"}, scanAppended(w, n))
			// A child that wrote a key of its sibling's would show it in its history.
			var written int
			for _, info := range n.Cells() {
				history, err := n.Cell(string(info.Span.Start)).History(w.Ctx, span.Span{}, 0, revision)
				require.NoError(w.T, err)
				written += len(history.Writes)
			}
			require.Equal(w.T, 1, written)
		})
	}
}
