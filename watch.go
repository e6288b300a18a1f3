package picket

import (
	"context"
	"iter"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

// A WatchOption changes one watch.
type WatchOption func(*watch)

// AfterRevision starts a watch with the first commit above a revision, which must be within the retention.
// To resume a watch, pass the last revision that it gave. To follow on from a snapshot, pass [Tx.Revision].
//
// A commit that was on its way while a [ReadOnly] database took a snapshot may be below the snapshot's revision.
// A watch on that same DB gives it too. If the database has since been recovered from a copy, or has accepted a
// loss, and may lack what the caller was shown up to the revision, the watch yields [ErrTooOld].
func AfterRevision(revision int64) WatchOption {
	return func(w *watch) { w.after = hlc.Timestamp(max(revision, 0)) }
}

type watch struct{ cursor }

// Watch yields each commit that changes a key in r after the call: once, whole, and in
// the order of revisions, across cells and failovers. It goes on until the loop stops or
// it yields an error, as it does when ctx ends. A second loop carries on from there.
//
// Commits are fetched as the loop asks for them, so a slow loop holds nothing up.
// One that falls behind the retention gets [ErrTooOld].
// In a database opened with [ReadOnly], r must lie within one cell.
func (db *DB) Watch(ctx context.Context, r Range, options ...WatchOption) iter.Seq2[Commit, error] {
	ctx, w, keys := wait.Plain(ctx), &watch{cursor{after: kv.Now}}, keyspace.Span(r.clone())
	for _, option := range options {
		option(w)
	}
	failure := db.startWatch(ctx, keys, &w.cursor)
	return func(yield func(Commit, error) bool) {
		err := failure
		for err == nil && !keys.Empty() {
			if len(w.pending) == 0 {
				err = w.fill(db.reader.Watch(ctx, keys, w.after))
			} else if err = ctx.Err(); err == nil && !yield(w.next(), nil) {
				return
			}
		}
		if err != nil {
			yield(Commit{}, err)
		}
	}
}

// startWatch settles where a cursor starts.
func (db *DB) startWatch(ctx context.Context, keys span.Span, c *cursor) error {
	resumed := c.after != kv.Now
	snapshot, err := db.reader.Snapshot(ctx, kv.Read{At: c.after, RevisionOnly: true})
	if err != nil {
		return err
	}
	c.after = snapshot.Revision()
	if err := snapshot.Close(); err != nil {
		return err
	}
	if resumed {
		err = checkGaps(db.reader, keys, c.after, hlc.Max)
	}
	if r, ok := db.reader.(kv.LaggingReader); ok {
		c.after, c.shown = r.Resume(keys, c.after)
	}
	return err
}
