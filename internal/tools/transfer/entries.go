// Package transfer moves users' keys in bulk: out of a database, into one, and back from the past.
// It works below the public API, since each key must take its etcd lease along.
package transfer

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
)

// An Entry is a user's key as it leaves one database and enters another.
// It has its lease with it, or else a lock would arrive as a key that nothing ever deletes.
type Entry struct {
	Key, Value []byte
	// Lease is 0 for a key that has none. TTL is the seconds that it was granted for.
	Lease, TTL int64
	// Expires is its deadline, or 0.
	Expires hlc.Timestamp
	// Revision is passed over on the way in.
	Revision hlc.Timestamp
}

// Check refuses an entry that no database could take.
func (e Entry) Check() error {
	if e.Lease != 0 && (e.TTL < expiry.MinTTL || e.TTL > expiry.MaxTTL) {
		return fmt.Errorf("a lease's time to live is %d to %d seconds, and this one's is %d", expiry.MinTTL, int64(expiry.MaxTTL), e.TTL)
	}
	return kv.CheckWrite(e.Key, e.Value)
}

// An EntryQuery asks for the entries in a span of stored keys.
type EntryQuery struct {
	kv.Query
	// TTLs asks for the leases' times to live. They are in the first cell, which the read then needs too.
	TTLs bool
}

// ReadEntries visits what a query finds in a snapshot, until visit returns false.
func ReadEntries(ctx context.Context, snapshot kv.Snapshot, q EntryQuery, visit func(Entry) (bool, error)) error {
	ttls := map[int64]int64{0: 0} // by lease
	return kv.Scan(ctx, snapshot, q.Query, func(item kv.Item) (bool, error) {
		if err := context.Cause(ctx); err != nil {
			return false, err
		}
		if item.ExpiredAt(kv.Present(snapshot)) {
			return true, nil
		}
		id := int64(item.Lease)
		if _, known := ttls[id]; q.TTLs && !known {
			ttl, err := expiry.TTLAt(ctx, snapshot, id)
			if err != nil {
				return false, err
			}
			ttls[id] = ttl
		}
		return visit(Entry{Key: keyspace.User(item.Key), Value: item.Value, Lease: id, TTL: ttls[id], Expires: item.Expires, Revision: item.Revision})
	})
}

// PutEntries commits entries that have been checked. A lease that the database lacks is granted with its whole
// time in the same transaction, so no failure leaves a key without it.
func PutEntries(ctx context.Context, db kv.Transactor, entries []Entry) (hlc.Timestamp, error) {
	return kv.Update(ctx, db, func(t *kv.Tx) error {
		t.NewRevision = true
		ttls := map[int64]int64{}
		for _, e := range entries {
			if err := putEntry(t, e, ttls); err != nil {
				return fmt.Errorf("key %.60q: %w", e.Key, err)
			}
		}
		return nil
	})
}

// putEntry keeps in ttls the leases that the transaction has already found or granted.
func putEntry(t *kv.Tx, e Entry, ttls map[int64]int64) (err error) {
	w := kv.Write{Key: keyspace.Stored(e.Key), Value: e.Value, Lease: uint64(e.Lease), Expires: e.Expires}
	if e.Lease == 0 {
		return t.Write(w)
	}
	if _, known := ttls[e.Lease]; !known {
		if ttls[e.Lease], err = grantIfMissing(t, expiry.Lease{ID: e.Lease, TTL: e.TTL}); err != nil {
			return err
		}
	}
	// Clients may choose their ids. On a stranger's lease, the key would last as long as the stranger renews it.
	if ttls[e.Lease] != e.TTL {
		return fmt.Errorf("its lease %x is for %d seconds, and the database's lease of that id is for %d: revoke that one, or give this one another id",
			uint64(e.Lease), e.TTL, ttls[e.Lease])
	}
	return expiry.WriteAttached(t, w)
}

// grantIfMissing returns the time to live that the lease then has.
func grantIfMissing(t *kv.Tx, lease expiry.Lease) (int64, error) {
	ttl, err := expiry.TTL(t, lease.ID)
	if errors.Is(err, expiry.ErrNotFound) {
		return lease.TTL, expiry.Put(t, lease)
	}
	return ttl, err
}
