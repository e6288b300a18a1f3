package transfer_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/transfer"
)

func TestRestoreChangesNothingUnlessEveryCellHasTheRevision(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		n := w.Process("writer", picket.WithRetention(time.Minute)).Node()
		n.Put(rig.Data{"z": "old"})
		then := n.Clock().Now()
		time.Sleep(5 * time.Second)
		n.Put(rig.Data{"z": "new"})
		time.Sleep(75 * time.Second)
		// The first cell has never swept, and has more to undo than one transaction takes.
		many := rig.Data{}
		for i := range 2000 {
			many[fmt.Sprintf("a%0*d", 10_000, i)] = ""
		}
		n.Put(many)
		_, err := transfer.Restore(w.Ctx, n.Node, keyspace.Span(span.Span{}), then, func(int64) {})
		require.ErrorIs(t, err, picket.ErrTooOld)
		require.Len(t, w.Read(), 2001)
	})
}

func TestRestoreLeavesADecisionLogUnlessItIsNamed(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		n := w.Process("writer").Node()
		n.Put(rig.Data{"k": "old", "_txn/log/shop/coordinator/a": "1"})
		then := n.Clock().Now()
		n.Put(rig.Data{"k": "new", "_txn/log/shop/coordinator/a": "2", "_txn/log/shop/decision/7": "commit"})
		restore := func(prefix string) {
			_, err := transfer.Restore(w.Ctx, n.Node, keyspace.Span(span.Prefix([]byte(prefix))), then, func(int64) {})
			require.NoError(t, err)
		}
		restore("_")
		restore("")
		require.Equal(t, rig.Data{"k": "old", "_txn/log/shop/coordinator/a": "2", "_txn/log/shop/decision/7": "commit"}, w.Read())
		restore("_txn/")
		require.Equal(t, rig.Data{"k": "old", "_txn/log/shop/coordinator/a": "1"}, w.Read())
	})
}
