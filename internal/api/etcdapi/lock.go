package etcdapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A lock, like an election, is a queue of keys under a name, in the order in which they were created.
// The keys are those that etcd's clients make for themselves, so both kinds of contender can share a queue.

const (
	// A contender that brings no lease gets one of defaultTTL seconds.
	defaultTTL      = 60
	withdrawTimeout = 5 * time.Second
)

var errSessionExpired = status.Error(codes.Unknown, "mutex: session is expired")

func queueOf(name []byte) span.Span { return keyspace.Span(span.Prefix(fmt.Appendf(nil, "%s/", name))) }

func contenderKey(name []byte, lease int64) []byte { return fmt.Appendf(nil, "%s/%x", name, lease) }

// A place is a contender's key.
type place struct {
	key     []byte
	lease   int64
	created hlc.Timestamp
}

// enqueue keeps the place that the lease has already, and with a nil value, its value. It always
// writes, so that an earlier call that gives up can tell that the place is wanted again.
func (a *API) enqueue(ctx context.Context, name []byte, lease int64, value []byte) (p place, err error) {
	if lease == 0 {
		granted, err := a.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: defaultTTL})
		if err != nil {
			return p, err
		}
		lease = granted.GetID()
	}
	p = place{key: contenderKey(name, lease), lease: lease}
	put := &pb.PutRequest{Key: p.key, Value: value, Lease: lease}
	if err := checkPut(put); err != nil {
		return p, err
	}
	header, err := a.update(ctx, func(t *tx) error {
		old, err := t.Get(keyspace.Stored(p.key))
		p.created = old.Created
		if err == nil {
			if value == nil {
				put.Value = old.Value
			}
			_, err = t.put(put)
		}
		return err
	})
	p.created = cmp.Or(p.created, hlc.Timestamp(header.GetRevision()))
	return p, err
}

// contend returns once the contender is first in the queue. If it fails, it gives up a place that no other call has asked for.
func (a *API) contend(ctx context.Context, name []byte, lease int64, value []byte) (place, *pb.ResponseHeader, error) {
	p, err := a.enqueue(ctx, name, lease, value)
	for err == nil {
		var (
			ahead  kv.Item
			queued bool
			header *pb.ResponseHeader
		)
		header, err = a.read(ctx, func(t *tx) error {
			return t.Each(kv.Query{Span: queueOf(name), KeysOnly: true}, func(item kv.Item) error {
				queued = queued || item.Created == p.created
				if item.Created < p.created && item.Created > ahead.Created {
					ahead = item
				}
				return nil
			})
		})
		switch {
		case err != nil:
		case !queued:
			return p, nil, errSessionExpired
		case !ahead.Live():
			return p, header, nil
		default:
			a.member.Await(ctx, span.Point(ahead.Key), hlc.Timestamp(header.GetRevision()))
		}
	}
	// A contender that has lost its permission must not keep its place either.
	withdrawing, cancel := context.WithTimeout(withPass(context.WithoutCancel(ctx), nil), withdrawTimeout)
	defer cancel()
	if _, failure := a.leave(withdrawing, p, true); failure != nil && !errors.Is(failure, errNotLeader) {
		a.member.Logger.Warn("a contender's key is left for its lease to end", "error", failure)
	}
	return p, nil, err
}

// inPlace runs fn if the contender still has its place, and otherwise fails with errNotLeader.
func (a *API) inPlace(ctx context.Context, p place, fn func(*tx, kv.Item) error) (*pb.ResponseHeader, error) {
	return a.update(ctx, func(t *tx) error {
		item, err := t.Get(keyspace.Stored(p.key))
		if err != nil || !item.Live() || item.Created != p.created {
			return cmp.Or(err, errNotLeader)
		}
		return fn(t, item)
	})
}

func (a *API) leave(ctx context.Context, p place, onlyIfUntouched bool) (*pb.ResponseHeader, error) {
	return a.inPlace(ctx, p, func(t *tx, item kv.Item) error {
		if onlyIfUntouched && item.Count > 1 {
			return nil
		}
		_, err := t.deleteRange(&pb.DeleteRangeRequest{Key: p.key})
		return err
	})
}

// Lock implements Lock.
func (a *API) Lock(ctx context.Context, r *v3lockpb.LockRequest) (*v3lockpb.LockResponse, error) {
	p, header, err := a.contend(ctx, r.GetName(), r.GetLease(), nil)
	return &v3lockpb.LockResponse{Header: header, Key: p.key}, err
}

// Unlock implements Lock.
func (a *API) Unlock(ctx context.Context, r *v3lockpb.UnlockRequest) (*v3lockpb.UnlockResponse, error) {
	response, err := a.DeleteRange(ctx, &pb.DeleteRangeRequest{Key: r.GetKey()})
	return &v3lockpb.UnlockResponse{Header: response.GetHeader()}, err
}
