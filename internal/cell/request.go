package cell

import (
	"context"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
)

func changesOf(r kv.Request) []mvcc.Change {
	changes := make([]mvcc.Change, len(r.Writes))
	for i, write := range r.Writes {
		changes[i].Write = write
	}
	return changes
}

// loaded is what Pebble knows that bears on a request.
type loaded struct {
	decision kernel.Decision
	changes  []mvcc.Change
	conflict []byte // a key that was read and has changed
}

// recallKeys is the most that a request looks up under the lock.
const recallKeys = 16

// recall is load for a request that needs nothing but memory. The caller holds mu.
func (c *Cell) recall(r kv.Request, l *loaded) bool {
	if len(r.Reads)+len(r.Writes) > recallKeys {
		return false
	}
	for i, change := range l.changes {
		item, ok := c.recent.newest(change.Key)
		if !ok {
			return false
		}
		l.changes[i].Prior = item.Head
	}
	for _, s := range r.Reads {
		if item, ok := c.recent.newest(s.Start); !ok || !s.IsPoint() {
			return false
		} else if item.Revision > r.Snapshot {
			l.conflict = s.Start
		}
	}
	return true
}

// load may go to the bucket, so it runs outside the lock, under a pin.
func (c *Cell) load(ctx context.Context, r kv.Request, deciding bool) (loaded, error) {
	l, inherited := loaded{changes: changesOf(r)}, c.inherited.Load()
	c.mu.Lock()
	// Pebble has no decision on a transaction that is later than all that it has one on.
	deciding = deciding && (inherited == nil || r.ID.Minted <= max(*inherited, c.recent.lastDecided))
	recalled := c.recall(r, &l)
	c.mu.Unlock()
	if recalled && !deciding {
		return l, nil
	}
	return c.loadStored(ctx, r, l, deciding, recalled)
}

func (c *Cell) loadStored(ctx context.Context, r kv.Request, l loaded, deciding, recalled bool) (loaded, error) {
	complete, err := tables.Read(ctx, c.store, func(db *pebble.DB) (_ loaded, err error) {
		if deciding && c.inherited.Load() == nil {
			last, err := lastDecided(db)
			if err != nil {
				return l, err
			}
			c.inherited.Store(&last)
		}
		if deciding {
			l.decision, err = loadDecision(db, r.ID)
		}
		if err != nil || recalled {
			return l, err
		}
		err = mvcc.Iterate(db, mvcc.PointReads(), func(it *pebble.Iterator) (err error) {
			for i := 0; i < len(l.changes) && err == nil; i++ {
				l.changes[i].Prior, err = mvcc.Latest(it, l.changes[i].Key)
			}
			for i := 0; i < len(r.Reads) && err == nil && l.conflict == nil; i++ {
				l.conflict, err = changedSince(db, it, r.Reads[i], r.Snapshot)
			}
			return err
		})
		return l, err
	})
	return complete, c.readError(err)
}

func changedSince(db *pebble.DB, points *pebble.Iterator, s span.Span, snapshot hlc.Timestamp) ([]byte, error) {
	if !s.IsPoint() {
		return mvcc.ChangedSince(db, s, snapshot)
	}
	head, err := mvcc.Latest(points, s.Start)
	if head.Revision > snapshot {
		return s.Start, err
	}
	return nil, err
}

// validate finishes what load began, with all that was sequenced since. Any error
// is a refusal that holds for good: a copy of the request would meet it too.
func (c *Cell) validate(r kv.Request, l loaded) error {
	if c.state.guarded(r.ID) {
		return c.guardError(r.ID)
	}
	if len(r.Reads) > 0 {
		if err := c.state.horizon.admit(r.Snapshot); err != nil {
			return err
		}
	}
	for i := 0; i < len(r.Reads) && l.conflict == nil; i++ {
		c.recent.each(r.Reads[i], func(write *recentWrite) bool {
			if write.Revision > r.Snapshot {
				l.conflict = write.Key
			}
			return l.conflict == nil
		})
	}
	if l.conflict != nil {
		return conflictOn(l.conflict)
	}
	for i := range l.changes {
		if write, ok := c.recent.writes.Get(string(l.changes[i].Key)); ok {
			l.changes[i].Prior = write.Head
		}
	}
	return nil
}
