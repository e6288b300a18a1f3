package placement

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/lease"
)

// keepDead is how long a node lease or a heartbeat that has run out stays in the listing, at least.
const keepDead = time.Hour

// latest returns a time that the bucket's clock has reached, given one, and a listing that may show a later.
func latest(now time.Time, entries []bucket.Entry) time.Time {
	for _, entry := range entries {
		if entry.Modified.After(now) {
			now = entry.Modified
		}
	}
	return now
}

// Tenures lists the nodes' leases that had not run out at a time which the bucket's clock has reached.
// A listing does not show which of them have been ended.
func Tenures(ctx context.Context, c bucket.Client, now time.Time) ([]lease.Name, error) {
	return tenuresWithin(ctx, c, now, 0)
}

// TenuresThatMayLast is Tenures for a caller who must miss none. It allows for the resolution of the bucket's clock.
func TenuresThatMayLast(ctx context.Context, c bucket.Client, now time.Time) ([]lease.Name, error) {
	return tenuresWithin(ctx, c, now, lease.Resolution)
}

func tenuresWithin(ctx context.Context, c bucket.Client, now time.Time, margin time.Duration) (names []lease.Name, _ error) {
	entries, err := c.ListAll(ctx, lease.TenurePrefix)
	now = latest(now, entries)
	for _, entry := range entries {
		name, ok := lease.ParseName(entry.Key)
		if ok && name.Address != "" && now.Sub(entry.Modified) <= name.Duration+margin {
			names = append(names, name)
		}
	}
	return names, err
}

// Look returns the live nodes as of a time by the bucket's clock, of either release. It is for a process that is none of them.
func Look(ctx context.Context, c bucket.Client, now time.Time) (Membership, error) {
	live, err := OldNodes(ctx, c, now)
	if err != nil {
		return nil, err
	}
	names, err := Tenures(ctx, c, now)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		stored, err := lease.ReadNode(ctx, c, name.Key())
		// One that is missing has left since the listing, and one that is damaged says nothing.
		if err != nil && !errors.Is(err, codec.ErrDamaged) {
			return nil, err
		}
		if stored.Value.State == lease.Active {
			live = live.With(NodeOf(name))
		}
	}
	return live, nil
}

// DeadTenures returns the node leases that ran out long before a time by the bucket's clock.
func DeadTenures(ctx context.Context, c bucket.Client, now time.Time) ([]bucket.Entry, error) {
	entries, err := c.ListAll(ctx, lease.TenurePrefix)
	return slices.DeleteFunc(entries, func(e bucket.Entry) bool {
		name, ok := lease.ParseName(e.Key)
		return !ok || now.Sub(e.Modified) <= name.Duration+keepDead
	}), err
}
