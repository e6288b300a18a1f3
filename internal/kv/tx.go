package kv

import (
	"cmp"
	"context"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// A Tx is a serializable transaction on stored keys. It is for Picket's own code, which needs what the
// public API hides: Picket's own keys, the lease of a key, and the whole Head of a version.
type Tx struct {
	// NewRevision is set by the caller once it has made a change for which etcd's clients must see a new revision,
	// as they must for any change to a user's key. Without it the commit is Internal.
	NewRevision bool

	ctx      context.Context
	snapshot Snapshot
	readOnly bool
	buffer   Buffer
}

// ReadOnlyTx returns a transaction that is never committed, and so keeps no note of what it reads.
func ReadOnlyTx(ctx context.Context, snapshot Snapshot) Tx {
	return Tx{ctx: ctx, snapshot: snapshot, readOnly: true}
}

// Update runs fn and commits what it has written, and does both again after a conflict.
// It returns the commit's revision if fn has set NewRevision, and otherwise 0.
//
// The snapshot is taken with DeferReveal. So if there is no commit, what fn has read must not be shown as the latest.
func Update(ctx context.Context, db Transactor, fn func(*Tx) error) (hlc.Timestamp, error) {
	t := new(Tx)
	return t.Run(ctx, db, func() error { return fn(t) })
}

// Run is Update for a Tx that is part of something larger. Each attempt starts t afresh, and the last is left in it.
func (t *Tx) Run(ctx context.Context, db Transactor, fn func() error) (revision hlc.Timestamp, err error) {
	err = Rerun(ctx, db, func(age hlc.Timestamp) (*Request, error) {
		snapshot, err := db.Snapshot(ctx, Read{At: Now, DeferReveal: true})
		if err != nil {
			return nil, err
		}
		*t = Tx{ctx: ctx, snapshot: snapshot}
		if err := fn(); err != nil || !t.HasWrites() {
			return nil, err
		}
		request := Request{
			Age:      cmp.Or(age, snapshot.Revision()),
			Snapshot: snapshot.Revision(),
			Reads:    t.buffer.Reads(),
			Writes:   t.buffer.Writes(),
			Internal: !t.NewRevision,
		}
		committed, err := db.Commit(ctx, request)
		if err == nil && t.NewRevision {
			revision = committed
		}
		return &request, err
	})
	return revision, err
}

// Context bounds all that the transaction does.
func (t *Tx) Context() context.Context { return t.ctx }

// Snapshot is what the transaction reads. The commit does not depend on what is read from it directly.
func (t *Tx) Snapshot() Snapshot { return t.snapshot }

// Size returns how many bytes count toward MaxTxSize.
func (t *Tx) Size() int { return t.buffer.Size() }

// HasWrites reports whether there is anything to commit.
func (t *Tx) HasWrites() bool { return t.buffer.HasWrites() }

// Write keeps w's slices.
func (t *Tx) Write(w Write) error { return t.buffer.Write(w) }

// Delete keeps key.
func (t *Tx) Delete(key []byte) error { return t.Write(Write{Key: key, Delete: true}) }

// Get returns what the snapshot has, whatever the transaction has written.
func (t *Tx) Get(key []byte) (Item, error) {
	if !t.readOnly {
		if err := t.buffer.NoteKey(key); err != nil {
			return Item{}, err
		}
	}
	return t.snapshot.Get(t.ctx, key)
}

// Scan visits what the snapshot has, whatever the transaction has written, until visit fails or returns false.
// The commit depends on the whole span even then.
func (t *Tx) Scan(q Query, visit func(Item) (more bool, err error)) error {
	if err := t.dependOn(q.Span); err != nil {
		return err
	}
	return Scan(t.ctx, t.snapshot, q, visit)
}

// Each visits all of a query, with the transaction's own writes on top: see Overlay.
func (t *Tx) Each(q Query, visit func(Item) error) error {
	if err := t.dependOn(q.Span); err != nil {
		return err
	}
	overlay := t.buffer.Overlay(t.snapshot, q, BulkPaging())
	for {
		item, err := overlay.Next(t.ctx)
		if err != nil || !item.Live() {
			return err
		}
		if err := visit(item); err != nil {
			return err
		}
	}
}

func (t *Tx) dependOn(s span.Span) error {
	if t.readOnly || s.Empty() {
		return nil
	}
	return t.buffer.NoteSpan(s)
}
