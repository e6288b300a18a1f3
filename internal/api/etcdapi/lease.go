package etcdapi

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	wirepb "github.com/picketdb/picket/internal/transport/wire/pb"
)

// A client's lease is a key that holds its time to live, and a key for each key that has been
// attached to it. An attachment may be out of date: the key's own version says which lease it has.
const leaseKind, attachmentKind = 'l', 'a'

const (
	// The bounds of a time to live, in seconds, are etcd's.
	minTTL, maxTTL = 2, 9_000_000_000
	// revokeBytes is how large a transaction that ends a lease may get. What is left takes another.
	revokeBytes = kv.MaxTxSize - 1<<20
)

var allLeases = span.Prefix(keyspace.Own(leaseKind))

func number(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// lastNumber reads the eight bytes that b ends with, or gives 0.
func lastNumber(b []byte) int64 {
	if len(b) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(b[len(b)-8:]))
}

func leaseKey(id int64) []byte { return keyspace.Own(leaseKind, number(id)) }

func attachmentKey(id int64, key []byte) []byte { return keyspace.Own(attachmentKind, number(id), key) }

// A grant is one life of a lease's id.
type grant struct {
	revision hlc.Timestamp
	ttl      int64
}

func toGrant(item kv.Item) grant { return grant{item.Revision, min(lastNumber(item.Value), maxTTL)} }

func (t *tx) lease(id int64) (grant, error) {
	item, err := t.get(leaseKey(id))
	if err == nil && !item.Live() {
		err = rpctypes.ErrGRPCLeaseNotFound
	}
	return toGrant(item), err
}

// LeaseGrant implements Lease.
func (a *API) LeaseGrant(ctx context.Context, r *pb.LeaseGrantRequest) (response *pb.LeaseGrantResponse, err error) {
	if r.GetTTL() > maxTTL {
		return nil, rpctypes.ErrGRPCLeaseTTLTooLarge
	}
	response = &pb.LeaseGrantResponse{ID: r.GetID(), TTL: max(r.GetTTL(), minTTL)}
	if response.GetID() == 0 {
		response.ID = 1 + rand.Int64N(math.MaxInt64)
	}
	response.Header, err = a.update(ctx, func(t *tx) error {
		if _, err := t.lease(response.GetID()); err == nil {
			return rpctypes.ErrGRPCLeaseExist
		} else if !errors.Is(err, rpctypes.ErrGRPCLeaseNotFound) {
			return err
		}
		return t.write(kv.Write{Key: leaseKey(response.GetID()), Value: number(response.GetTTL())})
	})
	return response, err
}

// attachments visits a lease's attachments, and says of each whether its key still has the lease.
func (t *tx) attachments(id int64, visit func(attachment, key []byte, attached bool) (bool, error)) error {
	prefix := attachmentKey(id, nil)
	if err := t.depend(span.Prefix(prefix)); err != nil {
		return err
	}
	return scan(t.ctx, t.snapshot, kv.Query{Span: span.Prefix(prefix)}, func(attachment kv.Item) (bool, error) {
		key := attachment.Key[len(prefix):]
		item, err := t.get(key)
		if err != nil {
			return false, err
		}
		return visit(attachment.Key, key, item.Live() && int64(item.Lease) == id)
	})
}

// revoke deletes a lease with its keys, or as many of them as one transaction has room for.
func (t *tx) revoke(id int64) (ended bool, err error) {
	err = t.attachments(id, func(attachment, key []byte, attached bool) (bool, error) {
		err := t.remove(attachment)
		if attached {
			t.newRevision, err = true, errors.Join(err, t.remove(key))
		}
		return t.size < revokeBytes, err
	})
	if err != nil || t.size >= revokeBytes {
		return false, err
	}
	return true, t.remove(leaseKey(id))
}

// LeaseRevoke implements Lease.
func (a *API) LeaseRevoke(ctx context.Context, r *pb.LeaseRevokeRequest) (response *pb.LeaseRevokeResponse, err error) {
	response = new(pb.LeaseRevokeResponse)
	for ended := false; !ended && err == nil; {
		response.Header, err = a.update(ctx, func(t *tx) (err error) {
			if _, err = t.lease(r.GetID()); err == nil {
				ended, err = t.revoke(r.GetID())
			}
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
	header := a.header(hlc.Timestamp(a.shown.Load()))
	left, err := a.member.Countdown(ctx, &wirepb.Countdown{Lease: id, Renew: true})
	return &pb.LeaseKeepAliveResponse{Header: header, ID: id, TTL: left.GetGranted()}, err
}

// LeaseTimeToLive implements Lease.
func (a *API) LeaseTimeToLive(ctx context.Context, r *pb.LeaseTimeToLiveRequest) (*pb.LeaseTimeToLiveResponse, error) {
	left, err := a.member.Countdown(ctx, &wirepb.Countdown{Lease: r.GetID()})
	if err != nil {
		return nil, err
	}
	response := &pb.LeaseTimeToLiveResponse{ID: r.GetID(), TTL: left.GetSeconds(), GrantedTTL: left.GetGranted()}
	if left.GetGranted() == 0 {
		response.TTL = -1
	}
	response.Header, err = a.update(ctx, func(t *tx) error {
		if !r.GetKeys() {
			return nil
		}
		return t.attachments(r.GetID(), func(_, key []byte, attached bool) (bool, error) {
			if attached {
				response.Keys = append(response.Keys, keyspace.User(key))
			}
			return true, nil
		})
	})
	return response, err
}

// LeaseLeases implements Lease.
func (a *API) LeaseLeases(ctx context.Context, _ *pb.LeaseLeasesRequest) (response *pb.LeaseLeasesResponse, err error) {
	response = new(pb.LeaseLeasesResponse)
	response.Header, err = a.update(ctx, func(t *tx) error {
		return t.each(kv.Query{Span: allLeases}, func(item kv.Item) error {
			response.Leases = append(response.Leases, &pb.LeaseStatus{ID: lastNumber(item.Key)})
			return nil
		})
	})
	return response, err
}
