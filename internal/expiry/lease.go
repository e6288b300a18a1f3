package expiry

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// The bounds of a time to live, in seconds, are etcd's.
const (
	MinTTL = 2
	MaxTTL = 9_000_000_000
)

// revokeBytes is how large a transaction that ends a lease may get. What is left takes another.
const revokeBytes = kv.MaxTxSize - 1<<20

var (
	// ErrNotFound reports a lease that was never granted, or has ended.
	ErrNotFound = errors.New("no such lease")
	// ErrExists refuses to grant an id that is in use.
	ErrExists = errors.New("the lease exists already")
	// ErrTTLTooLarge refuses a time to live above MaxTTL.
	ErrTTLTooLarge = errors.New("the lease's time to live is too large")
)

// A Lease is what a client is granted.
type Lease struct {
	// ID is never 0, which stands for no lease.
	ID int64
	// TTL is how many seconds it lasts after each renewal.
	TTL int64
}

// NewLease returns the lease that a client gets who asks for those terms. An id of 0 leaves the choice to Picket.
func NewLease(id, ttl int64) (Lease, error) {
	if ttl > MaxTTL {
		return Lease{}, ErrTTLTooLarge
	}
	if id == 0 {
		id = 1 + rand.Int64N(math.MaxInt64)
	}
	return Lease{ID: id, TTL: max(ttl, MinTTL)}, nil
}

func find(t *kv.Tx, id int64) (grant, error) {
	item, err := t.Get(leaseKey(id))
	if err == nil && !item.Live() {
		err = ErrNotFound
	}
	return toGrant(item), err
}

// TTL returns a lease's time to live, or ErrNotFound. The transaction then conflicts with the lease's end.
func TTL(t *kv.Tx, id int64) (int64, error) {
	g, err := find(t, id)
	return g.ttl, err
}

// TTLAt returns the time to live with which to grant again a lease that a key had in a snapshot.
// A copy from etcd that was cut short leaves keys whose lease is missing. Those get the least time.
func TTLAt(ctx context.Context, snapshot kv.Snapshot, id int64) (int64, error) {
	item, err := snapshot.Get(ctx, leaseKey(id))
	return max(toGrant(item).ttl, MinTTL), err
}

// Grant stores a lease, unless its id is in use.
func Grant(t *kv.Tx, lease Lease) error {
	_, err := find(t, lease.ID)
	switch {
	case err == nil:
		return ErrExists
	case errors.Is(err, ErrNotFound):
		return Put(t, lease)
	}
	return err
}

// Put stores a lease in place of any with its id. It has its whole time from then on.
func Put(t *kv.Tx, lease Lease) error {
	return t.Write(kv.Write{Key: leaseKey(lease.ID), Value: keyspace.Number(lease.TTL)})
}

// List returns the id of every lease.
func List(t *kv.Tx) (ids []int64, err error) {
	err = t.Each(kv.Query{Span: allLeases()}, func(lease kv.Item) error {
		ids = append(ids, keyspace.LastNumber(lease.Key))
		return nil
	})
	return ids, err
}

// Attach lists a stored key under a lease, or returns ErrNotFound. The caller writes the key with that Lease.
//
// It reads the lease, and so conflicts with its end. Otherwise the key could arrive just after the lease had gone, and stay for ever.
func Attach(t *kv.Tx, id int64, key []byte) error {
	if _, err := find(t, id); err != nil {
		return err
	}
	return attach(t, id, key)
}

func attach(t *kv.Tx, id int64, key []byte) error {
	return t.Write(kv.Write{Key: attachmentKey(id, key)})
}

// WriteAttached writes a key, and lists it under its lease if it has one. It is for loading keys in bulk:
// unlike Attach it does not look for the lease, which the caller sees to.
func WriteAttached(t *kv.Tx, w kv.Write) error {
	if err := t.Write(w); err != nil || w.Lease == 0 {
		return err
	}
	return attach(t, int64(w.Lease), w.Key)
}

// AttachedSize is at least what a lease adds to a transaction that writes key: the attachment, and reading and writing the lease.
func AttachedSize(key []byte) int {
	return kv.EntrySize(len(attachmentKey(0, key))) + 2*kv.EntrySize(2*len(leaseKey(0))+1)
}

// Detach takes an item that is being deleted off the list of its lease, if it has one.
func Detach(t *kv.Tx, item kv.Item) error {
	if item.Lease == 0 {
		return nil
	}
	return t.Delete(attachmentKey(int64(item.Lease), item.Key))
}

// An attachment is one entry in the list of a lease's keys.
type attachment struct {
	entry, key []byte
	// current is false if the key has since been deleted, or put without this lease.
	current bool
}

func scanAttachments(t *kv.Tx, id int64, visit func(attachment) (more bool, err error)) error {
	prefix := attachmentKey(id, nil)
	return t.Scan(kv.Query{Span: span.Prefix(prefix)}, func(entry kv.Item) (bool, error) {
		key := entry.Key[len(prefix):]
		item, err := t.Get(key)
		if err != nil {
			return false, err
		}
		return visit(attachment{entry: entry.Key, key: key, current: item.Live() && int64(item.Lease) == id})
	})
}

// Keys returns the stored keys that have a lease.
func Keys(t *kv.Tx, id int64) (keys [][]byte, err error) {
	err = scanAttachments(t, id, func(a attachment) (bool, error) {
		if a.current {
			keys = append(keys, a.key)
		}
		return true, nil
	})
	return keys, err
}

// Revoke deletes a lease with its keys, or returns ErrNotFound. If the keys are too many for one transaction,
// it deletes some, leaves the lease, and reports that it has not ended. The caller then revokes it again in another.
func Revoke(t *kv.Tx, id int64) (ended bool, err error) {
	if _, err := find(t, id); err != nil {
		return false, err
	}
	return revoke(t, id)
}

func revoke(t *kv.Tx, id int64) (ended bool, err error) {
	err = scanAttachments(t, id, func(a attachment) (bool, error) {
		err := t.Delete(a.entry)
		if err == nil && a.current {
			t.NewRevision = true
			err = t.Delete(a.key)
		}
		return t.Size() < revokeBytes, err
	})
	if err != nil || t.Size() >= revokeBytes {
		return false, err
	}
	return true, t.Delete(leaseKey(id))
}
