package picket

import (
	"context"
	"iter"
	"slices"

	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/keyspace"
	"github.com/picketdb/picket/internal/mvcc"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/wait"
)

// A Commit is what one transaction changed in a watched range.
type Commit struct {
	Revision int64
	// Changes are in the order of their keys.
	Changes []Change
}

// A Change is a key that was put or deleted.
type Change struct {
	Key, Value []byte
	Deleted    bool
}

// A WatchOption changes one watch.
type WatchOption func(*watch)

// AfterRevision starts a watch with the first commit above a revision, which must be within the retention.
// To resume a watch, pass the last revision that it gave. To follow on from a snapshot, pass [Tx.Revision].
func AfterRevision(revision int64) WatchOption {
	return func(w *watch) { w.after = hlc.Timestamp(max(revision, 0)) }
}

type watch struct {
	after   hlc.Timestamp
	pending []mvcc.Item
}

// Watch yields each commit that changes a key in r after the call: once, whole, and in
// the order of revisions, across cells and failovers. It goes on until the loop stops or
// it yields an error, as it does when ctx ends. A second loop carries on from there.
//
// Commits are fetched as the loop asks for them, so a slow loop holds nothing up.
// One that falls behind the retention gets [ErrTooOld].
// In a database opened with [ReadOnly], r must lie within one cell.
func (db *DB) Watch(ctx context.Context, r Range, options ...WatchOption) iter.Seq2[Commit, error] {
	ctx, w, keys := wait.Plain(ctx), &watch{after: node.Now}, r.span()
	for _, option := range options {
		option(w)
	}
	snapshot, failure := db.reader.Snapshot(ctx, node.Read{At: w.after})
	if failure == nil {
		w.after, failure = snapshot.Revision(), snapshot.Close()
	}
	return func(yield func(Commit, error) bool) {
		err := failure
		for err == nil && !keys.Empty() {
			if len(w.pending) == 0 {
				var h mvcc.History
				if h, err = db.reader.Watch(ctx, keys, w.after); err == nil {
					w.pending, w.after = h.Writes, max(w.after, h.Through)
				}
			} else if err = ctx.Err(); err == nil && !yield(w.next(), nil) {
				return
			}
		}
		if err != nil {
			yield(Commit{}, err)
		}
	}
}

// next takes the first revision's writes.
func (w *watch) next() Commit {
	revision := w.pending[0].Revision
	n := slices.IndexFunc(w.pending, func(item mvcc.Item) bool { return item.Revision != revision })
	if n < 0 {
		n = len(w.pending)
	}
	commit := Commit{Revision: int64(revision), Changes: make([]Change, n)}
	for i, item := range w.pending[:n] {
		if commit.Changes[i] = (Change{Key: keyspace.User(item.Key), Deleted: !item.Live()}); item.Live() {
			commit.Changes[i].Value = present(item.Value)
		}
	}
	w.pending = w.pending[n:]
	return commit
}
