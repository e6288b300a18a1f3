package etcdapi

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// compactedKey holds the revision below which etcd's clients are shown nothing. The history itself stays for the retention.
var compactedKey = keyspace.Own('c')

func decodeCompacted(item kv.Item, err error) (int64, error) {
	if !item.Live() {
		return -1, err
	}
	return lastNumber(item.Value), err
}

func (a *API) compacted(ctx context.Context) (int64, error) {
	snapshot, err := a.member.Snapshot(ctx, kv.Read{At: kv.Now, DeferReveal: true})
	if err != nil {
		return 0, err
	}
	return decodeCompacted(snapshot.Get(ctx, compactedKey))
}

// Compact implements KV.
func (a *API) Compact(ctx context.Context, r *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	latest, err := a.member.Latest(ctx)
	if err != nil {
		return nil, err
	}
	header, err := a.update(ctx, func(t *tx) error {
		switch compacted, err := decodeCompacted(t.get(compactedKey)); {
		case err != nil:
			return err
		case r.GetRevision() <= compacted:
			return rpctypes.ErrGRPCCompacted
		case hlc.Timestamp(r.GetRevision()) > t.snapshot.Revision():
			return rpctypes.ErrGRPCFutureRev
		}
		// The latest revision must stay readable.
		t.newRevision = hlc.Timestamp(r.GetRevision()) > latest
		return t.write(kv.Write{Key: compactedKey, Value: number(r.GetRevision())})
	})
	return &pb.CompactionResponse{Header: header}, err
}
