package cell

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cell/commitlog"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// openAlone returns the writer of a new cell that has every key. The caller closes it.
func openAlone(t *testing.T, client bucket.Client, disk vfs.FS) *Cell {
	var info catalog.Cell
	require.NoError(t, catalog.CreateCells(t.Context(), client, catalog.Start{Cell: info}))
	clock, err := hlc.New(hlc.NewRuntime(30 * 365 * 24 * time.Hour))
	require.NoError(t, err)
	logger := slog.New(slog.DiscardHandler)
	holder := lease.NewHolder(lease.Config{ID: "writer", Lease: time.Minute, Format: codec.Format, Bucket: client, Clock: clock, Logger: logger})
	t.Cleanup(func() { require.NoError(t, holder.Resign(context.Background())) })
	held, err := holder.Acquire(t.Context(), info.LeaseKey())
	require.NoError(t, err)
	env := tables.NewEnv(tables.Resources{
		Bucket: client, Disk: disk, DiskBytes: 1 << 20, MemoryBytes: 1 << 20, Comparer: mvcc.Comparer, Logger: logger,
		TableBucket: func(context.Context, string) (bucket.Client, string, error) { return client, "", nil },
	})
	t.Cleanup(env.Close)
	c, err := Open(t.Context(), Config{
		Holder: holder, Tables: env, Retention: time.Hour, CheckpointBytes: 1 << 20, Logger: logger, Hooks: NoHooks, OnStop: func() {},
		CheckpointSlots: func() int { return 1000 }, Budget: commitlog.NewBudget(1 << 30),
		Admit: func(context.Context) error { return nil },
	}, info, held)
	require.NoError(t, err)
	return c
}

func TestChildrenStartAboveEverySnapshotThatWasServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := bucket.NewClient(new(bucket.Memory))
		c := openAlone(t, client, vfs.NewMem())
		defer func() { require.ErrorIs(t, c.Close(t.Context()), wal.ErrSplit) }()
		served := c.Opened().Add(time.Second) // by the clock of a node that runs ahead
		_, err := c.Get(t.Context(), []byte("a"), served)
		require.NoError(t, err)

		require.NoError(t, c.Split(t.Context(), []byte("m"), 1))
		manifest, err := wal.New(client, c.info.Folder()).Manifest(t.Context())
		require.NoError(t, err)
		require.GreaterOrEqual(t, manifest.Split.Ceiling, served)
	})
}

func TestAReadIsCheckedAgainWhenItIsDone(t *testing.T) {
	for _, tc := range []struct {
		name      string
		meanwhile func(context.Context, *Cell) error
		want      error
	}{
		{"nothing happens", func(context.Context, *Cell) error { return nil }, nil},
		{"the lease is lost", func(_ context.Context, c *Cell) error {
			c.service.Halt(lease.ErrLost)
			return nil
		}, lease.ErrLost},
		{"a sweep may have removed its versions", func(ctx context.Context, c *Cell) error {
			_, err := c.sequencer.raiseHorizon(ctx, machine.Horizon{Versions: c.Opened() + 1})
			return err
		}, kv.ErrTooOld},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := openAlone(t, bucket.NewClient(new(bucket.Memory)), vfs.NewMem())
				defer c.Close(t.Context()) //nolint:errcheck // it fails if the lease was lost
				_, err := read(t.Context(), c, c.Opened(), c.Opened(), func(*pebble.DB) (kv.Item, error) {
					return kv.Item{}, tc.meanwhile(t.Context(), c)
				})
				require.ErrorIs(t, err, tc.want)
			})
		})
	}
}
