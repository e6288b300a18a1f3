package tables

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
)

// reopenLayered returns an LSM that has just been opened, on a slow bucket, with that many layers in level 0.
func reopenLayered(t *testing.T, layers int) (*LSM, *fault.Injector) {
	slow := fault.New(new(bucket.Memory), nil)
	client := bucket.NewClient(slow)
	open := func(base *Checkpoint, epoch uint64) *LSM {
		env := NewEnv(Resources{
			Bucket: client, Disk: vfs.NewMem(), DiskBytes: 1 << 20, MemoryBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler),
			TableBucket: func(context.Context, string) (bucket.Client, string, error) { return client, "", nil },
		})
		t.Cleanup(env.Close)
		s, err := env.Open(base, "cell/1/", epoch)
		require.NoError(t, err)
		return s
	}
	first := open(new(Checkpoint), 1)
	release := first.HoldCompactions()
	for range layers {
		addLayer(t, first)
	}
	layered, err := first.Stage(t.Context(), 1, 0)
	require.NoError(t, err)
	release()
	require.NoError(t, first.Close())

	slow.SetPlan(fault.Latency(time.Second))
	slow.TakeCounts()
	began := time.Now()
	second := open(layered, 2)
	t.Cleanup(func() { require.NoError(t, second.Close()) })
	require.Zero(t, time.Since(began), "it waits for no compaction")
	return second, slow
}

func addLayer(t *testing.T, s *LSM) {
	var batch pebble.Batch
	require.NoError(t, errors.Join(batch.Set([]byte("k"), nil, nil), s.Apply(&batch), s.Flush(t.Context())))
}

func layersOf(s *LSM) int32 { return s.db.Metrics().Levels[0].Sublevels }

func TestOpenDoesNotWaitForACompactionThatIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := reopenLayered(t, idleTables+1)
		time.Sleep(time.Minute)
		require.Zero(t, layersOf(s), "the compaction runs all the same")
	})
}

func TestAnLSMThatIsOnlyReadCompactsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, slow := reopenLayered(t, idleTables)
		time.Sleep(time.Minute)
		require.Zero(t, slow.TakeCounts().BytesRead)
		require.EqualValues(t, idleTables, layersOf(s))
		addLayer(t, s)
		time.Sleep(time.Minute)
		require.LessOrEqual(t, layersOf(s), int32(1)) // the compaction may have started before the flush
	})
}
