package etcdapi

import (
	"cmp"
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

const (
	maxResponse = 256 << 20
	// chunkBytes ends a message of a stream.
	chunkBytes = 1 << 20
)

var errResponseTooLarge = status.Error(codes.ResourceExhausted,
	"picket: the response would be over the limit of 256 MiB: ask for pages with a limit, or use RangeStream")

// itemSize allows for what an item takes in memory beside its bytes.
func itemSize(item kv.Item) int { return len(item.Key) + len(item.Value) + 128 }

// Range implements KV.
func (a *API) Range(ctx context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	if err := checkRange(r); err != nil {
		return nil, err
	}
	return answer(ctx, a.read, func(t *tx) (*pb.RangeResponse, error) { return a.doRange(t, r) })
}

// past returns the database at a revision that a client has named.
func (a *API) past(ctx context.Context, revision int64) (kv.Snapshot, error) {
	snapshot, err := a.member.Snapshot(ctx, kv.Read{At: hlc.Timestamp(revision)})
	if err != nil {
		return nil, err
	}
	// The next page of a list that began on the original would not fit the pages before it.
	if a.member.Lineage().CheckMoment(snapshot.Revision()) != nil {
		return nil, rpctypes.ErrGRPCCompacted
	}
	if compacted, err := a.compacted(ctx); err != nil || revision < compacted {
		return nil, cmp.Or(err, rpctypes.ErrGRPCCompacted)
	}
	return snapshot, nil
}

func (a *API) doRange(t *tx, r *pb.RangeRequest) (_ *pb.RangeResponse, err error) {
	s := &selection{RangeRequest: r, own: t.Snapshot().Revision() + 1, tx: t}
	q := kv.Query{Span: keyspace.Range(r.GetKey(), r.GetRangeEnd()), KeysOnly: !s.needsValues()}
	switch snapshot := t.Snapshot(); {
	case r.GetRevision() > 0:
		if snapshot, err = a.past(t.Context(), r.GetRevision()); err == nil {
			err = a.fill(t.Context(), snapshot, q, s)
		}
	case t.readOnly:
		err = a.fill(t.Context(), snapshot, q, s)
	default:
		err = t.Each(q, s.add)
	}
	if err != nil {
		return nil, err
	}

	response := &pb.RangeResponse{Header: t.innerHeader(), Count: s.count}
	s.sort()
	if r.GetLimit() > 0 && int64(len(s.items)) > r.GetLimit() {
		s.items, response.More = s.items[:r.GetLimit()], true
	}
	response.Kvs = make([]*mvccpb.KeyValue, len(s.items))
	for i, item := range s.items {
		if r.GetKeysOnly() {
			item.Value = nil
		}
		if response.Kvs[i], err = t.show(item); err != nil {
			return nil, err
		}
	}
	return response, nil
}

// fill reads only as far as the selection needs, and counts the rest.
func (a *API) fill(ctx context.Context, snapshot kv.Snapshot, q kv.Query, s *selection) error {
	s.reverse = s.lastKeys()
	q.Reverse = s.reverse
	if s.picksFew() && !q.Span.IsPoint() {
		return fillWinners(ctx, snapshot, q, s)
	}
	if s.inOrder() && s.GetLimit() > 0 {
		q.Limit = int(min(s.GetLimit(), kv.LargestPage)) + 1
	}
	rest := q.Span
	if !s.full() {
		err := kv.Scan(ctx, snapshot, q, func(item kv.Item) (bool, error) {
			err := s.add(item)
			return !s.full(), err
		})
		if err != nil || !s.full() {
			return err
		}
		// The next page will start just past the last key of this one.
		s.count = s.GetLimit()
		if last := s.items[s.GetLimit()-1].Key; q.Reverse {
			rest.End = last
		} else {
			rest.Start = span.Next(last)
		}
	}
	n, err := a.count(ctx, snapshot, rest, q.Reverse)
	s.count += n
	return err
}

// fillWinners chooses among the keys, and then fetches the values of those that it has chosen.
func fillWinners(ctx context.Context, snapshot kv.Snapshot, q kv.Query, s *selection) error {
	q.KeysOnly = true
	err := kv.Scan(ctx, snapshot, q, func(item kv.Item) (bool, error) { return true, s.add(item) })
	s.sort()
	for i := 0; i < min(len(s.items), int(s.GetLimit())) && err == nil; i++ {
		s.items[i], err = snapshot.Get(ctx, s.items[i].Key)
	}
	return err
}

// RangeStream implements KV.
func (a *API) RangeStream(r *pb.RangeRequest, stream pb.KV_RangeStreamServer) error {
	ctx, s := stream.Context(), &selection{RangeRequest: r}
	switch err := checkRange(r); {
	case err != nil:
		return err
	case !s.firstKeys() || r.GetSortTarget() != pb.RangeRequest_KEY:
		return status.Error(codes.Unimplemented, "picket: RangeStream takes no sort order and no filter on revisions: use Range")
	}
	last := new(pb.RangeResponse)
	header, err := a.read(ctx, func(t *tx) (err error) {
		snapshot := t.Snapshot()
		if r.GetRevision() > 0 {
			if snapshot, err = a.past(ctx, r.GetRevision()); err != nil {
				return err
			}
		}
		q, size := kv.Query{Span: keyspace.Range(r.GetKey(), r.GetRangeEnd()), KeysOnly: r.GetKeysOnly()}, 0
		return kv.Scan(ctx, snapshot, q, func(item kv.Item) (bool, error) {
			if r.GetCountOnly() || last.GetCount() == r.GetLimit() && r.GetLimit() > 0 {
				rest, err := a.count(ctx, snapshot, span.Span{Start: item.Key, End: q.Span.End}, false)
				last.More, last.Count = !r.GetCountOnly(), last.GetCount()+rest
				return false, err
			}
			if size >= chunkBytes {
				if err := stream.Send(&pb.RangeStreamResponse{RangeResponse: &pb.RangeResponse{Kvs: last.GetKvs()}}); err != nil {
					return false, err
				}
				last.Kvs, size = nil, 0
			}
			if r.GetKeysOnly() {
				item.Value, item.Lease = nil, 0
			}
			last.Kvs, last.Count, size = append(last.Kvs, toKeyValue(item)), last.GetCount()+1, size+itemSize(item)
			return true, nil
		})
	})
	if err != nil {
		return err
	}
	last.Header = header
	return stream.Send(&pb.RangeStreamResponse{RangeResponse: last})
}
