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

// stageAppend stages an append under "m/" in the cell of that prefix, and returns what commits it in the first cell.
func stageAppend(w *rig.World, n rig.Node) (commit func() hlc.Timestamp) {
	r := n.Request("", nil)
	staged := r
	staged.Appends = kv.Appends{{Prefix: []byte("m/"), Values: [][]byte{[]byte("staged")}, Keys: kv.AppendedAbove([]byte("m/"), r.Snapshot)}}
	prepared, err := n.Cell("m/").Stage(w.Ctx, staged)
	require.NoError(w.T, err)
	return func() hlc.Timestamp {
		revision, err := n.Cell("a").Commit(w.Ctx, r, kernel.Proposal{Prepared: int64(prepared)})
		require.NoError(w.T, err)
		return revision
	}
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
		stageAppend(w, n)()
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
	// The border is among the keys that the append could get, below its commit or above.
	for _, ahead := range []time.Duration{time.Millisecond, time.Hour} {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			n := w.Process("writer").Node()
			commit := stageAppend(w, n)
			n.Split(fmt.Sprintf("m/%016d", n.Clock().Now().Add(ahead)))
			time.Sleep(10 * time.Millisecond)
			revision := commit()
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
