package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// openReplicas opens the node's replica file, with which it is the primary of its own cells and a backup of others.
func openReplicas(store *node.Store, holder *lease.Holder, network peer.Network, config Config) (*replica.Node, error) {
	folder := config.Replica
	if folder.FS == nil {
		// A copy of the store is another instance, and must not get at the original's tails.
		folder = replica.Folder{FS: vfs.Default, Dir: filepath.Join(store.CacheDir, "replicas", fmt.Sprintf("%016x", store.Instance), store.Name)}
	}
	return replica.Open(replica.Config{
		Quorum:  config.Quorum,
		Folder:  folder,
		Name:    store.Name,
		Address: config.Address,
		Logger:  store.Logger,
		Call: func(ctx context.Context, address string, request *pb.Replicate) (*pb.Replicated, error) {
			return callReplicas(ctx, network, address, request)
		},
		MaxLag: func() time.Duration {
			if holder.KeepsFormat1() {
				return min(config.maxLag(), wal.Format1Lag)
			}
			return config.maxLag()
		},
	})
}

// tendReplicas looks after the replica file at each heartbeat, until ctx ends. It frees the tails whose primaries
// have left their views, or died, before they could say that the bucket has them.
func (m *Member) tendReplicas(ctx context.Context) {
	var last []replica.Holding
	for wait.Sleep(ctx, m.config.Heartbeat) == nil {
		m.replicas.Mend()
		holdings := m.replicas.Holdings()
		for _, h := range holdings {
			if !slices.Contains(last, h) {
				continue
			}
			reading, cancel := context.WithTimeout(ctx, m.config.Heartbeat)
			manifest, err := wal.New(m.Bucket, catalog.Cell{ID: h.Cell}.Folder()).Manifest(reading)
			cancel()
			if err != nil {
				m.Logger.Debug("a tail is kept for now", "cell", h.Cell, "error", err)
				break
			}
			if manifest.View == nil || manifest.View.ID != h.View {
				m.replicas.Dismiss(h)
			}
		}
		last = holdings
	}
}

// forgetSplitCells drops the tails of cells that were split while the node was away.
//
// It lists the tails before it reads the layout. The other way round, a cell that the layout lacks could be a
// child that is yet to be learned of: see TestANodeThatStartsWithAnOldLayoutKeepsAChildsTail.
func forgetSplitCells(ctx context.Context, replicas *replica.Node, layout *layoutSync) error {
	cells := replicas.Cells()
	if err := layout.refresh(ctx); err != nil {
		return err
	}
	for _, cell := range cells {
		if layout.LocalCell(cell) == nil {
			replicas.Forget(cell)
		}
	}
	return nil
}

// callReplicas carries no clock: a node whose own is astray must still give up its tails.
func callReplicas(ctx context.Context, network peer.Network, address string, request *pb.Replicate) (*pb.Replicated, error) {
	reply, err := wire.Call(ctx, network, address, peer.Replica, &pb.Request{Body: &pb.Request_Replicate{Replicate: request}})
	if err == nil {
		err = wire.Err(reply)
	}
	return reply.GetReplicated(), err
}

func serveReplicas(ctx context.Context, replicas *replica.Node, request *pb.Replicate) *pb.Reply {
	replicated, err := replicas.Serve(ctx, request)
	if err != nil {
		return wire.Failure(err)
	}
	return &pb.Reply{Replicated: replicated}
}

// waitingCells are those that this member last failed to open for want of replicas.
func waitingCells(layout *host.Layout) (ids []uint64) {
	for _, local := range layout.LocalCells() {
		if _, failure := local.Get(); errors.Is(failure, replica.ErrTailMissing) {
			ids = append(ids, local.Info.ID)
		}
	}
	return ids
}
