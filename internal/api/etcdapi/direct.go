package etcdapi

import (
	"bytes"
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A direct commit goes to the cells with no snapshot and no read before it, which saves a round.

// maxDirectPuts is the most puts in one.
const maxDirectPuts = 16

// directWrite is false for a put that has to read something.
func directWrite(r *pb.PutRequest) (kv.Write, bool) {
	direct := r != nil && r.GetLease() == 0 && !r.GetPrevKv() && !r.GetIgnoreValue() && !r.GetIgnoreLease()
	return kv.Write{Key: keyspace.Stored(r.GetKey()), Value: r.GetValue()}, direct
}

// directWrites returns the puts of a Txn whose compares the cells can judge themselves, and otherwise nil.
// That is the usual update: if these keys have not changed since I read them, put them.
func directWrites(r *pb.TxnRequest) (writes []kv.Write) {
	for _, op := range r.GetSuccess() {
		w, ok := directWrite(op.GetRequestPut())
		writes = append(writes, w)
		if !ok || len(writes) > maxDirectPuts {
			return nil
		}
	}
	for _, c := range r.GetCompare() {
		key := keyspace.Stored(c.GetKey())
		i := slices.IndexFunc(writes, func(w kv.Write) bool { return bytes.Equal(w.Key, key) })
		if i < 0 || writes[i].Expect != nil || c.GetTarget() != pb.Compare_MOD || c.GetResult() != pb.Compare_EQUAL || len(c.GetRangeEnd()) > 0 {
			return nil
		}
		writes[i].Expect = new(hlc.Timestamp(c.GetModRevision()))
	}
	slices.SortFunc(writes, func(a, b kv.Write) int { return bytes.Compare(a.Key, b.Key) })
	return writes
}

// commitDirect commits writes whose only conditions are their Expect. It shows nothing of a snapshot, so this node's
// clock will do for one. A conflict may mean that a condition is false, or only that the clock was behind.
func (a *API) commitDirect(ctx context.Context, writes ...kv.Write) (*pb.ResponseHeader, error) {
	now := a.member.Clock().Now()
	size := 0
	request := kv.Request{Age: now, Snapshot: now, Writes: writes}
	for _, w := range writes {
		size += w.Size()
		if w.Expect != nil {
			request.Reads = append(request.Reads, span.Point(w.Key))
		}
	}
	if err := kv.CheckTxSize(size); err != nil {
		return nil, err
	}
	request.Reads = span.NewSet(request.Reads...)
	revision, err := a.member.Commit(ctx, request)
	if err != nil {
		return nil, err
	}
	return a.header(revision), nil
}

func (a *API) directTxn(ctx context.Context, writes []kv.Write) (*pb.TxnResponse, error) {
	header, err := a.commitDirect(ctx, writes...)
	if err != nil {
		return nil, err
	}
	response := &pb.TxnResponse{Header: header, Succeeded: true}
	for range writes {
		put := &pb.PutResponse{Header: &pb.ResponseHeader{Revision: header.GetRevision()}}
		response.Responses = append(response.Responses, &pb.ResponseOp{Response: &pb.ResponseOp_ResponsePut{ResponsePut: put}})
	}
	return response, nil
}
