package expiry

import (
	"context"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// IsLeaseKey reports whether a stored key is one that holds a lease's time to live.
func IsLeaseKey(stored []byte) bool { return allLeases().Contains(stored) }

// ListOf returns the span of Picket's own keys that lists a lease's keys.
func ListOf(id int64) span.Span { return span.Prefix(attachmentKey(id, nil)) }

// KeyOutside returns one of a lease's stored keys that is not in a set, or nil if there is none. It skips
// over each of the set's spans, so its cost does not grow with the keys that lie in them.
func KeyOutside(ctx context.Context, snapshot kv.Snapshot, id int64, set span.Set) ([]byte, error) {
	rest := ListOf(id)
	prefix := len(rest.Start)
	for {
		var key []byte
		err := kv.Scan(ctx, snapshot, kv.Query{Span: rest, KeysOnly: true, Limit: 1}, func(entry kv.Item) (bool, error) {
			key = entry.Key[prefix:]
			return false, nil
		})
		if err != nil || key == nil {
			return nil, err
		}
		if holder, inside := set.Holding(key); inside {
			if len(holder.End) == 0 {
				return nil, nil
			}
			rest.Start = attachmentKey(id, holder.End)
			continue
		}
		item, err := snapshot.Get(ctx, key)
		if err != nil || item.Live() && int64(item.Lease) == id {
			return key, err
		}
		rest.Start = attachmentKey(id, span.Next(key))
	}
}
