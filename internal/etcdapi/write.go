package etcdapi

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/keyspace"
	"github.com/picketdb/picket/internal/mvcc"
	"github.com/picketdb/picket/internal/node"
)

// Put implements KV.
func (a *API) Put(ctx context.Context, r *pb.PutRequest) (response *pb.PutResponse, err error) {
	if err := checkPut(r); err != nil {
		return nil, err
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
	w, response := mvcc.Write{Key: keyspace.Stored(r.GetKey()), Value: r.GetValue(), Lease: uint64(r.GetLease())}, new(pb.PutResponse)
	if w.Lease != 0 {
		if _, err := t.lease(r.GetLease()); err != nil {
			return nil, err
		}
		if err := t.write(mvcc.Write{Key: attachmentKey(r.GetLease(), w.Key)}); err != nil {
			return nil, err
		}
	}
	var old mvcc.Item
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
	t.loud = true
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
	err := t.each(mvcc.Query{Span: toSpan(r.GetKey(), r.GetRangeEnd()), KeysOnly: !r.GetPrevKv()}, func(item mvcc.Item) error {
		if r.GetPrevKv() {
			kv, err := t.show(item)
			if err != nil {
				return err
			}
			response.PrevKvs = append(response.PrevKvs, kv)
		}
		if response.Deleted, t.loud = response.GetDeleted()+1, true; item.Lease != 0 {
			if err := t.remove(attachmentKey(int64(item.Lease), item.Key)); err != nil {
				return err
			}
		}
		return t.remove(item.Key)
	})
	response.Header = t.innerHeader()
	return response, err
}

// compactedKey holds the revision below which etcd's clients are shown nothing. The history itself stays for the retention.
var compactedKey = keyspace.Own('c')

func decodeCompacted(item mvcc.Item, err error) (int64, error) {
	if !item.Live() {
		return -1, err
	}
	return lastNumber(item.Value), err
}

func (a *API) compacted(ctx context.Context) (int64, error) {
	snapshot, err := a.member.Snapshot(ctx, node.Read{At: node.Now, Private: true})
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
		t.loud = hlc.Timestamp(r.GetRevision()) > latest
		return t.write(mvcc.Write{Key: compactedKey, Value: number(r.GetRevision())})
	})
	return &pb.CompactionResponse{Header: header}, err
}
