package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

func (m *Member) openReplicas(config Config) (err error) {
	folder := config.Replica
	if folder.FS == nil {
		// A copy of the store is another instance, and must not get at the original's tails.
		folder = replica.Folder{FS: vfs.Default, Dir: filepath.Join(m.CacheDir, "replicas", fmt.Sprintf("%016x", m.Instance), m.Name)}
	}
	m.replicas, err = replica.Open(replica.Config{
		Quorum: config.Quorum, Folder: folder, Name: m.Name, Address: config.Address, Clock: m.Clock(), Logger: m.Logger,
		Call: m.callReplicas, OnSilence: func(cell uint64) {
			if s := m.LocalCell(cell); s != nil {
				s.Nudge.Raise()
			}
		},
	})
	return err
}

// forgetSplitCells reads the layout after the shares, so that a cell which it lacks is not one that is yet to be learned of.
func (m *Member) forgetSplitCells(ctx context.Context) error {
	cells := m.replicas.Cells()
	if err := m.refreshLayout(ctx); err != nil {
		return err
	}
	for _, cell := range cells {
		if m.LocalCell(cell) == nil {
			m.replicas.Forget(cell)
		}
	}
	return nil
}

// callReplicas carries no clock: a node whose own is astray must still give up its tails.
func (m *Member) callReplicas(ctx context.Context, address string, request *pb.Replicate) (*pb.Replicated, error) {
	reply, err := wire.Call(ctx, m.network, address, peer.Replica, &pb.Request{Body: &pb.Request_Replicate{Replicate: request}})
	if err == nil {
		err = wire.Err(reply)
	}
	return reply.GetReplicated(), err
}

func (m *Member) serveReplicas(ctx context.Context, request *pb.Replicate) *pb.Reply {
	replicated, err := m.replicas.Serve(ctx, request)
	if err != nil {
		return wire.Failure(err)
	}
	return &pb.Reply{Replicated: replicated}
}

// depose returns the zero Deposed unless this node is a backup of the cell, and has ended its primary's service.
func (m *Member) depose(ctx context.Context, info catalog.Cell) lease.Deposed {
	if !m.replicas.Suspects(info.ID) {
		return lease.Deposed{}
	}
	deposed, err := m.replicas.Depose(ctx, info.ID, wal.New(m.Bucket, info.Folder()))
	if err != nil {
		// The primary may have ended its view in a split, and died before it had finished that.
		if errors.Is(err, wal.ErrViewOver) {
			err = m.FinishSplit(ctx, info)
		}
		if err != nil {
			m.Logger.Debug("a silent primary was not deposed", "cell", info.ID, "why", err)
		}
		return lease.Deposed{}
	}
	m.Metrics.takeovers.Inc()
	m.Journal.Note("deposed the silent primary of cell %d", info.ID)
	m.Logger.Warn("deposed a silent primary", "cell", info.ID)
	return deposed
}

// waitingCells are those that this member last failed to open for want of replicas.
func (m *Member) waitingCells() (ids []uint64) {
	for _, s := range m.LocalCells() {
		if _, failure := s.Get(); errors.Is(failure, replica.ErrTailMissing) {
			ids = append(ids, s.Info.ID)
		}
	}
	return ids
}
