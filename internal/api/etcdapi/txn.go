package etcdapi

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// Txn implements KV.
func (a *API) Txn(ctx context.Context, r *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := checkTxn(r); err != nil {
		return nil, err
	}
	if writes := directWrites(r); writes != nil {
		// A conflict may mean that a compare has failed, so the Txn is then run the ordinary way.
		response, err := a.directTxn(ctx, writes)
		if !kv.LostConflict(err) {
			return response, err
		}
	}
	run := a.read
	if writes(r) {
		run = a.update
	}
	return answer(ctx, run, func(t *tx) (*pb.TxnResponse, error) { return a.doTxn(t, r) })
}

func writes(r *pb.TxnRequest) bool {
	return slices.ContainsFunc(slices.Concat(r.GetSuccess(), r.GetFailure()), func(op *pb.RequestOp) bool {
		return op.GetRequestPut() != nil || op.GetRequestDeleteRange() != nil || op.GetRequestTxn() != nil && writes(op.GetRequestTxn())
	})
}

func (a *API) doTxn(t *tx, r *pb.TxnRequest) (response *pb.TxnResponse, err error) {
	response = &pb.TxnResponse{Header: new(pb.ResponseHeader), Succeeded: true}
	for i := 0; i < len(r.GetCompare()) && response.GetSucceeded(); i++ {
		if response.Succeeded, err = t.compare(r.GetCompare()[i]); err != nil {
			return nil, err
		}
	}
	ops := r.GetFailure()
	if response.GetSucceeded() {
		ops = r.GetSuccess()
	}
	response.Responses = make([]*pb.ResponseOp, len(ops))
	for i, op := range ops {
		if response.Responses[i], err = a.doOp(t, op); err != nil {
			return nil, err
		}
	}
	return response, nil
}

func (a *API) doOp(t *tx, op *pb.RequestOp) (*pb.ResponseOp, error) {
	switch r := op.GetRequest().(type) {
	case *pb.RequestOp_RequestRange:
		response, err := a.doRange(t, r.RequestRange)
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: response}}, err
	case *pb.RequestOp_RequestPut:
		response, err := t.put(r.RequestPut)
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponsePut{ResponsePut: response}}, err
	case *pb.RequestOp_RequestDeleteRange:
		response, err := t.deleteRange(r.RequestDeleteRange)
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: response}}, err
	default:
		response, err := a.doTxn(t, op.GetRequestTxn())
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseTxn{ResponseTxn: response}}, err
	}
}

// compare must hold for every key in its range. A nested Txn's too is judged by the state before any write.
func (t *tx) compare(c *pb.Compare) (bool, error) {
	q := kv.Query{Span: keyspace.Range(c.GetKey(), c.GetRangeEnd()), KeysOnly: c.GetTarget() != pb.Compare_VALUE}
	// With no key there, a value equals nothing and differs from nothing, and the numbers are zero.
	holds := c.GetTarget() != pb.Compare_VALUE && satisfies(kv.Item{}, c)
	err := t.Scan(q, func(item kv.Item) (bool, error) {
		holds = satisfies(item, c)
		return holds, nil
	})
	return holds, err
}

func satisfies(item kv.Item, c *pb.Compare) bool {
	var order int
	switch c.GetTarget() {
	case pb.Compare_VERSION:
		order = cmp.Compare(item.Count, c.GetVersion())
	case pb.Compare_CREATE:
		order = cmp.Compare(int64(item.Created), c.GetCreateRevision())
	case pb.Compare_MOD:
		order = cmp.Compare(int64(item.Revision), c.GetModRevision())
	case pb.Compare_VALUE:
		order = bytes.Compare(item.Value, c.GetValue())
	case pb.Compare_LEASE:
		order = cmp.Compare(int64(item.Lease), c.GetLease())
	}
	switch c.GetResult() {
	case pb.Compare_GREATER:
		return order > 0
	case pb.Compare_LESS:
		return order < 0
	case pb.Compare_NOT_EQUAL:
		return order != 0
	default:
		return order == 0
	}
}
