package etcdapi

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	epb "go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

// These have etcd's code and words.
var (
	errNotLeader   = status.Error(codes.Unknown, "election: not leader")
	errNoLeader    = status.Error(codes.Unknown, "election: no leader")
	errNoLeaderKey = status.Error(codes.Unknown, `"leader" field must be provided`)
)

func placeOf(key *epb.LeaderKey) place {
	return place{key.GetKey(), key.GetLease(), hlc.Timestamp(key.GetRev())}
}

// Campaign implements Election.
func (a *API) Campaign(ctx context.Context, r *epb.CampaignRequest) (*epb.CampaignResponse, error) {
	p, header, err := a.contend(ctx, r.GetName(), r.GetLease(), append([]byte{}, r.GetValue()...))
	return &epb.CampaignResponse{Header: header, Leader: &epb.LeaderKey{Name: r.GetName(), Key: p.key, Rev: int64(p.created), Lease: p.lease}}, err
}

// Proclaim implements Election.
func (a *API) Proclaim(ctx context.Context, r *epb.ProclaimRequest) (*epb.ProclaimResponse, error) {
	if r.GetLeader() == nil {
		return nil, errNoLeaderKey
	}
	put := &pb.PutRequest{Key: r.GetLeader().GetKey(), Value: r.GetValue(), Lease: r.GetLeader().GetLease()}
	if err := checkPut(put); err != nil {
		return nil, err
	}
	header, err := a.inPlace(ctx, placeOf(r.GetLeader()), func(t *tx, _ kv.Item) error {
		_, err := t.put(put)
		return err
	})
	return &epb.ProclaimResponse{Header: header}, err
}

// Resign implements Election.
func (a *API) Resign(ctx context.Context, r *epb.ResignRequest) (*epb.ResignResponse, error) {
	if r.GetLeader() == nil {
		return nil, errNoLeaderKey
	}
	header, err := a.leave(ctx, placeOf(r.GetLeader()), false)
	if errors.Is(err, errNotLeader) {
		header, err = a.latestHeader(ctx)
	}
	return &epb.ResignResponse{Header: header}, err
}

func (t *tx) leader(name []byte) (first kv.Item, err error) {
	err = t.Each(kv.Query{Span: queueOf(name)}, func(item kv.Item) error {
		if !first.Live() || item.Created < first.Created {
			first = item
		}
		return nil
	})
	return first, err
}

// Leader implements Election.
func (a *API) Leader(ctx context.Context, r *epb.LeaderRequest) (*epb.LeaderResponse, error) {
	var leader kv.Item
	header, err := a.read(ctx, func(t *tx) (err error) {
		if leader, err = t.leader(r.GetName()); err == nil && !leader.Live() {
			err = errNoLeader
		}
		return err
	})
	return &epb.LeaderResponse{Header: header, Kv: toKeyValue(leader)}, err
}

// Observe implements Election. It looks at the queue after each of its commits, so it misses no proclamation.
func (a *API) Observe(r *epb.LeaderRequest, stream epb.Election_ObserveServer) error {
	var last kv.Item
	ctx := stream.Context()
	look := func(at hlc.Timestamp) error {
		leader, err := a.readAt(ctx, at).leader(r.GetName())
		if err != nil || !leader.Live() || leader.Head == last.Head {
			return err
		}
		last = leader
		return stream.Send(&epb.LeaderResponse{Header: a.header(at), Kv: toKeyValue(leader)})
	}
	after, err := a.member.Latest(ctx)
	if err == nil {
		err = look(after)
	}
	for err == nil {
		var h kv.History
		h, err = a.member.Watch(ctx, queueOf(r.GetName()), after)
		for i := 0; i < len(h.Writes) && err == nil; i++ {
			err = look(h.Writes[i].Revision)
		}
		after = max(after, h.Through)
	}
	return err
}
