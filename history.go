package picket

import (
	"iter"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A Commit is what one transaction changed in a range.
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

// History yields, in order, each commit in the snapshot that is above a revision and changed a key in r.
// It yields [ErrTooOld] if that revision is before the retention. What it reads causes no conflict.
// It follows on from an earlier snapshot, and refuses what a recovered database lacks, as [AfterRevision] describes.
func (tx *Tx) History(r Range, after int64) iter.Seq2[Commit, error] {
	keys := tx.span(r)
	return func(yield func(Commit, error) bool) {
		c := cursor{space: tx.space, after: hlc.Timestamp(max(after, 0))}
		if err := tx.startHistory(keys, &c); err != nil {
			yield(Commit{}, err)
			return
		}
		for !keys.Empty() && (len(c.pending) > 0 || c.after < tx.at) {
			err := tx.usable()
			if err == nil && len(c.pending) == 0 {
				err = c.fill(tx.snapshot.History(tx.ctx, keys, c.after))
			}
			if err != nil {
				yield(Commit{}, err)
				return
			}
			if len(c.pending) > 0 && !yield(c.next(), nil) {
				return
			}
		}
	}
}

// startHistory gives a cursor the commits that a reader of the store has come by late.
func (tx *Tx) startHistory(keys span.Span, c *cursor) (err error) {
	if err := tx.usable(); err != nil || keys.Empty() {
		return err
	}
	if err := checkGaps(tx.reader, keys, c.after, tx.at); err != nil {
		return err
	}
	if s, ok := tx.snapshot.(kv.Lagging); ok {
		c.pending, err = s.Missed(tx.ctx, keys, c.after)
	}
	return err
}

// checkGaps refuses to go on from a revision of which only an ancestor of the database has the commits.
func checkGaps(r kv.Reader, keys span.Span, after, through hlc.Timestamp) error {
	if kept, _, found := r.Lineage().GapAt(keys, after, through); found && !chose(r, after) {
		return kv.GapError(after, kept)
	}
	return nil
}

// chose reports whether a reader of the store has itself given out a revision. On a copy that has had no writer, that may be in the gap.
func chose(r kv.Reader, revision hlc.Timestamp) bool {
	own, ok := r.(kv.LaggingReader)
	return ok && own.Chose(revision)
}

// A cursor turns pages of history into commits.
type cursor struct {
	space   keyspace.Space
	after   hlc.Timestamp // where the next page starts
	pending []kv.Item
	// shown, if it is set, picks the writes that the caller has had already.
	shown func(kv.Item) bool
}

func (c *cursor) fill(page kv.History, err error) error {
	if err != nil {
		return err
	}
	c.pending, c.after = page.Writes, max(c.after, page.Through)
	if c.shown != nil {
		c.pending = slices.DeleteFunc(c.pending, c.shown)
	}
	return nil
}

// next takes the first revision's writes.
func (c *cursor) next() Commit {
	revision := c.pending[0].Revision
	n := slices.IndexFunc(c.pending, func(item kv.Item) bool { return item.Revision != revision })
	if n < 0 {
		n = len(c.pending)
	}
	commit := Commit{Revision: int64(revision), Changes: make([]Change, n)}
	for i, item := range c.pending[:n] {
		commit.Changes[i] = Change{Key: c.space.User(item.Key), Value: valueOf(item), Deleted: !item.Live()}
	}
	c.pending = c.pending[n:]
	return commit
}
