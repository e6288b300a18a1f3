package replica

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// An answer that left before the sync could not carry the sync's failure.
func TestABackupAnswersOnlyOnceItHasSynced(t *testing.T) {
	for _, kind := range []pb.Order_Kind{pb.Order_APPEND, pb.Order_SURRENDER} {
		synctest.Test(t, func(t *testing.T) {
			var armed atomic.Bool
			folder := Folder{failNextSync(vfs.NewMem(), &armed), "/a"}
			n, err := Open(Config{Quorum: Quorum{Replicas: 3}, Folder: folder, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			defer func() { require.NoError(t, n.Close()) }()

			order := newOrder(kind, 1, first, n.diskID)
			order.Batches = tail{batch(1)}.messages()
			armed.Store(true)
			_, err = n.Serve(t.Context(), &pb.Replicate{Orders: []*pb.Order{order}})
			require.ErrorIs(t, err, syscall.EIO, kind)
		})
	}
}

func TestAReplicaFileThatIsDeletedIsWrittenAgain(t *testing.T) {
	config := Config{Quorum: Quorum{Replicas: 3}, Folder: Folder{vfs.Default, filepath.Join(t.TempDir(), "a")}, Logger: slog.New(slog.DiscardHandler)}
	n, err := Open(config)
	require.NoError(t, err)
	store := func(b Batch) {
		order := newOrder(pb.Order_APPEND, 1, first, n.diskID)
		order.Batches = tail{b}.messages()
		_, err := n.Serve(t.Context(), &pb.Replicate{Orders: []*pb.Order{order}})
		require.NoError(t, err)
	}
	store(batch(1))
	require.NoError(t, os.RemoveAll(config.Folder.Dir))
	n.Mend()
	store(batch(2))
	require.NoError(t, n.Close())

	restarted, err := Open(config)
	require.NoError(t, err)
	require.Equal(t, n.diskID, restarted.diskID)
	require.Equal(t, tail{batch(1), batch(2)}, restarted.disk.shares[1].batches)
	require.NoError(t, restarted.Close())
}
