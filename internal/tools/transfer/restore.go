package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/txn"
)

// restoreBytes of changes make one transaction. With the largest value, that is within the limit.
const restoreBytes = 16 << 20

var txnKeys = keyspace.Span(span.Prefix([]byte(txn.StorePrefix)))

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
// A key that had a deadline keeps that one. Package txn's keys are left as they are, unless the span has no others.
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
	err = differences(ctx, then, now, keys, progress, func(w kv.Write) error {
		// A decision log that went back would forget commits which its other participants have.
		if txnKeys.Contains(w.Key) && !txnKeys.Covers(keys) {
			return nil
		}
		return r.add(ctx, w)
	})
	if err == nil {
		err = r.flush(ctx)
	}
	return r.Restored, err
}

// requireKeys finds out, before anything is changed, that every cell still has the revision.
// A moment before the first key is more likely a mistake than a wish to delete everything.
func requireKeys(ctx context.Context, then kv.Snapshot, keys span.Span) error {
	count, err := kv.Count(ctx, then, keys)
	if err != nil {
		return err
	}
	if count == 0 {
		return fmt.Errorf("there were no such keys at %s, so nothing was changed", then.Revision().Time().Format(time.RFC3339Nano))
	}
	return nil
}

// differences visits, in order, the writes that turn now into then.
func differences(ctx context.Context, then, now kv.Snapshot, keys span.Span, progress func(int64), visit func(kv.Write) error) error {
	q := kv.Query{Span: keys, Limit: kv.LargestPage}
	present := kv.NewPager(now, q, kv.BulkPaging())
	current, err := present.Next(ctx)
	if err != nil {
		return err
	}
	// deleteWithin deletes the keys of the present, from the current one, that are below the end of s.
	deleteWithin := func(s span.Span) (err error) {
		for err == nil && current.Live() && s.EndsAfter(current.Key) {
			if err := visit(kv.Write{Key: current.Key, Delete: true}); err != nil {
				return err
			}
			current, err = present.Next(ctx)
		}
		return err
	}
	err = kv.Scan(ctx, then, q, func(old kv.Item) (_ bool, err error) {
		if err := deleteWithin(span.Span{End: old.Key}); err != nil {
			return false, err
		}
		progress(int64(len(old.Key) + len(old.Value)))
		if old.ExpiredAt(now.Revision()) {
			return true, nil // it would be gone by now in any case
		}
		unchanged := false
		if current.Live() && bytes.Equal(current.Key, old.Key) {
			unchanged = bytes.Equal(current.Value, old.Value) && current.Lease == old.Lease && current.Expires == old.Expires
			current, err = present.Next(ctx)
		}
		if err != nil || unchanged {
			return true, err
		}
		return true, visit(kv.Write{Key: old.Key, Value: old.Value, Lease: old.Lease, Expires: old.Expires})
	})
	if err != nil {
		return err
	}
	return deleteWithin(keys)
}

// add queues a write, and commits the queue once it is full.
func (r *restorer) add(ctx context.Context, w kv.Write) error {
	r.pending = append(r.pending, w)
	r.size += w.Size()
	if w.Lease != 0 {
		r.size += expiry.AttachedSize(w.Key)
	}
	if r.size < restoreBytes {
		return nil
	}
	return r.flush(ctx)
}

func (r *restorer) flush(ctx context.Context) error {
	if len(r.pending) == 0 {
		return nil
	}
	revision, err := kv.Update(ctx, r.db, r.writePending)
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
	r.Transactions++
	r.Revision = revision
	r.pending = nil
	r.size = 0
	return nil
}

func (r *restorer) writePending(t *kv.Tx) error {
	t.NewRevision = true
	revived := map[int64]bool{}
	for _, w := range r.pending {
		if err := expiry.WriteAttached(t, w); err != nil {
			return err
		}
		id := int64(w.Lease)
		if id == 0 || revived[id] {
			continue
		}
		revived[id] = true
		if err := r.revive(t, id); err != nil {
			return err
		}
	}
	return nil
}

// revive grants a lease again if it has ended.
func (r *restorer) revive(t *kv.Tx, id int64) error {
	if _, err := expiry.TTL(t, id); !errors.Is(err, expiry.ErrNotFound) {
		return err
	}
	ttl, err := expiry.TTLAt(t.Context(), r.then, id)
	if err != nil {
		return err
	}
	return expiry.Put(t, expiry.Lease{ID: id, TTL: ttl})
}
