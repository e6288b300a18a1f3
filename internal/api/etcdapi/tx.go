package etcdapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/tidwall/btree"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// ownRevision stands for the revision of a transaction until that is known. It is above all others, as that will be.
const ownRevision = hlc.Max

// A tx is one attempt at a request. Its keys are stored keys.
type tx struct {
	ctx      context.Context
	snapshot kv.Snapshot
	// latest is set for a request that only reads, and is its snapshot's revision.
	latest hlc.Timestamp

	reads  []span.Span
	writes btree.Map[string, kv.Write]
	size   int
	// newRevision is set once it has changed a user's key, and so will have a revision that clients see.
	newRevision bool
	// returned is the bytes of keys and values in its response.
	returned int
	// afterwards fill the response in with the transaction's revision, and the one before it.
	afterwards []func(own, before hlc.Timestamp)
}

func (t *tx) depend(s span.Span) error {
	if t.latest != 0 {
		return nil
	}
	t.reads, t.size = append(t.reads, s), t.size+kv.EntrySize(len(s.Start)+len(s.End))
	return kv.CheckTxSize(t.size)
}

// get returns what the snapshot has, whatever the transaction has written.
func (t *tx) get(key []byte) (kv.Item, error) {
	if err := t.depend(span.Point(key)); err != nil {
		return kv.Item{}, err
	}
	return t.snapshot.Get(t.ctx, key)
}

func (t *tx) write(w kv.Write) error {
	t.writes.Set(string(w.Key), w)
	t.size += kv.EntrySize(len(w.Key) + len(w.Value))
	return kv.CheckTxSize(t.size)
}

func (t *tx) remove(key []byte) error { return t.write(kv.Write{Key: key, Delete: true}) }

// A visitor returns false to stop.
type visitor func(kv.Item) (bool, error)

// scan visits what a snapshot has in a span, which may be empty.
func scan(ctx context.Context, snapshot kv.Snapshot, q kv.Query, visit visitor) error {
	if q.Span.IsPoint() {
		item, err := snapshot.Get(ctx, q.Span.Start)
		if err == nil && item.Live() {
			_, err = visit(item)
		}
		return err
	}
	for q.Limit = cmp.Or(q.Limit, firstPage); !q.Span.Empty(); q.Limit = min(4*q.Limit, lastPage) {
		page, err := snapshot.Scan(ctx, q)
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			if more, err := visit(item); err != nil || !more {
				return err
			}
		}
		if page.Rest == nil {
			break
		}
		q.Span = *page.Rest
	}
	return nil
}

const firstPage, lastPage = 256, 8192

// each visits a span in rising order, with the transaction's own writes on top.
func (t *tx) each(q kv.Query, visit func(kv.Item) error) error {
	if q.Span.Empty() {
		return nil
	} else if err := t.depend(q.Span); err != nil {
		return err
	}
	own := t.writesIn(q.Span)
	visitOwn := func(prior kv.Head) (err error) {
		if w := own[0]; !w.Delete {
			err = visit(kv.Item{Key: w.Key, Value: w.Value, Lease: w.Lease, Head: mvcc.Change{Write: w, Prior: prior}.Head(ownRevision)})
		}
		own = own[1:]
		return err
	}
	err := scan(t.ctx, t.snapshot, q, func(item kv.Item) (_ bool, err error) {
		for err == nil && len(own) > 0 && string(own[0].Key) < string(item.Key) {
			err = visitOwn(kv.Head{})
		}
		if len(own) > 0 && string(own[0].Key) == string(item.Key) {
			return true, errors.Join(err, visitOwn(item.Head))
		}
		return true, errors.Join(err, visit(item))
	})
	for err == nil && len(own) > 0 {
		err = visitOwn(kv.Head{})
	}
	return err
}

