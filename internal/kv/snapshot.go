package kv

import (
	"context"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// A Snapshot is the database at one revision.
type Snapshot interface {
	Revision() hlc.Timestamp
	// Get returns an item that is not Live if the key has no value.
	Get(ctx context.Context, key []byte) (Item, error)
	// Scan returns the next page of a span that is not empty.
	Scan(ctx context.Context, q Query) (Page, error)
	// History returns a page of the writes in a span that is not empty, above after and up to the snapshot.
	History(ctx context.Context, keys span.Span, after hlc.Timestamp) (History, error)
	Close() error
}

// A Lagging snapshot is a reader's. The logs that it comes from may yet get commits below its revision.
type Lagging interface {
	// Missed returns the writes in keys that this snapshot has, and that an earlier one lacked though they are at or below its revision.
	Missed(ctx context.Context, keys span.Span, earlier hlc.Timestamp) ([]Item, error)
}

// A Read asks for a snapshot.
type Read struct {
	// At is a revision, or Now.
	At hlc.Timestamp
	// Private is set if the caller shows nothing of the snapshot until it has committed above it, or has had it revealed.
	Private bool
	// Peek lets a writer in this process show writes before they are durable: see Peeked.
	Peek bool
	// Causal asks only for what the caller has already seen, and so for no word with other nodes.
	Causal bool
	// Unread is set if the caller wants only the revision, chosen or checked, and reads nothing.
	Unread bool
}

// Now asks for the latest snapshot, in place of a revision.
const Now hlc.Timestamp = -1
