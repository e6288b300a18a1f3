package placement

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
)

// keepDead is how long a heartbeat that has stopped stays in the listing.
const keepDead = time.Hour

// Completeness says, by cell, up to which timestamp its log in the bucket has every record that it will ever have.
// That stays true whatever becomes of the node that said it.
type Completeness map[uint64]hlc.Timestamp

// A report is a heartbeat's body. Only readers of the bucket look at it.
type report struct {
	Complete Completeness `json:"complete"`
}

// ReadCompleteness returns the most that any heartbeat says of each cell, and the longest interval among them.
func ReadCompleteness(ctx context.Context, c bucket.Client) (all Completeness, interval time.Duration, _ error) {
	entries, err := c.ListAll(ctx, prefix)
	if err != nil {
		return nil, 0, err
	}
	all = Completeness{}
	for _, entry := range entries {
		node, ok := parseKey(entry.Key)
		if !ok {
			continue
		}
		interval = max(interval, node.Interval)
		// The node may have left since the listing, and that of an earlier release writes no report.
		text, err := bucket.ReadText[report](ctx, c, entry.Key)
		if err != nil && !errors.Is(err, bucket.ErrNotFound) && !errors.Is(err, codec.ErrDamaged) {
			return nil, 0, err
		}
		for cell, t := range text.Value.Complete {
			all[cell] = max(all[cell], t)
		}
	}
	return all, interval, nil
}

// Look returns the membership as of a time by the bucket's clock, and writes nothing.
func Look(ctx context.Context, c bucket.Client, now time.Time) (Membership, error) {
	entries, err := c.ListAll(ctx, prefix)
	return liveAt(entries, now), err
}

// Beat rewrites n's heartbeat, and returns the membership. That heartbeat tells the bucket's time.
func (n Node) Beat(ctx context.Context, c bucket.Client, complete Completeness) (Membership, error) {
	body, err := codec.MarshalText(n.key(), report{complete})
	if err != nil {
		return nil, err
	}
	if err := c.Put(ctx, n.key(), body); err != nil {
		return nil, err
	}
	entries, err := c.ListAll(ctx, prefix)
	if err != nil {
		return nil, err
	}
	var now time.Time
	if own := slices.IndexFunc(entries, func(e bucket.Entry) bool { return e.Key == n.key() }); own >= 0 {
		now = entries[own].Modified
	}
	return liveAt(entries, now), nil
}

// Dead returns the heartbeats that stopped long before a time by the bucket's clock.
// Deleting one that has just come back to life only hides it until its next beat.
func Dead(ctx context.Context, c bucket.Client, now time.Time) ([]bucket.Entry, error) {
	entries, err := c.ListAll(ctx, prefix)
	return slices.DeleteFunc(entries, func(e bucket.Entry) bool { return now.Sub(e.Modified) <= keepDead }), err
}

// Leave takes n out of every later membership.
func (n Node) Leave(ctx context.Context, c bucket.Client) error {
	return c.Delete(ctx, n.key())
}