func (t *tx) writesIn(s span.Span) (writes []kv.Write) {
	t.writes.Ascend(string(s.Start), func(_ string, w kv.Write) bool {
		if s.EndsAfter(w.Key) {
			writes = append(writes, w)
		}
		return s.EndsAfter(w.Key)
	})
	return writes
}

func toKeyValue(item kv.Item) *mvccpb.KeyValue {
	return &mvccpb.KeyValue{
		Key: keyspace.User(item.Key), Value: item.Value, Lease: int64(item.Lease),
		CreateRevision: int64(item.Created), ModRevision: int64(item.Revision), Version: item.Count,
	}
}

// show puts an item in the response.
func (t *tx) show(item kv.Item) (*mvccpb.KeyValue, error) {
	kv := toKeyValue(item)
	if item.Revision == ownRevision {
		t.afterwards = append(t.afterwards, func(own, _ hlc.Timestamp) {
			kv.ModRevision, kv.CreateRevision = int64(own), min(kv.CreateRevision, int64(own))
		})
	}
	if t.returned += itemSize(item); t.returned > maxResponse {
		return nil, errResponseTooLarge
	}
	return kv, nil
}

// innerHeader is that of an operation in a Txn. It has the Txn's revision only if something has changed by then.
func (t *tx) innerHeader() *pb.ResponseHeader {
	header, changed := new(pb.ResponseHeader), t.newRevision
	t.afterwards = append(t.afterwards, func(own, before hlc.Timestamp) {
		if header.Revision = int64(before); changed {
			header.Revision = int64(own)
		}
	})
	return header
}

// commit runs fn until it commits, or writes nothing. The revision is 0 unless a user's key has changed.
func commit(ctx context.Context, db kv.Transactor, fn func(*tx) error) (t *tx, revision hlc.Timestamp, err error) {
	err = kv.Rerun(ctx, db, func(age hlc.Timestamp) (*kv.Request, error) {
		snapshot, err := db.Snapshot(ctx, kv.Read{At: kv.Now, DeferReveal: true})
		if err != nil {
			return nil, err
		}
		t = &tx{ctx: ctx, snapshot: snapshot}
		if err := fn(t); err != nil || t.writes.Len() == 0 {
			return nil, err
		}
		request := kv.Request{
			Age: cmp.Or(age, snapshot.Revision()), Snapshot: snapshot.Revision(),
			Reads: span.NewSet(t.reads...), Writes: t.writes.Values(), Internal: !t.newRevision,
		}
		if revision, err = db.Commit(ctx, request); !t.newRevision {
			revision = 0
		}
		return &request, err
	})
	return t, revision, err
}

// update runs a request that may write, and returns the header for its response.
func (a *API) update(ctx context.Context, fn func(*tx) error) (*pb.ResponseHeader, error) {
	t, revision, err := commit(ctx, a.member, fn)
	if err != nil {
		return nil, err
	}
	before := revision - 1
	if revision == 0 {
		// All that it has read is durable by now, so it is at or below the latest revision. What is above its snapshot, it has not seen.
		latest, err := a.member.Latest(ctx)
		if err != nil && t.writes.Len() == 0 {
			return nil, err
		} else if err != nil {
			latest = hlc.Timestamp(a.shown.Load()) // it has committed, and that is what counts
		}
		before = min(latest, t.snapshot.Revision())
		revision = before
	}
	for _, fill := range t.afterwards {
		fill(revision, before)
	}
	return a.header(revision), nil
}

// view runs a request that only reads, at the latest revision.
func (a *API) view(ctx context.Context, fn func(*tx) error) (*pb.ResponseHeader, error) {
	latest, err := a.member.Latest(ctx)
	if err != nil {
		return nil, err
	}
	t := &tx{ctx: ctx, snapshot: a.member.At(latest), latest: latest}
	if err := fn(t); err != nil {
		return nil, err
	}
	for _, fill := range t.afterwards {
		fill(latest, latest)
	}
	return a.header(latest), nil
}
