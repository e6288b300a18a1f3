package picket

import (
	"iter"
	"slices"

	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/keyspace"
	"github.com/picketdb/picket/internal/mvcc"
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
func (tx *Tx) History(r Range, after int64) iter.Seq2[Commit, error] {
	keys := tx.span(r)
	return func(yield func(Commit, error) bool) {
		c := cursor{space: tx.space, after: hlc.Timestamp(max(after, 0))}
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

// A cursor turns pages of history into commits.
type cursor struct {
	space   keyspace.Space
	after   hlc.Timestamp // where the next page starts
	pending []mvcc.Item
}

func (c *cursor) fill(page mvcc.History, err error) error {
	if err == nil {
		c.pending, c.after = page.Writes, max(c.after, page.Through)
	}
	return err
}

// next takes the first revision's writes.
func (c *cursor) next() Commit {
	revision := c.pending[0].Revision
	n := slices.IndexFunc(c.pending, func(item mvcc.Item) bool { return item.Revision != revision })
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
