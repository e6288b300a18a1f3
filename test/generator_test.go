package test

import (
	"math/rand/v2"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"
)

// A generator draws requests in etcd's revisions.
type generator struct {
	random            *rand.Rand
	latest, compacted int64
	// stricter is set by a Txn in which Picket may find a duplicate key that etcd misses.
	stricter bool
}

type call struct {
	method            string
	request, response proto.Message
	stricter          bool
}

// There are twelve at most, up to which etcd's sort is stable.
var someKeys = []string{"\x00", "\x00\x00l", "a", "a\x00", "b", "b/1", "c", "d", "d/1", "e", "f", "\xff"}

func oneOf[T any](g *generator, choices ...T) T { return choices[g.random.IntN(len(choices))] }

func (g *generator) chance(in int) bool { return g.random.IntN(in) == 0 }

func (g *generator) key() []byte {
	if g.chance(150) {
		return nil
	}
	return []byte(oneOf(g, someKeys...))
}

func (g *generator) rangeEnd() []byte { return oneOf(g, nil, nil, nil, []byte{0}, g.key(), g.key()) }
func (g *generator) value() []byte    { return []byte(oneOf(g, "", "1", "2", "3")) }
func (g *generator) lease() int64     { return oneOf[int64](g, 1, 2, 3, -4) }

func (g *generator) revision() int64 {
	return oneOf(g, g.latest, g.latest, max(1, g.latest-g.random.Int64N(8)), max(1, g.latest-g.random.Int64N(40)), 1+g.random.Int64N(g.latest), farFuture)
}

func sometimes[T any](g *generator, in int, value T) (drawn T) {
	if g.chance(in) {
		drawn = value
	}
	return drawn
}

func (g *generator) plainRange() *pb.RangeRequest {
	return &pb.RangeRequest{
		Key: g.key(), RangeEnd: g.rangeEnd(), Limit: sometimes(g, 2, g.random.Int64N(5)), Revision: sometimes(g, 5, g.revision()),
		KeysOnly: g.chance(5), CountOnly: g.chance(8), Serializable: g.chance(5),
	}
}

func (g *generator) anyRange() *pb.RangeRequest {
	r := g.plainRange()
	r.SortOrder, r.SortTarget = pb.RangeRequest_SortOrder(sometimes(g, 2, g.random.IntN(3))), pb.RangeRequest_SortTarget(sometimes(g, 2, g.random.IntN(5)))
	r.SortTarget += sometimes[pb.RangeRequest_SortTarget](g, 100, 9)
	for _, bound := range []*int64{&r.MinModRevision, &r.MaxModRevision, &r.MinCreateRevision, &r.MaxCreateRevision} {
		*bound = sometimes(g, 10, g.revision())
	}
	return r
}

func (g *generator) put() *pb.PutRequest {
	return &pb.PutRequest{
		Key: g.key(), Value: g.value(), Lease: sometimes(g, 5, g.lease()), PrevKv: g.chance(3), IgnoreValue: g.chance(25), IgnoreLease: g.chance(20),
	}
}

func (g *generator) delete(nested bool) *pb.DeleteRangeRequest {
	r := &pb.DeleteRangeRequest{Key: g.key(), RangeEnd: sometimes(g, 3, g.rangeEnd()), PrevKv: g.chance(2)}
	if end := string(r.GetRangeEnd()); end != "\x00" && end <= string(r.GetKey()) {
		r.RangeEnd = nil
	}
	g.stricter = g.stricter || nested || string(r.GetRangeEnd()) == "\x00"
	return r
}

