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

func list(ctx context.Context, c bucket.Client) (entries []bucket.Entry, err error) {
	for entry, err := range c.List(ctx, prefix, "") {
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Look returns the view as of a time by the bucket's clock, and writes nothing.
func Look(ctx context.Context, c bucket.Client, now time.Time) (View, error) {
	entries, err := list(ctx, c)
	return viewAt(entries, now), err
}

// Beat rewrites n's heartbeat, and returns the view. That heartbeat tells the bucket's time.
func (n Node) Beat(ctx context.Context, c bucket.Client) (View, error) {
	if err := c.Put(ctx, n.key(), body); err != nil {
		return nil, err
	}
	entries, err := list(ctx, c)
	if err != nil {
		return nil, err
	}
	var now time.Time
	if own := slices.IndexFunc(entries, func(e bucket.Entry) bool { return e.Key == n.key() }); own >= 0 {
		now = entries[own].Modified
	}
	// Deleting one that has just come back to life only hides it until its next beat.
	dead := func(e bucket.Entry) bool { return now.Sub(e.Modified) > keepDead }
	if slices.ContainsFunc(entries, dead) {
		err = c.DeleteIf(ctx, prefix, dead)
	}
	return viewAt(entries, now), err
}

// Leave takes n out of every later view.
func (n Node) Leave(ctx context.Context, c bucket.Client) error {
	return c.DeleteIf(ctx, n.key(), func(e bucket.Entry) bool { return e.Key == n.key() })
}
