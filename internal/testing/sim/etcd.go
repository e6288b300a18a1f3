package sim

import (
	"context"
	"errors"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/api/etcdapi"
)

// Etcd runs fn on the machine's etcd API, as one request.
func (m *Machine) Etcd(ctx context.Context, fn func(context.Context, *etcdapi.API) error) error {
	return m.within(ctx, func(ctx context.Context, p *process) error { return fn(ctx, p.etcd) })
}

// viaEtcd reads in one Txn, and writes in another that compares what it read.
func viaEtcd(m *Machine) runner {
	return func(ctx context.Context, p plan, attempt func(int64) *operation) (revision int64, err error) {
		err = m.Etcd(ctx, func(ctx context.Context, api *etcdapi.API) error {
			keys, reading, writing := p.pointReads(), new(pb.TxnRequest), new(pb.TxnRequest)
			for _, key := range keys {
				reading.Success = append(reading.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: []byte(key)}}})
			}
			read, err := api.Txn(ctx, reading)
			if err != nil {
				return err
			}
			o := attempt(read.GetHeader().GetRevision())
			o.viaEtcd, revision = true, o.snapshot
			_ = o.perform(p, func(key string) (value string, _ error) { // it never fails
				unchanged := &pb.Compare_ModRevision{}
				for _, kv := range read.GetResponses()[slices.Index(keys, key)].GetResponseRange().GetKvs() {
					value, unchanged.ModRevision = string(kv.GetValue()), kv.GetModRevision()
				}
				writing.Compare = append(writing.Compare, &pb.Compare{Key: []byte(key), Target: pb.Compare_MOD, TargetUnion: unchanged})
				return value, nil
			})
			if !p.writes() {
				return nil
			}
			for _, key := range sortedKeys(o.writes) {
				writing.Success = append(writing.Success, writeOp(key, o.writes[key]))
			}
			written, err := api.Txn(ctx, writing)
			revision = written.GetHeader().GetRevision()
			if err == nil && !written.GetSucceeded() || err != nil && !errors.Is(err, picket.ErrUnknown) {
				return errors.Join(picket.ErrRolledBack, err)
			}
			return err
		})
		return revision, err
	}
}

func writeOp(key, value string) *pb.RequestOp {
	if value == "" {
		return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte(key)}}}
	}
	return putOp(key, value, 0)
}

func putOp(key, value string, lease int64) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: []byte(value), Lease: lease}}}
}