func (g *generator) condition() *pb.Compare {
	c := oneOf(g,
		&pb.Compare{Target: pb.Compare_VERSION, TargetUnion: &pb.Compare_Version{Version: g.random.Int64N(4)}},
		&pb.Compare{Target: pb.Compare_CREATE, TargetUnion: &pb.Compare_CreateRevision{CreateRevision: sometimes(g, 2, g.revision())}},
		&pb.Compare{Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: sometimes(g, 2, g.revision())}},
		&pb.Compare{Target: pb.Compare_VALUE, TargetUnion: &pb.Compare_Value{Value: g.value()}},
		&pb.Compare{Target: pb.Compare_LEASE, TargetUnion: &pb.Compare_Lease{Lease: sometimes(g, 2, g.lease())}})
	c.Key, c.RangeEnd, c.Result = g.key(), sometimes(g, 2, g.rangeEnd()), pb.Compare_CompareResult(g.random.IntN(4))
	return c
}

func (g *generator) ops(depth int) (ops []*pb.RequestOp) {
	for range g.random.IntN(4) {
		op := new(pb.RequestOp)
		switch roll := g.random.IntN(10); {
		case roll < 4:
			op.Request = &pb.RequestOp_RequestRange{RequestRange: g.anyRange()}
		case roll < 7:
			op.Request = &pb.RequestOp_RequestPut{RequestPut: g.put()}
		case roll < 8 || depth == 2:
			op.Request = &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: g.delete(depth > 0)}
		default:
			op.Request = &pb.RequestOp_RequestTxn{RequestTxn: g.txn(depth + 1)}
		}
		ops = append(ops, op)
	}
	return ops
}

func (g *generator) txn(depth int) *pb.TxnRequest {
	r := &pb.TxnRequest{Success: g.ops(depth), Failure: g.ops(depth)}
	for range g.random.IntN(3) {
		r.Compare = append(r.Compare, g.condition())
	}
	return r
}

func (g *generator) call() call {
	switch roll := g.random.IntN(100); {
	case roll < 22:
		return call{method: pb.KV_Range_FullMethodName, request: g.anyRange(), response: new(pb.RangeResponse)}
	case roll < 27:
		return call{method: pb.KV_RangeStream_FullMethodName, request: g.plainRange(), response: new(pb.RangeResponse)}
	case roll < 52:
		return call{method: pb.KV_Put_FullMethodName, request: g.put(), response: new(pb.PutResponse)}
	case roll < 57:
		return call{method: pb.KV_DeleteRange_FullMethodName, request: g.delete(false), response: new(pb.DeleteRangeResponse)}
	case roll < 90:
		g.stricter = false
		request := g.txn(0)
		return call{pb.KV_Txn_FullMethodName, request, new(pb.TxnResponse), g.stricter}
	case roll < 95:
		request := &pb.LeaseGrantRequest{ID: g.lease(), TTL: oneOf[int64](g, 3600, 7200, 1<<40)}
		return call{method: pb.Lease_LeaseGrant_FullMethodName, request: request, response: new(pb.LeaseGrantResponse)}
	case roll < 96:
		return call{method: pb.Lease_LeaseRevoke_FullMethodName, request: &pb.LeaseRevokeRequest{ID: g.lease()}, response: new(pb.LeaseRevokeResponse)}
	case roll < 99:
		request := &pb.LeaseTimeToLiveRequest{ID: g.lease(), Keys: g.chance(2)}
		return call{method: pb.Lease_LeaseTimeToLive_FullMethodName, request: request, response: new(pb.LeaseTimeToLiveResponse)}
	}
	return call{method: pb.Lease_LeaseLeases_FullMethodName, request: new(pb.LeaseLeasesRequest), response: new(pb.LeaseLeasesResponse)}
}

func (g *generator) watch() *pb.WatchRequest {
	r := &pb.WatchCreateRequest{Key: g.key(), RangeEnd: g.rangeEnd(), PrevKv: g.chance(2), WatchId: sometimes(g, 4, 1000+g.random.Int64N(3))}
	// At the compaction's own revision, etcd has lost the previous values and Picket has not.
	if start := g.revision(); start != farFuture && start != g.compacted && g.chance(2) {
		r.StartRevision = start
	}
	if g.chance(3) {
		r.Filters = append(r.Filters, pb.WatchCreateRequest_FilterType(g.random.IntN(2)))
	}
	return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: r}}
}
