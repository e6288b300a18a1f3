package test

import (
	"bufio"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/pickettxn"
)

func joinStore(t *testing.T, store string) *picket.DB {
	db, err := picket.Join(t.Context(), store, picket.WithCacheDir(t.TempDir()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func TestTheWatchCommandFindsAnInstanceThatNoOtherHasToldItOf(t *testing.T) {
	store := t.TempDir()
	old := joinStore(t, store)
	require.NoError(t, rig.Put(t.Context(), old, rig.Data{"k": "before"}))
	watch := newCLI(t, store).command("watch", "--after", "0", "k")
	output, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())
	defer kill(watch)
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	require.Contains(t, lines.Text(), "before")

	require.NoError(t, old.Close())
	require.NoError(t, rig.Put(t.Context(), joinStore(t, store), rig.Data{"k": "after"}))
	require.True(t, lines.Scan())
	require.Contains(t, lines.Text(), "after")
}

func TestStatusShowsAStageOfAnOutsideLog(t *testing.T) {
	c := newCLI(t, t.TempDir())
	c.run("init", "--split-at", "m")
	stock := pickettxn.New("stock/eu", joinStore(t, c.store))
	id := txn.ID{Domain: 1, Coordinator: "till", Epoch: 1, Minted: time.Date(2026, time.May, 1, 0, 0, 0, 0, time.UTC).UnixMicro()}
	require.NoError(t, stock.Stage(t.Context(), id, func(_ context.Context, tx *picket.Tx) error {
		return errors.Join(tx.Add([]byte("a"), 1), tx.Add([]byte("z"), 1))
	}))
	require.Regexp(t, `(?s)in doubt +1\n.*`+id.String()+` +stock/eu +till +2026-05-01T00:00:00Z`, c.run("status"))
	require.NoError(t, stock.Confirm(t.Context(), id))
	require.Regexp(t, `in doubt +0\n`, c.run("status"))
}
