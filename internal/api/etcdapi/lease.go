package etcdapi

import (
	"cmp"
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/expiry"
)

// toLeaseError gives the refusals of package expiry the form that etcd's clients know.
func toLeaseError(err error) error {
	switch {
	case errors.Is(err, expiry.ErrNotFound):
		return rpctypes.ErrGRPCLeaseNotFound
	case errors.Is(err, expiry.ErrExists):
		return rpctypes.ErrGRPCLeaseExist
	case errors.Is(err, expiry.ErrTTLTooLarge):
		return rpctypes.ErrGRPCLeaseTTLTooLarge
	}
	return err
}

// LeaseGrant implements Lease.
func (a *API) LeaseGrant(ctx context.Context, r *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	lease, err := expiry.NewLease(r.GetID(), r.GetTTL())
	if err != nil {
		return nil, toLeaseError(err)
	}
	header, err := a.update(ctx, func(t *tx) error { return expiry.Grant(&t.Tx, lease) })
	return &pb.LeaseGrantResponse{Header: header, ID: lease.ID, TTL: lease.TTL}, err
}

// LeaseRevoke implements Lease.
func (a *API) LeaseRevoke(ctx context.Context, r *pb.LeaseRevokeRequest) (response *pb.LeaseRevokeResponse, err error) {
	response = new(pb.LeaseRevokeResponse)
	for ended := false; !ended && err == nil; {
		response.Header, err = a.update(ctx, func(t *tx) (err error) {
			if err := t.checkLeaseWritable(r.GetID()); err != nil {
				return err
			}
			ended, err = expiry.Revoke(&t.Tx, r.GetID())
			return err
		})
	}
	return response, err
}

// LeaseKeepAlive implements Lease.
func (a *API) LeaseKeepAlive(stream pb.Lease_LeaseKeepAliveServer) error {
	return receive(stream.Context(), stream.Recv, func(r *pb.LeaseKeepAliveRequest) error {
		response, err := a.KeepAlive(stream.Context(), r.GetID())
		if err != nil {
			return err
		}
		return stream.Send(response)
	})
}

// KeepAlive is one renewal. The time to live is 0 if the lease has ended.
func (a *API) KeepAlive(ctx context.Context, id int64) (*pb.LeaseKeepAliveResponse, error) {
	// It does not ask for the latest revision, which would hold every renewal up while any cell is out of reach.
	header := a.shownHeader()
	left, err := a.member.RenewLease(ctx, id)
	return &pb.LeaseKeepAliveResponse{Header: header, ID: id, TTL: left.TTL}, err
}

// LeaseTimeToLive implements Lease.
func (a *API) LeaseTimeToLive(ctx context.Context, r *pb.LeaseTimeToLiveRequest) (*pb.LeaseTimeToLiveResponse, error) {
	left, err := a.member.LeaseTimeLeft(ctx, r.GetID())
	if err != nil {
		return nil, err
	}
	response := &pb.LeaseTimeToLiveResponse{ID: r.GetID(), TTL: left.Seconds, GrantedTTL: left.TTL}
	if left.TTL == 0 {
		response.TTL = -1 // etcd's word for a lease that has ended
	}
	response.Header, err = a.update(ctx, func(t *tx) error {
		if !r.GetKeys() {
			return nil
		}
		if err := t.checkLeasesReadable(r.GetID()); err != nil {
			return err
		}
		keys, err := expiry.Keys(&t.Tx, r.GetID())
		for _, key := range keys {
			response.Keys = append(response.Keys, keyspace.User(key))
		}
		return err
	})
	return response, err
}

// LeaseLeases implements Lease.
func (a *API) LeaseLeases(ctx context.Context, _ *pb.LeaseLeasesRequest) (response *pb.LeaseLeasesResponse, err error) {
	response = new(pb.LeaseLeasesResponse)
	response.Header, err = a.update(ctx, func(t *tx) error {
		ids, err := expiry.List(&t.Tx)
		for _, id := range ids {
			response.Leases = append(response.Leases, &pb.LeaseStatus{ID: id})
		}
		return cmp.Or(err, t.checkLeasesReadable(ids...))
	})
	return response, err
}
