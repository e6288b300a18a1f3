package expiry

import (
	"context"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// pruneBytes ends a transaction of Prune.
const pruneBytes = 4 << 20

// TTLs returns the time to live of every lease in a snapshot, by its id.
func TTLs(ctx context.Context, snapshot kv.Snapshot) (map[int64]int64, error) {
	ttls := map[int64]int64{}
	err := kv.Scan(ctx, snapshot, kv.Query{Span: allLeases()}, func(lease kv.Item) (bool, error) {
		ttls[keyspace.LastNumber(lease.Key)] = toGrant(lease).ttl
		return true, nil
	})
	return ttls, err
}

// Prune takes off a lease's list the keys that no longer have it, and reports whether it has come to the end.
// It is for a lease that WriteAttached was given and that is never stored, so that no revocation clears its list.
func Prune(t *kv.Tx, id int64) (done bool, err error) {
	done = true
	err = scanAttachments(t, id, func(a attachment) (bool, error) {
		if a.current {
			return true, nil
		}
		done = t.Size() < pruneBytes
		return done, t.Delete(a.entry)
	})
	return done, err
}
