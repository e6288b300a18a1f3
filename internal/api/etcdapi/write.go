package etcdapi

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
)

// Put implements KV.
func (a *API) Put(ctx context.Context, r *pb.PutRequest) (*pb.PutResponse, error) {
	if err := checkPut(r); err != nil {
		return nil, err
	}
	if w, ok := directWrite(r); ok {
		header, err := a.commitDirect(ctx, w)
		if err != nil {
			return nil, err
		}
		return &pb.PutResponse{Header: header}, nil
	}
	return answer(ctx, a.update, func(t *tx) (*pb.PutResponse, error) { return t.put(r) })
}

// put relies on no key being written twice, so it need not look at the transaction's own writes.
func (t *tx) put(r *pb.PutRequest) (_ *pb.PutResponse, err error) {
	w := kv.Write{Key: keyspace.Stored(r.GetKey()), Value: r.GetValue(), Lease: uint64(r.GetLease())}
	response := new(pb.PutResponse)
	if w.Lease != 0 {
		if err := expiry.Attach(&t.Tx, r.GetLease(), w.Key); err != nil {
			return nil, err
		}
	}
	var old kv.Item
	if r.GetPrevKv() || r.GetIgnoreValue() || r.GetIgnoreLease() {
		if old, err = t.Get(w.Key); err != nil {
			return nil, err
		}
	}
	if !old.Live() && (r.GetIgnoreValue() || r.GetIgnoreLease()) {
		return nil, rpctypes.ErrGRPCKeyNotFound
	}
	if r.GetIgnoreValue() {
		w.Value = old.Value
	}
	if r.GetIgnoreLease() {
		w.Lease = old.Lease
	}
	if r.GetPrevKv() && old.Live() {
		response.PrevKv, err = t.show(old)
	}
	t.NewRevision = true
	response.Header = t.innerHeader()
	return response, errors.Join(err, t.Write(w))
}

// DeleteRange implements KV.
func (a *API) DeleteRange(ctx context.Context, r *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	if err := checkDelete(r); err != nil {
		return nil, err
	}
	return answer(ctx, a.update, func(t *tx) (*pb.DeleteRangeResponse, error) { return t.deleteRange(r) })
}

func (t *tx) deleteRange(r *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	response := new(pb.DeleteRangeResponse)
	err := t.Each(kv.Query{Span: keyspace.Range(r.GetKey(), r.GetRangeEnd()), KeysOnly: !r.GetPrevKv()}, func(item kv.Item) error {
		if r.GetPrevKv() {
			prev, err := t.show(item)
			if err != nil {
				return err
			}
			response.PrevKvs = append(response.PrevKvs, prev)
		}
		response.Deleted++
		t.NewRevision = true
		if err := expiry.Detach(&t.Tx, item); err != nil {
			return err
		}
		return t.Delete(item.Key)
	})
	response.Header = t.innerHeader()
	return response, err
}
