package kv

import (
	"context"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
)

// A Request is a transaction's work. A cell gets only its own part, and keeps the slices.
type Request struct {
	ID kernel.ID
	// Age is when the first attempt began. A transaction that holds locks waits only for a younger one, so waits
	// form no cycle. It keeps its age from one attempt to the next, so in the end it is the oldest, and cannot starve.
	Age hlc.Timestamp
	// Reads must not have changed since Snapshot.
	Snapshot hlc.Timestamp
	Reads    span.Set
	// Writes are sorted, with no key twice.
	Writes []Write
	// Internal is set if the transaction changes only Picket's own keys. Its commit does not raise the
	// latest revision that etcd's clients are told, since in etcd the grant of a lease makes no revision.
	Internal bool
	// Speculative is set if it read from a SpeculativeSnapshot. Its caller runs it again after a conflict and
	// shows the conflict to nobody, so a cell may report one before the write that caused it is durable.
	Speculative bool
	// After are the writes that it read before they were durable. It commits only if they do.
	After []Pending
}

// Within returns the part of r that is in a span.
func (r Request) Within(s span.Span) Request {
	r.Reads = r.Reads.Clip(s)
	r.Writes = span.Within(s, r.Writes, func(w Write) []byte { return w.Key })
	return r
}

// Extent returns the least span that holds all that r reads and writes.
func (r Request) Extent() span.Span {
	touched := slices.Clone(r.Reads)
	if n := len(r.Writes); n > 0 {
		touched = append(touched, span.Span{Start: r.Writes[0].Key, End: span.Next(r.Writes[n-1].Key)})
	}
	touched = span.NewSet(touched...)
	if len(touched) == 0 {
		return span.Span{}
	}
	return span.Span{Start: touched[0].Start, End: touched[len(touched)-1].End}
}

// A Pending is a write that was read before it was durable. It means nothing outside the process.
type Pending interface {
	// Await returns once the write is durable, or an ErrConflict if it may never be.
	Await(ctx context.Context) error
	// Lost is Await that does not wait. It is nil while the write is on its way.
	Lost() error
}
