package etcdapi

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	epb "go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
)

// needsNoLogin is true for the requests that are served to anyone. A watch is refused by itself, and leaves its stream open.
// etcd 3.7 wants a login for the list of members too, but Patroni asks for that before it logs in.
func needsNoLogin(request any) bool {
	switch request.(type) {
	case *pb.AuthenticateRequest, *pb.AuthStatusRequest, *pb.MemberListRequest, *pb.WatchRequest:
		return true
	}
	return false
}

// A judge says what the roles of a user other than root allow, by etcd's rules.
type judge struct {
	ctx    context.Context
	db     kv.Transactor
	policy *gate.Policy
	rights accounts.Rights
	// snapshot is taken when a lease is first looked at, and writable has the leases that have passed.
	snapshot kv.Snapshot
	writable map[int64]bool
}

// allows leaves to root any request that it does not know.
func (j *judge) allows(request any) error {
	switch r := request.(type) {
	case *pb.RangeRequest:
		return j.rights.CheckRead(keyspace.Range(r.GetKey(), r.GetRangeEnd()))
	case *pb.PutRequest:
		return j.allowsPut(r)
	case *pb.DeleteRangeRequest:
		return j.allowsWrite(keyspace.Range(r.GetKey(), r.GetRangeEnd()), r.GetPrevKv())
	case *pb.TxnRequest:
		return j.allowsTxn(r)
	case *pb.LeaseGrantRequest, *pb.StatusRequest:
		return nil
	case *pb.LeaseRevokeRequest:
		return nil // its transaction looks at the keys that it is about to delete
	case *pb.LeaseKeepAliveRequest:
		return j.allowsUseOf(r.GetID())
	case *pb.LeaseTimeToLiveRequest, *pb.LeaseLeasesRequest:
		return nil // they look at the keys in the snapshot that they answer from
	case *pb.AlarmRequest:
		if r.GetAction() == pb.AlarmRequest_GET {
			return nil
		}
	case *pb.AuthUserGetRequest:
		if r.GetName() == j.rights.User {
			return nil
		}
	case *pb.AuthRoleGetRequest:
		if user, err := j.policy.User(j.rights.User); err == nil && slices.Contains(user.Roles, r.GetRole()) {
			return nil
		}
	default:
		return j.allowsQueueing(request)
	}
	return j.rights.CheckRoot()
}

// allowsQueueing is for locks and elections. Each needs what a client would need to do the same with its own Txns.
func (j *judge) allowsQueueing(request any) error {
	switch r := request.(type) {
	case *v3lockpb.LockRequest:
		return j.allowsContending(r.GetName(), r.GetLease())
	case *epb.CampaignRequest:
		return j.allowsContending(r.GetName(), r.GetLease())
	case *v3lockpb.UnlockRequest:
		return j.allowsWrite(keyspace.Range(r.GetKey(), nil), false)
	case *epb.ProclaimRequest:
		return j.allowsPut(&pb.PutRequest{Key: r.GetLeader().GetKey(), Lease: r.GetLeader().GetLease(), PrevKv: true})
	case *epb.ResignRequest:
		return j.allowsWrite(keyspace.Range(r.GetLeader().GetKey(), nil), true)
	case *epb.LeaderRequest:
		return j.rights.CheckRead(queueOf(r.GetName()))
	}
	return j.rights.CheckRoot()
}

func (j *judge) allowsContending(name []byte, lease int64) error {
	if err := j.rights.CheckRead(queueOf(name)); err != nil {
		return err
	}
	if lease == 0 {
		return j.rights.CheckWrite(queueOf(name)) // its key is not known yet
	}
	return j.allowsPut(&pb.PutRequest{Key: contenderKey(name, lease), Lease: lease})
}

func (j *judge) allowsWrite(keys span.Span, alsoReads bool) error {
	if err := j.rights.CheckWrite(keys); err != nil || !alsoReads {
		return err
	}
	return j.rights.CheckRead(keys)
}

func (j *judge) allowsPut(r *pb.PutRequest) error {
	if err := j.allowsWrite(keyspace.Range(r.GetKey(), nil), r.GetPrevKv()); err != nil {
		return err
	}
	return j.allowsUseOf(r.GetLease())
}

// allowsUseOf keeps a user from renewing a stranger's lease, and from putting a key on it, after which its owner could not.
func (j *judge) allowsUseOf(lease int64) (err error) {
	if lease == 0 || j.writable[lease] || hasAll(j.rights.Writes) {
		return nil
	}
	if j.snapshot == nil {
		if j.snapshot, err = j.db.Snapshot(j.ctx, kv.Read{At: kv.Now, DeferReveal: true}); err != nil {
			return err
		}
		j.writable = map[int64]bool{}
	}
	err = checkLeaseKeys(j.ctx, j.snapshot, lease, j.rights.Writes)
	j.writable[lease] = err == nil
	return err
}

// allowsTxn looks at both branches, whichever would be taken.
func (j *judge) allowsTxn(r *pb.TxnRequest) error {
	for _, c := range r.GetCompare() {
		if err := j.rights.CheckRead(keyspace.Range(c.GetKey(), c.GetRangeEnd())); err != nil {
			return err
		}
	}
	for _, op := range slices.Concat(r.GetSuccess(), r.GetFailure()) {
		var err error
		switch op := op.GetRequest().(type) {
		case *pb.RequestOp_RequestRange:
			err = j.allows(op.RequestRange)
		case *pb.RequestOp_RequestPut:
			err = j.allows(op.RequestPut)
		case *pb.RequestOp_RequestDeleteRange:
			err = j.allows(op.RequestDeleteRange)
		case *pb.RequestOp_RequestTxn:
			err = j.allows(op.RequestTxn)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func hasAll(allowed span.Set) bool { return len(allowed) == 1 && allowed[0].Covers(allKeys) }

// checkLeaseKeys returns a kv.ErrDenied if a lease has a key that is not among those allowed.
func checkLeaseKeys(ctx context.Context, snapshot kv.Snapshot, lease int64, allowed span.Set) error {
	if hasAll(allowed) {
		return nil
	}
	key, err := expiry.KeyOutside(ctx, snapshot, lease, allowed)
	if err == nil && key != nil {
		return kv.ErrDenied
	}
	return err
}

// checkLeasesReadable returns a kv.ErrDenied unless the caller may read every key of the leases.
func (t *tx) checkLeasesReadable(leases ...int64) error {
	rights, err := passOf(t.Context()).rights(t.Context())
	for i := 0; i < len(leases) && err == nil; i++ {
		err = checkLeaseKeys(t.Context(), t.Snapshot(), leases[i], rights.Reads)
	}
	return err
}

// checkLeaseWritable returns a kv.ErrDenied unless the caller may write every key of a lease.
func (t *tx) checkLeaseWritable(lease int64) error {
	rights, err := passOf(t.Context()).rights(t.Context())
	if err != nil {
		return err
	}
	return checkLeaseKeys(t.Context(), t.Snapshot(), lease, rights.Writes)
}
