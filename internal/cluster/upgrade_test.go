package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cell/checkpoint"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/wal"
)

// oldStore has format 1, and a node of that release which keeps writing its heartbeat until stopOld.
func oldStore(t *testing.T, scenario func(t *testing.T, h deployment, stopOld func())) {
	deploy(t, shape{nodes: 0, cells: 16}, func(t *testing.T, h deployment) {
		require.NoError(t, h.CreateInFormat1(0))
		scenario(t, h, h.beatAsOld())
	})
}

func (h deployment) beatAsOld() (stop func()) {
	ctx, cancel := context.WithCancel(h.t.Context())
	beat := func() { assert.NoError(h.t, h.World.Client.Put(h.t.Context(), "nodes/old@old%3A2379@1s", nil)) }
	beat()
	go func() {
		for wait.Sleep(ctx, time.Second) == nil {
			beat()
		}
	}()
	return cancel
}

// envelope returns the format that an object's envelope gives.
func (h deployment) envelope(key string) int {
	object, err := h.World.Client.Get(h.t.Context(), key)
	require.NoError(h.t, err)
	var envelope struct{ Format int }
	require.NoError(h.t, json.Unmarshal(object.Body, &envelope))
	return envelope.Format
}

func TestTheFormatIsRaisedOnceNoOldNodeIsLeft(t *testing.T) {
	oldStore(t, func(t *testing.T, h deployment, stopOld func()) {
		h.Quorum = replica.Quorum{Replicas: 2}
		for _, name := range []string{"n1", "n2"} {
			m := h.Add(name)
			m.Tune = withMaxLag(time.Minute)
			require.NoError(t, m.Start())
		}
		time.Sleep(time.Minute)
		log := wal.New(h.World.Client, catalog.Cell{ID: uint64(strings.IndexByte(keys, h.keyOn("n1")[0]) + 1)}.Folder())
		lag := func() time.Duration {
			manifest, err := log.Manifest(t.Context())
			require.NoError(t, err)
			require.NotNil(t, manifest.View)
			return manifest.View.Lag()
		}
		for _, key := range h.World.Keys("") {
			if strings.HasSuffix(key, "/lease") || key == "format" || strings.HasPrefix(key, catalog.ResiduePrefix) {
				require.Equal(t, 1, h.envelope(key), key)
			}
		}
		require.Len(t, h.World.Keys("nodes/"), 3, "the old node would not see the new ones")
		require.Equal(t, wal.Format1Lag, lag(), "an old reader assumes no more")

		stopOld()
		time.Sleep(10 * time.Second)
		require.Equal(t, 2, h.envelope("format"))
		for i := range keys {
			require.Equal(t, 2, h.envelope(fmt.Sprintf("cell/%d/lease", i+1)))
		}
		require.Len(t, h.World.Keys("nodes/"), 1)
		require.Equal(t, time.Minute, lag())
		require.Equal(t, 2, h.envelope(log.ManifestKey()), "an old reader that is still open would assume less")
		h.db = h.dial()
		h.put(everywhere("v"))
	})
}

func TestTheFormatIsNotRaisedUnderAnOldEmbeddedWriter(t *testing.T) {
	oldStore(t, func(t *testing.T, h deployment, stopOld func()) {
		stopOld()
		held, err := lease.Read(t.Context(), h.World.Client, "cell/1/lease")
		require.NoError(t, err)
		old := lease.Record{Holder: "old", Generation: 9, State: lease.Active, Duration: codec.Duration(time.Minute), Ceiling: held.Value.Ceiling}
		_, err = bucket.SwapText(t.Context(), h.World.Client, "cell/1/lease", old, held.Version)
		require.NoError(t, err)
		require.NoError(t, h.StartAll("n1"))
		require.Equal(t, 1, h.envelope("format"))
		time.Sleep(time.Minute)
		require.Equal(t, 2, h.envelope("format"))
	})
}

func TestTrapAnOldNodeRejoinsAfterTheFormatIsRaised(t *testing.T) {
	deploy(t, shape{nodes: 2, cells: 16}, func(t *testing.T, h deployment) {
		defer h.beatAsOld()()
		h.Machines[0].Crash(false)
		require.Less(t, h.put(everywhere("v")), 1500*time.Millisecond)
		time.Sleep(time.Minute)
		members, err := h.Machines[1].Member().Membership()
		require.NoError(t, err)
		require.Len(t, members, 1)
	})
}

func TestLargeValuesStayWholeWhileTheStoreHasFormat1(t *testing.T) {
	oldStore(t, func(t *testing.T, h deployment, stopOld func()) {
		require.NoError(t, h.StartAll("n1", "n2"))
		time.Sleep(time.Minute)
		key := h.keyOn("n1")
		// parts writes a large value, and returns under how many of Pebble's keys its cell has versions of it.
		parts := func() (parts int) {
			member := h.Machines[0].Member()
			now := member.Clock().Now()
			_, err := member.Commit(t.Context(), kv.Request{Age: now, Snapshot: now, Writes: []kv.Write{{Key: key, Value: make([]byte, 1000)}}})
			require.NoError(t, err)
			info := member.Cells().Holding(key)
			writer, err := member.LocalCell(info.ID).Serving()
			require.NoError(t, err)
			require.NoError(t, writer.Checkpoint(t.Context()))
			manifest, err := wal.New(h.World.Client, info.Folder()).Manifest(t.Context())
			require.NoError(t, err)
			image, err := checkpoint.OpenImage(t.Context(), member.Tables, info, manifest, 0)
			require.NoError(t, err)
			require.NoError(t, errors.Join(image.LSM.Use(func(db *pebble.DB) error {
				values, err := mvcc.Rows{DB: db}.Values(span.Prefix(append([]byte("v"), key...)))
				parts = len(values)
				return err
			}), image.LSM.Close()))
			return parts
		}
		require.Equal(t, 1, parts())
		stopOld()
		time.Sleep(10 * time.Second)
		require.Equal(t, 3, parts())
	})
}
