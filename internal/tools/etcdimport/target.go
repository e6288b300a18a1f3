package etcdimport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/compactmark"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// commitBytes of writes make one transaction, unless they must stay together.
	commitBytes = 4 << 20
	// commitLeases are granted in one.
	commitLeases = 10_000
)

var (
	allKeys = keyspace.Span(span.Span{})

	// ErrPartial marks the failure of an import that may have written something.
	ErrPartial = errors.New("the copy is not whole")

	errDiffers = errors.New("the database differs from what etcd gave: something else may be writing to it")
)

type partialError struct{ error }

func (e partialError) Unwrap() []error { return []error{ErrPartial, e.error} }

// A target is the database that is being filled.
type target struct {
	db       kv.Transactor
	observer Observer
	// touched is set once a commit has been tried.
	touched bool
	// own are the revisions that the import has made since audited. It is nil until audits begin.
	own     map[hlc.Timestamp]bool
	audited hlc.Timestamp
}

// explain marks the error with which an import has ended, which may be nil.
func (t *target) explain(err error) error {
	if err != nil && t.touched {
		return partialError{err}
	}
	return err
}

func (t *target) scan(ctx context.Context, keys span.Span, visit func(kv.Item) error) error {
	snapshot, err := t.db.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return err
	}
	return kv.Scan(ctx, snapshot, kv.Query{Span: keys}, func(item kv.Item) (bool, error) { return true, visit(item) })
}

func (t *target) requireEmpty(ctx context.Context) error {
	return t.scan(ctx, allKeys, func(item kv.Item) error {
		return fmt.Errorf("the database is not empty (it holds %.60q): copy etcd into a new store", keyspace.User(item.Key))
	})
}

// toWrite refuses a key that Picket cannot hold.
func toWrite(pair *mvccpb.KeyValue) (kv.Write, error) {
	if err := kv.CheckWrite(pair.GetKey(), pair.GetValue()); err != nil {
		return kv.Write{}, fmt.Errorf("key %.60q: %w", pair.GetKey(), err)
	}
	return kv.Write{Key: keyspace.Stored(pair.GetKey()), Value: pair.GetValue(), Lease: uint64(pair.GetLease())}, nil
}

// sizeOf is at least what a write adds to a transaction.
func sizeOf(w kv.Write) int {
	if w.Lease == 0 {
		return w.Size()
	}
	return w.Size() + expiry.AttachedSize(w.Key)
}

func (t *target) update(ctx context.Context, fn func(*kv.Tx) error) error {
	t.touched = true
	revision, err := kv.Update(ctx, t.db, fn)
	if t.own != nil {
		t.own[revision] = true
	}
	return err
}

// A batch is writes on their way to the target. Of several to one key, the last counts.
type batch struct {
	target *target
	writes []kv.Write
	size   int
}

// hold adds a write to the next commit.
func (b *batch) hold(w kv.Write) {
	b.writes = append(b.writes, w)
	b.size += sizeOf(w)
}

// add is hold for a write that need not stay with the next.
func (b *batch) add(ctx context.Context, w kv.Write) error {
	b.hold(w)
	if b.size < commitBytes {
		return nil
	}
	return b.commit(ctx)
}

