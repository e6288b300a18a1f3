package etcdapi

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/etcdfile"
)

const (
	// maxSnapshots are made at once, since each takes the cache directory's disk for twice the data. Others wait.
	maxSnapshots = 2
	// snapshotStall is how long a client may leave a snapshot unread, and so keep others from theirs.
	snapshotStall = time.Minute
)

var (
	errSnapshotUnread = status.Errorf(codes.DeadlineExceeded, "picket: the client has read nothing of its snapshot for %s", snapshotStall)
	errSnapshotTooOld = status.Error(codes.Aborted, "picket: reading the database for the snapshot took longer than history is kept: raise --retention")
)

// Snapshot implements Maintenance.
func (a *API) Snapshot(_ *pb.SnapshotRequest, stream pb.Maintenance_SnapshotServer) error {
	ctx := stream.Context()
	if err := a.snapshots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.snapshots.Release(1)

	misfits, err := etcdfile.Write(ctx, a.member, a.member.ScratchFile, func(part []byte, remaining int64) error {
		return sendPart(ctx, stream, &pb.SnapshotResponse{Blob: part, RemainingBytes: uint64(remaining), Version: Version})
	})
	switch {
	case errors.Is(err, kv.ErrTooOld):
		return errSnapshotTooOld
	case errors.Is(err, errSnapshotUnread):
		return errSnapshotUnread
	case misfits != etcdfile.Misfits{}:
		a.member.Logger.Warn("a snapshot has keys that etcd treats otherwise: see Moving in the manual",
			"deadline_became_lease", misfits.Deadlines, "in_named_spaces", misfits.InSpaces, "over_etcds_request_limit", misfits.Large)
	}
	return err
}

// sendPart gives up on a client that does not read. The Send then ends with the call.
func sendPart(ctx context.Context, stream pb.Maintenance_SnapshotServer, part *pb.SnapshotResponse) error {
	sent := make(chan error, 1)
	go func() { sent <- stream.Send(part) }()
	select {
	case err := <-sent:
		return err
	case <-time.After(snapshotStall):
		return errSnapshotUnread
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
