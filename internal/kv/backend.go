package kv

import (
	"context"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
)

// A Backend is a database that can be read and written, wherever its cells are: in this process, or behind the network.
type Backend interface {
	Reader
	Transactor
	// Reveal returns once a snapshot that was taken with DeferReveal may be shown.
	Reveal(ctx context.Context, at hlc.Timestamp) error
	// Split makes a cell start at a user's stored key, unless one does.
	Split(ctx context.Context, border []byte) error
}

// A Reader is the part of a Backend that a read-only process has too.
type Reader interface {
	// Snapshot returns the database at one revision. A read-only process keeps resources for it until it is closed.
	Snapshot(ctx context.Context, read Read) (Snapshot, error)
	// Watch waits a while for a write in keys above after, and returns the next page of history, which may be empty.
	Watch(ctx context.Context, keys span.Span, after hlc.Timestamp) (History, error)
	// Outcome returns a transaction's decision. Where there is none yet, a writer logs an abort.
	Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error)
	// Lineage tells the database from its copies.
	Lineage() Lineage
	Close() error
}

// A Transactor is the part of a Backend that it takes to run a transaction.
type Transactor interface {
	// Snapshot is Reader's.
	Snapshot(ctx context.Context, read Read) (Snapshot, error)
	// Commit commits r, which writes something. An error is either a kernel.ErrRolledBack or a kernel.ErrUnknown.
	Commit(ctx context.Context, r Request) (hlc.Timestamp, error)
	// Claim keeps younger transactions away from what r reads and writes, for limit at most. A limit of 0 withdraws the claim.
	Claim(ctx context.Context, r Request, limit time.Duration) error
}

// A LaggingReader follows the logs in the bucket. It cannot stop a writer from committing below a snapshot that
// it has given out, so it remembers what each one had. Its snapshots are Lagging.
type LaggingReader interface {
	// Chose reports whether it gave out a revision itself.
	Chose(revision hlc.Timestamp) bool
	// Resume returns where a watch must start in order to follow on from a snapshot, and picks out the writes from there on
	// that the snapshot has shown already. The function is nil if there are none.
	Resume(keys span.Span, snapshot hlc.Timestamp) (after hlc.Timestamp, shown func(Item) bool)
}
