package etcdapi

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// An Entry is a user's key as it leaves one database and enters another.
// It has its lease with it, or else a lock would arrive as a key that nothing ever deletes.
type Entry struct {
	Key, Value []byte
	// Lease is 0 for a key that has none. TTL is the seconds that it was granted for.
	Lease, TTL int64
	// Revision is passed over on the way in.
	Revision hlc.Timestamp
}

// Check refuses an entry that no database could take.
func (e Entry) Check() error {
	if e.Lease != 0 && (e.TTL < minTTL || e.TTL > maxTTL) {
		return fmt.Errorf("a lease's time to live is %d to %d seconds, and this one's is %d", minTTL, int64(maxTTL), e.TTL)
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
	ttls := map[int64]int64{0: 0}
	return scan(ctx, snapshot, q.Query, func(item kv.Item) (bool, error) {
		if err := context.Cause(ctx); err != nil {
			return false, err
		}
		id := int64(item.Lease)
		if _, known := ttls[id]; q.TTLs && !known {
			lease, err := snapshot.Get(ctx, leaseKey(id))
			if err != nil {
				return false, err
			}
			// A Copy that was cut short leaves keys whose lease is missing. They get the least time.
			ttls[id] = max(toGrant(lease).ttl, minTTL)
		}
		return visit(Entry{Key: keyspace.User(item.Key), Value: item.Value, Lease: id, TTL: ttls[id], Revision: item.Revision})
	})
}

// PutEntries commits entries that have been checked. A lease that the database lacks is granted with its whole
// time in the same transaction, so no failure leaves a key without it.
func PutEntries(ctx context.Context, db kv.Transactor, entries []Entry) (hlc.Timestamp, error) {
	_, revision, err := commit(ctx, db, func(t *tx) error {
		t.newRevision = true
		ttls := map[int64]int64{}
		for _, e := range entries {
			if err := t.putEntry(e, ttls); err != nil {
				return fmt.Errorf("key %.60q: %w", e.Key, err)
			}
		}
		return nil
	})
	return revision, err
}

// putEntry keeps in ttls the leases that the transaction has already found or granted.
func (t *tx) putEntry(e Entry, ttls map[int64]int64) (err error) {
	w := kv.Write{Key: keyspace.Stored(e.Key), Value: e.Value, Lease: uint64(e.Lease)}
	if e.Lease == 0 {
		return t.write(w)
	}
	if _, known := ttls[e.Lease]; !known {
		if ttls[e.Lease], err = t.grantIfMissing(e.Lease, e.TTL); err != nil {
			return err
		}
	}
	// Clients may choose their ids. On a stranger's lease, the key would last as long as the stranger renews it.
	if ttls[e.Lease] != e.TTL {
		return fmt.Errorf("its lease %x is for %d seconds, and the database's lease of that id is for %d: revoke that one, or give this one another id",
			uint64(e.Lease), e.TTL, ttls[e.Lease])
	}
	return errors.Join(t.write(w), t.write(kv.Write{Key: attachmentKey(e.Lease, w.Key)}))
}

// grantIfMissing returns the time to live that the lease then has.
func (t *tx) grantIfMissing(id, ttl int64) (int64, error) {
	existing, err := t.lease(id)
	if errors.Is(err, rpctypes.ErrGRPCLeaseNotFound) {
		return ttl, t.write(kv.Write{Key: leaseKey(id), Value: number(ttl)})
	}
	return existing.ttl, err
}
