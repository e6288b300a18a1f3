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

func TestOpenDoesNotWaitForACompactionThatIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := fault.New(new(bucket.Memory), nil)
		client := bucket.NewClient(slow)
		open := func(base *Checkpoint, epoch uint64) (*LSM, func()) {
			env := NewEnv(Resources{
				Bucket: client, Disk: vfs.NewMem(), DiskBytes: 1 << 20, MemoryBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler),
				TableBucket: func(context.Context, string) (bucket.Client, string, error) { return client, "", nil },
			})
			s, err := env.Open(base, "cell/1/", epoch)
			require.NoError(t, err)
			return s, func() {
				require.NoError(t, s.Close())
				env.Close()
			}
		}
		first, closeFirst := open(new(Checkpoint), 1)
		release := first.HoldCompactions()
		for range 6 {
			var batch pebble.Batch
			require.NoError(t, errors.Join(batch.Set([]byte("k"), nil, nil), first.Apply(&batch), first.Flush(t.Context())))
		}
		layered, err := first.Stage(t.Context(), 1, 0)
		require.NoError(t, err)
		release()
		closeFirst()

		slow.SetPlan(fault.Latency(time.Second))
		began := time.Now()
		second, closeSecond := open(layered, 2)
		defer closeSecond()
		require.Zero(t, time.Since(began))
		layers := func() int32 { return second.db.Metrics().Levels[0].Sublevels }
		require.Greater(t, layers(), int32(3))
		time.Sleep(time.Minute)
		require.Zero(t, layers(), "the compaction runs all the same")
	})
}
