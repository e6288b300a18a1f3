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

// A SpeculativeSnapshot shows writes that are still on their way to the log, so that commits to a hot key can share a PUT.
// Nothing that it shows may leave the process until those writes are durable, or a crash would take back what a user has seen.
type SpeculativeSnapshot interface {
	Snapshot
	// Pending returns the writes that it has shown before they were durable. No read may be running.
	Pending() []Pending
}

// Speculated returns the Pending of a snapshot, and whether it is speculative at all.
func Speculated(s Snapshot) (pending []Pending, speculative bool) {
	if s, ok := s.(SpeculativeSnapshot); ok {
		return s.Pending(), true
	}
	return nil, false
}

// A Read asks for a snapshot.
type Read struct {
	// At is a revision, or Now.
	At hlc.Timestamp
	// DeferReveal skips the wait until every node's clock has passed the snapshot. The caller then shows nothing of it
	// until it has committed above it, or Backend.Reveal has returned. Otherwise a reader who starts later, on a node
	// with a slower clock, could miss a commit that this one has shown.
	DeferReveal bool
	// Speculative lets a writer in this process answer with a SpeculativeSnapshot.
	Speculative bool
	// Causal asks only for what the caller has already seen, so no other node is asked.
	Causal bool
	// RevisionOnly is set if the caller wants the revision, chosen or checked, and reads no key.
	RevisionOnly bool
}

// Now asks for the latest snapshot, in place of a revision.
const Now hlc.Timestamp = -1
