package etcdapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// restoreBytes of changes make one transaction. With the largest value, that is within the limit.
const restoreBytes = 16 << 20

// Restored is what Restore has done.
type Restored struct {
	Put          int64 `json:"put"`
	Deleted      int64 `json:"deleted"`
	Transactions int   `json:"transactions"`
	// Revision is that of the last.
	Revision hlc.Timestamp `json:"revision,omitzero"`
}

type restorer struct {
	Restored
	db      kv.Transactor
	then    kv.Snapshot
	pending []kv.Write
	size    int
}

// Restore writes what it takes to make the stored keys of a span as they were at a revision. A key that had
// a lease gets it again, and a lease that has ended comes back with its whole time, so that no such key is left for ever.
func Restore(ctx context.Context, db kv.Transactor, keys span.Span, at hlc.Timestamp, progress func(bytes int64)) (Restored, error) {
	then, err := db.Snapshot(ctx, kv.Read{At: at})
	if err != nil {
		return Restored{}, err
	}
	if err := requireKeys(ctx, then, keys); err != nil {
		return Restored{}, err
	}
	now, err := db.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return Restored{}, err
	}
	r := &restorer{db: db, then: then}
	for w, err := range differences(ctx, then, now, keys, progress) {
		if err == nil {
			r.pending, r.size = append(r.pending, w), r.size+restoreSize(w)
		}
		if err == nil && r.size >= restoreBytes {
			err = r.flush(ctx)
		}
		if err != nil {
			return r.Restored, err
		}
	}
	err = r.flush(ctx)
	return r.Restored, err
}

// restoreSize allows for an attachment, and for reading and writing the lease.
func restoreSize(w kv.Write) int {
	size := kv.EntrySize(len(w.Key) + len(w.Value))
	if w.Lease != 0 {
		size += kv.EntrySize(len(attachmentKey(0, w.Key))) + 2*kv.EntrySize(2*len(leaseKey(0))+1)
	}
	return size
}

// requireKeys finds out, before anything is changed, that every cell still has the revision.
// A moment before the first key is more likely a mistake than a wish to delete everything.
func requireKeys(ctx context.Context, then kv.Snapshot, keys span.Span) error {
	var count int64
	for rest := &keys; rest != nil; {
		page, err := then.Scan(ctx, kv.Query{Span: *rest, CountOnly: true, Limit: lastPage})
		if err != nil {
			return err
		}
		count, rest = count+page.Count, page.Rest
	}
	if count == 0 {
		return fmt.Errorf("there were no such keys at %s, so nothing was changed", then.Revision().Time().Format(time.RFC3339Nano))
	}
	return nil
}

// differences yields, in order, the writes that turn now into then.
func differences(ctx context.Context, then, now kv.Snapshot, keys span.Span, progress func(int64)) iter.Seq2[kv.Write, error] {
	return func(yield func(kv.Write, error) bool) {
		wanted, found := &cursor{snapshot: then, rest: &keys}, &cursor{snapshot: now, rest: &keys}
		for {
			old, err := wanted.peek(ctx)
			current, failure := found.peek(ctx)
			if err = cmp.Or(err, failure); err != nil {
				yield(kv.Write{}, err)
				return
			}
			var w *kv.Write
			switch {
			case old == nil && current == nil:
				return
			case old == nil || current != nil && bytes.Compare(current.Key, old.Key) < 0:
				w, found.items = &kv.Write{Key: current.Key, Delete: true}, found.items[1:]
			default:
				w, wanted.items = &kv.Write{Key: old.Key, Value: old.Value, Lease: old.Lease}, wanted.items[1:]
				progress(int64(len(old.Key) + len(old.Value)))
				if current != nil && bytes.Equal(current.Key, old.Key) {
					if found.items = found.items[1:]; bytes.Equal(current.Value, old.Value) && current.Lease == old.Lease {
						continue
					}
				}
			}
			if !yield(*w, nil) {
				return
			}
		}
	}
}

// A cursor holds a page of a scan.
type cursor struct {
	snapshot kv.Snapshot
	items    []kv.Item
	rest     *span.Span
}

// peek returns nil at the end.
func (c *cursor) peek(ctx context.Context) (*kv.Item, error) {
	for len(c.items) == 0 {
		if c.rest == nil || c.rest.Empty() {
			return nil, nil
		}
		page, err := c.snapshot.Scan(ctx, kv.Query{Span: *c.rest, Limit: lastPage})
		if err != nil {
			return nil, err
		}
		c.items, c.rest = page.Items, page.Rest
	}
	return &c.items[0], nil
}

func (r *restorer) flush(ctx context.Context) error {
	if len(r.pending) == 0 {
		return nil
	}
	_, revision, err := commit(ctx, r.db, func(t *tx) (err error) {
		t.newRevision = true
		leases := map[int64]bool{0: true}
		for i := 0; i < len(r.pending) && err == nil; i++ {
			w := r.pending[i]
			if err = t.write(w); err == nil && w.Lease != 0 {
				err = t.write(kv.Write{Key: attachmentKey(int64(w.Lease), w.Key)})
			}
			if id := int64(w.Lease); err == nil && !leases[id] {
				leases[id], err = true, r.revive(t, id)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, w := range r.pending {
		if w.Delete {
			r.Deleted++
		} else {
			r.Put++
		}
	}
	r.Transactions, r.Revision, r.pending, r.size = r.Transactions+1, revision, nil, 0
	return nil
}

func (r *restorer) revive(t *tx, id int64) error {
	if _, err := t.lease(id); !errors.Is(err, rpctypes.ErrGRPCLeaseNotFound) {
		return err
	}
	old, err := r.then.Get(t.ctx, leaseKey(id))
	if err != nil {
		return err
	}
	return t.write(kv.Write{Key: leaseKey(id), Value: number(max(toGrant(old).ttl, minTTL))})
}
