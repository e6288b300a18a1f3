package etcdapi

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// A tx is one attempt at a request, with the state of its response.
type tx struct {
	kv.Tx
	// readOnly is set for a request that writes nothing, and reads at the latest revision.
	readOnly bool
	// returned is the bytes of keys and values in its response.
	returned int
	// reply is what the response may take of the node's memory.
	reply *replyShare
	// afterwards fill the response in with the transaction's revision, and the one before it.
	afterwards []func(own, before hlc.Timestamp)
}

// readAt returns a tx that only reads, at a revision that clients may be shown.
func (a *API) readAt(ctx context.Context, revision hlc.Timestamp) *tx {
	return &tx{Tx: kv.ReadOnlyTx(ctx, memoSnapshot{a.member.At(revision), &a.memo}), readOnly: true, reply: replyShareOf(ctx)}
}

func toKeyValue(item kv.Item) *mvccpb.KeyValue {
	return &mvccpb.KeyValue{
		Key: keyspace.User(item.Key), Value: item.Value, Lease: int64(item.Lease),
		CreateRevision: int64(item.Created), ModRevision: int64(item.Revision), Version: item.Count,
	}
}

// show puts an item in the response.
func (t *tx) show(item kv.Item) (*mvccpb.KeyValue, error) {
	pair := toKeyValue(item)
	if item.Revision == kv.Uncommitted {
		t.afterwards = append(t.afterwards, func(own, _ hlc.Timestamp) {
			pair.ModRevision = int64(own)
			pair.CreateRevision = min(pair.GetCreateRevision(), int64(own))
		})
	}
	t.returned += itemSize(item)
	if t.returned > maxResponse {
		return nil, errResponseTooLarge
	}
	return pair, t.makeRoom(t.returned)
}

// makeRoom fails unless the node has room for a response of that size.
func (t *tx) makeRoom(size int) error {
	switch {
	case t.reply.growTo(size):
		return nil
	case t.readOnly:
		return errNoRoomForReply
	}
	return rpctypes.ErrGRPCRequestTooManyRequests
}

// innerHeader is that of an operation in a Txn. It has the Txn's revision only if something has changed by then.
func (t *tx) innerHeader() *pb.ResponseHeader {
	header := new(pb.ResponseHeader)
	changed := t.NewRevision
	t.afterwards = append(t.afterwards, func(own, before hlc.Timestamp) {
		header.Revision = int64(before)
		if changed {
			header.Revision = int64(own)
		}
	})
	return header
}

// respond completes the response, once the revisions are known.
func (a *API) respond(t *tx, own, before hlc.Timestamp) *pb.ResponseHeader {
	for _, fill := range t.afterwards {
		fill(own, before)
	}
	return a.header(own)
}

// A runner is API.update or API.read.
type runner func(context.Context, func(*tx) error) (*pb.ResponseHeader, error)

// answer runs one operation as a whole request. The operation gives its response the header that it would have
// inside a Txn, which answer completes.
func answer[R interface{ GetHeader() *pb.ResponseHeader }](ctx context.Context, run runner, op func(*tx) (R, error)) (R, error) {
	var response, none R
	header, err := run(ctx, func(t *tx) (err error) {
		response, err = op(t)
		return err
	})
	if err != nil {
		return none, err
	}
	proto.Merge(response.GetHeader(), header)
	return response, nil
}

// update runs a request that may write, and returns the header for its response.
func (a *API) update(ctx context.Context, fn func(*tx) error) (*pb.ResponseHeader, error) {
	t := &tx{reply: replyShareOf(ctx)}
	revision, err := t.Run(ctx, a.member, func() error {
		t.returned = 0
		t.afterwards = nil
		if err := passOf(ctx).check(ctx); err != nil {
			return err
		}
		return fn(t)
	})
	if err != nil {
		return nil, toLeaseError(err)
	}
	if revision != 0 {
		return a.respond(t, revision, revision-1), nil
	}
	// It has made no revision, so it reports one at which what it read was true. All of that is durable
	// by now, and so at or below the latest revision. What is above its snapshot, it has not seen.
	latest, err := a.member.Latest(ctx)
	if err != nil {
		if !t.HasWrites() {
			return nil, err
		}
		latest = hlc.Timestamp(a.shown.Load()) // it has committed, and an error would say that it may not have
	}
	revision = min(latest, t.Snapshot().Revision())
	return a.respond(t, revision, revision), nil
}

// read runs a request that only reads, at the latest revision.
func (a *API) read(ctx context.Context, fn func(*tx) error) (*pb.ResponseHeader, error) {
	latest, err := a.member.Latest(ctx)
	if err == nil {
		// The request may have waited for long. From here on it sees nothing that is written later.
		err = passOf(ctx).check(ctx)
	}
	if err != nil {
		return nil, err
	}
	t := a.readAt(ctx, latest)
	if err := fn(t); err != nil {
		return nil, err
	}
	return a.respond(t, latest, latest), nil
}
