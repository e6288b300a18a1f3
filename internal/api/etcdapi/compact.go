package etcdapi

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/compactmark"
)

// Compact implements KV. The refusals of compactmark reach the client through toStatus, as etcd's own.
func (a *API) Compact(ctx context.Context, r *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	latest, err := a.member.Latest(ctx)
	if err != nil {
		return nil, err
	}
	header, err := a.update(ctx, func(t *tx) error {
		return compactmark.Raise(&t.Tx, hlc.Timestamp(r.GetRevision()), latest)
	})
	return &pb.CompactionResponse{Header: header}, err
}

// compacted returns the revision below which clients are shown nothing.
func (a *API) compacted(ctx context.Context) (int64, error) {
	mark, err := compactmark.Read(ctx, a.member)
	return int64(mark), err
}
