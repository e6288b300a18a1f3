package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"maps"
	"math"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/compactmark"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
)

const copyKeys, copyBytes = 1000, 4 << 20

// Copied is what Copy has done.
type Copied struct {
	Keys   int64 `json:"keys"`
	Leases int   `json:"leases"`
	// Revision is the source's.
	Revision int64 `json:"source_revision"`
	// Behind is how many revisions the source has had since, which are not in the copy.
	Behind int64 `json:"revisions_behind"`
}

type copier struct {
	Copied
	source   grpc.ClientConnInterface
	target   kv.Transactor
	progress func(bytes int64)
	digest   hash.Hash
	leases   map[int64]int64 // their times to live
}

// Copy copies an etcd at one revision, with its leases, into a database that is empty, and verifies the copy.
func Copy(ctx context.Context, source grpc.ClientConnInterface, target kv.Transactor, progress func(bytes int64)) (Copied, error) {
	c := &copier{source: source, target: target, progress: progress, digest: sha256.New(), leases: map[int64]int64{}}
	// The leases come last, so that none runs out before its keys have been verified.
	for _, step := range []func(context.Context) error{c.requireEmpty, c.listLeases, c.copyKeys, c.verify, c.copyLeases, c.finish} {
		if err := step(ctx); errors.Is(err, rpctypes.ErrGRPCCompacted) {
			return c.Copied, fmt.Errorf("etcd compacted revision %d during the copy: stop whatever compacts it, such as kube-apiserver", c.Revision)
		} else if err != nil {
			return c.Copied, err
		}
	}
	return c.Copied, nil
}

func (c *copier) scanTarget(ctx context.Context, visit func(kv.Item) (bool, error)) error {
	snapshot, err := c.target.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return err
	}
	return kv.Scan(ctx, snapshot, kv.Query{Span: keyspace.Span(span.Span{})}, visit)
}

func (c *copier) requireEmpty(ctx context.Context) error {
	return c.scanTarget(ctx, func(item kv.Item) (bool, error) {
		return false, fmt.Errorf("the database is not empty (it holds %.60q): copy etcd into a new store", keyspace.User(item.Key))
	})
}

func (c *copier) listLeases(ctx context.Context) error {
	response, err := pb.NewLeaseClient(c.source).LeaseLeases(ctx, new(pb.LeaseLeasesRequest), grpc.MaxCallRecvMsgSize(math.MaxInt32))
	for _, lease := range response.GetLeases() {
		if err == nil {
			err = c.noteLease(ctx, lease.GetID())
		}
	}
	return err
}

// noteLease asks at once, since nothing may be renewing it. One that has just ended gets the least time.
func (c *copier) noteLease(ctx context.Context, id int64) error {
	if id == 0 || c.leases[id] != 0 {
		return nil
	}
	lease, err := pb.NewLeaseClient(c.source).LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: id})
	c.leases[id] = max(lease.GetGrantedTTL(), expiry.MinTTL)
	return err
}

// digest adds a user's key to a hash. Each part comes with its length, so no two lists of keys give the same bytes.
func digest(h hash.Hash, key, value []byte, lease int64) {
	h.Write(keyspace.Number(lease))
	for _, part := range [][]byte{key, value} {
		h.Write(keyspace.Number(int64(len(part))))
		h.Write(part)
	}
}

func (c *copier) copyKeys(ctx context.Context) error {
	request := &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}, Limit: copyKeys}
	var total int64
	for more := true; more; {
		page, err := pb.NewKVClient(c.source).Range(ctx, request, grpc.MaxCallRecvMsgSize(math.MaxInt32))
		if err != nil {
			return err
		}
		if request.GetRevision() == 0 {
			// The first page fixes the revision of all the others.
			c.Revision = page.GetHeader().GetRevision()
			request.Revision = c.Revision
			total = page.GetCount()
		}
		for kvs := page.GetKvs(); len(kvs) > 0; {
			n, err := c.write(ctx, kvs)
			if err != nil {
				return err
			}
			request.Key = span.Next(kvs[n-1].GetKey())
			kvs = kvs[n:]
		}
		more = page.GetMore() && len(page.GetKvs()) > 0
	}
	if c.Keys != total {
		return fmt.Errorf("etcd counted %d keys, and gave %d", total, c.Keys)
	}
	return nil
}

// write commits some of kvs, and returns how many.
func (c *copier) write(ctx context.Context, kvs []*mvccpb.KeyValue) (n int, err error) {
	var size int
	for ; n < len(kvs) && size < copyBytes; n++ {
		if err := errors.Join(kv.CheckWrite(kvs[n].GetKey(), kvs[n].GetValue()), c.noteLease(ctx, kvs[n].GetLease())); err != nil {
			return 0, fmt.Errorf("key %.60q: %w", kvs[n].GetKey(), err)
		}
		digest(c.digest, kvs[n].GetKey(), kvs[n].GetValue(), kvs[n].GetLease())
		size += len(kvs[n].GetKey()) + len(kvs[n].GetValue())
	}
	_, err = kv.Update(ctx, c.target, func(t *kv.Tx) error {
		t.NewRevision = true
		for _, pair := range kvs[:n] {
			w := kv.Write{Key: keyspace.Stored(pair.GetKey()), Value: pair.GetValue(), Lease: uint64(pair.GetLease())}
			if err := expiry.WriteAttached(t, w); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		c.Keys += int64(n)
		c.progress(int64(size))
	}
	return n, err
}

func (c *copier) verify(ctx context.Context) error {
	found := sha256.New()
	err := c.scanTarget(ctx, func(item kv.Item) (bool, error) {
		digest(found, keyspace.User(item.Key), item.Value, int64(item.Lease))
		return true, nil
	})
	if err == nil && !bytes.Equal(found.Sum(nil), c.digest.Sum(nil)) {
		err = errors.New("the database differs from what etcd gave: something else may be writing to it")
	}
	return err
}

// copyLeases gives each its whole time again.
func (c *copier) copyLeases(ctx context.Context) error {
	for some := range slices.Chunk(slices.Sorted(maps.Keys(c.leases)), copyKeys) {
		_, err := kv.Update(ctx, c.target, func(t *kv.Tx) error {
			for _, id := range some {
				if err := expiry.Put(t, expiry.Lease{ID: id, TTL: c.leases[id]}); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		c.Leases += len(some)
	}
	return nil
}

// finish compacts, so that a client that resumes from one of etcd's revisions is told to list afresh.
func (c *copier) finish(ctx context.Context) error {
	if _, err := kv.Update(ctx, c.target, compactmark.RaiseToPresent); err != nil {
		return err
	}
	now, err := pb.NewKVClient(c.source).Range(ctx, &pb.RangeRequest{Key: []byte{0}})
	c.Behind = max(0, now.GetHeader().GetRevision()-c.Revision)
	return err
}
