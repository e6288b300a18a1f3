package etcdapi

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// Put implements KV.
func (a *API) Put(ctx context.Context, r *pb.PutRequest) (response *pb.PutResponse, err error) {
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
	header, err := a.update(ctx, func(t *tx) (err error) {
		response, err = t.put(r)
		return err
	})
	if err != nil {
		return nil, err
	}
	response.Header = header
	return response, nil
}

// put relies on no key being written twice, so it need not look at the transaction's own writes.
func (t *tx) put(r *pb.PutRequest) (_ *pb.PutResponse, err error) {
	w, response := kv.Write{Key: keyspace.Stored(r.GetKey()), Value: r.GetValue(), Lease: uint64(r.GetLease())}, new(pb.PutResponse)
	if w.Lease != 0 {
		if _, err := t.lease(r.GetLease()); err != nil {
			return nil, err
		}
		if err := t.write(kv.Write{Key: attachmentKey(r.GetLease(), w.Key)}); err != nil {
			return nil, err
		}
	}
	var old kv.Item
	if r.GetPrevKv() || r.GetIgnoreValue() || r.GetIgnoreLease() {
		if old, err = t.get(w.Key); err != nil {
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
	t.newRevision = true
	response.Header = t.innerHeader()
	return response, errors.Join(err, t.write(w))
}

// DeleteRange implements KV.
func (a *API) DeleteRange(ctx context.Context, r *pb.DeleteRangeRequest) (response *pb.DeleteRangeResponse, err error) {
	if len(r.GetKey()) == 0 {
		return nil, rpctypes.ErrGRPCEmptyKey
	}
	header, err := a.update(ctx, func(t *tx) (err error) {
		response, err = t.deleteRange(r)
		return err
	})
	if err != nil {
		return nil, err
	}
	response.Header = header
	return response, nil
}

func (t *tx) deleteRange(r *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	response := new(pb.DeleteRangeResponse)
	err := t.each(kv.Query{Span: toSpan(r.GetKey(), r.GetRangeEnd()), KeysOnly: !r.GetPrevKv()}, func(item kv.Item) error {
		if r.GetPrevKv() {
			kv, err := t.show(item)
			if err != nil {
				return err
			}
			response.PrevKvs = append(response.PrevKvs, kv)
		}
		if response.Deleted, t.newRevision = response.GetDeleted()+1, true; item.Lease != 0 {
			if err := t.remove(attachmentKey(int64(item.Lease), item.Key)); err != nil {
				return err
			}
		}
		return t.remove(item.Key)
	})
	response.Header = t.innerHeader()
	return response, err
}