func (b *batch) commit(ctx context.Context) error {
	if len(b.writes) == 0 {
		return nil
	}
	err := b.target.update(ctx, func(t *kv.Tx) error {
		t.NewRevision = true
		for _, w := range b.writes {
			if err := expiry.WriteAttached(t, w); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.target.observer.Wrote(int64(b.size))
	b.writes, b.size = nil, 0
	return nil
}

// lineUp creates each waiter anew, after those that are before it.
func (t *target) lineUp(ctx context.Context, waiters []waiter) error {
	for len(waiters) > 0 {
		writes, err := t.takeOut(ctx, waiters)
		if err != nil {
			return err
		}
		b := batch{target: t}
		for i, w := range writes {
			b.hold(w)
			if i+1 < len(writes) && waiters[i+1].place == waiters[i].place {
				continue
			}
			if err := b.commit(ctx); err != nil {
				return err
			}
		}
		waiters = waiters[len(writes):]
	}
	return nil
}

// takeOut deletes the first few waiters, and returns the writes that put them back.
func (t *target) takeOut(ctx context.Context, waiters []waiter) (writes []kv.Write, _ error) {
	err := t.update(ctx, func(tx *kv.Tx) error {
		tx.NewRevision = true
		writes = nil
		for size := 0; len(writes) < len(waiters) && size < commitBytes; {
			key := keyspace.Stored([]byte(waiters[len(writes)].key))
			item, err := tx.Get(key)
			if err != nil {
				return err
			}
			if !item.Live() {
				return errDiffers
			}
			w := kv.Write{Key: key, Value: item.Value, Lease: item.Lease}
			writes = append(writes, w)
			size += sizeOf(w)
			if err := tx.Delete(key); err != nil {
				return err
			}
		}
		return nil
	})
	return writes, err
}

// audit fails if anything but the import has written a key since the first audit. It reads only what is new.
func (t *target) audit(ctx context.Context) error {
	snapshot, err := t.db.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return err
	}
	for t.own != nil && t.audited < snapshot.Revision() {
		page, err := snapshot.History(ctx, allKeys, t.audited)
		if err != nil {
			return err
		}
		for _, write := range page.Writes {
			if !t.own[write.Revision] {
				return fmt.Errorf("something other than the import has written %.60q in the database", keyspace.User(write.Key))
			}
		}
		t.audited = page.Through
	}
	t.own, t.audited = map[hlc.Timestamp]bool{}, snapshot.Revision()
	return nil
}

// prune clears away what the target has of a lease that has ended in etcd.
func (t *target) prune(ctx context.Context, leases []int64) error {
	for len(leases) > 0 {
		var pruned int
		err := t.update(ctx, func(tx *kv.Tx) error {
			for pruned = 0; pruned < len(leases) && tx.Size() < commitBytes; pruned++ {
				done, err := expiry.Prune(tx, leases[pruned])
				if err != nil || !done {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		leases = leases[pruned:]
	}
	return nil
}

// seal makes the database ready for etcd's clients. Each lease starts its whole time.
func (t *target) seal(ctx context.Context, ttls map[int64]int64, set *accounts.Set) error {
	// A client that resumes from one of etcd's revisions is then told to list afresh.
	if err := t.update(ctx, compactmark.RaiseToPresent); err != nil {
		return err
	}
	for some := range slices.Chunk(slices.Sorted(maps.Keys(ttls)), commitLeases) {
		err := t.update(ctx, func(tx *kv.Tx) error {
			for _, id := range some {
				if err := expiry.Put(tx, expiry.Lease{ID: id, TTL: min(max(ttls[id], expiry.MinTTL), expiry.MaxTTL)}); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(set.Users)+len(set.Roles) == 0 {
		return nil
	}
	return t.replaceAccounts(ctx, set)
}

// replaceAccounts never turns logins off. It changes set to what it has copied.
func (t *target) replaceAccounts(ctx context.Context, set *accounts.Set) error {
	var own accounts.Set
	err := t.update(ctx, func(tx *kv.Tx) (err error) {
		if own, err = accounts.ReadWithoutHashes(tx); err != nil || own.Enabled && !set.Enabled {
			return err
		}
		return accounts.Replace(tx, *set)
	})
	switch {
	case err != nil:
		return err
	case own.Enabled && !set.Enabled:
		t.observer.Warn("etcd's users and roles are not copied, since etcd asks for no login: the database keeps its own, and goes on asking for them")
		*set = accounts.Set{Enabled: true}
	case len(own.Users)+len(own.Roles) > 0:
		t.observer.Warn(fmt.Sprintf("etcd's users and roles have replaced those of the database, which had %d and %d: log in with etcd's passwords", len(own.Users), len(own.Roles)))
	}
	return nil
}
