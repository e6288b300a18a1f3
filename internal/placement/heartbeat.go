package placement

import (
	"context"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/bucket"
)

// keepDead is how long a heartbeat that has stopped stays in the listing.
const keepDead = time.Hour

var body = []byte("A node is live while it keeps rewriting this object.\n")

// Look returns the view as of a time by the bucket's clock, and writes nothing.
func Look(ctx context.Context, c bucket.Client, now time.Time) (View, error) {
	entries, err := c.ListAll(ctx, prefix)
	return viewAt(entries, now), err
}

// Beat rewrites n's heartbeat, and returns the view. That heartbeat tells the bucket's time.
func (n Node) Beat(ctx context.Context, c bucket.Client) (View, error) {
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
	return viewAt(entries, now), nil
}

// Dead returns the heartbeats that stopped long before a time by the bucket's clock.
// Deleting one that has just come back to life only hides it until its next beat.
func Dead(ctx context.Context, c bucket.Client, now time.Time) ([]bucket.Entry, error) {
	entries, err := c.ListAll(ctx, prefix)
	return slices.DeleteFunc(entries, func(e bucket.Entry) bool { return now.Sub(e.Modified) <= keepDead }), err
}

// Leave takes n out of every later view.
func (n Node) Leave(ctx context.Context, c bucket.Client) error {
	return c.Delete(ctx, n.key())
}
