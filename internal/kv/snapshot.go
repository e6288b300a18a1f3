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
	// Present is the reader's clock if this is the latest snapshot, whose revision is only that of the last commit.
	Present() hlc.Timestamp
}

// Present returns the time at which a snapshot's keys have expired or not.
func Present(s Snapshot) hlc.Timestamp {
	if lagging, ok := s.(Lagging); ok {
		return max(s.Revision(), lagging.Present())
	}
	return s.Revision()
}

// A Read asks for a snapshot.
type Read struct {
	// At is a revision, or Now.
	At hlc.Timestamp
	// DeferReveal skips the wait until every node's clock has passed the snapshot. The caller then shows nothing of it
	// until it has committed above it, or Backend.Reveal has returned. Otherwise a reader who starts later, on a node
	// with a slower clock, could miss a commit that this one has shown.
	DeferReveal bool
	// Speculative lets a writer answer with a SpeculativeSnapshot.
	Speculative bool
	// Causal asks only for what the caller has already seen, so no other node is asked.
	Causal bool
	// RevisionOnly is set if the caller wants the revision, chosen or checked, and reads no key.
	RevisionOnly bool
}

// Now asks for the latest snapshot, in place of a revision.
const Now hlc.Timestamp = -1
