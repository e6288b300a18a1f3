package kv

import (
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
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
	Writes  []Write
	Appends Appends
	// Deadline, unless it is 0, is when the first of the values that were read expires. It commits only below that.
	Deadline hlc.Timestamp
	// Reservation, if there is one, is placed or released by the commit.
	Reservation *Reservation
	// Internal is set if the transaction changes only Picket's own keys. Its commit does not raise the
	// latest revision that etcd's clients are told, since in etcd the grant of a lease makes no revision.
	Internal bool
	// Speculative is set if it read from a SpeculativeSnapshot. Its caller runs it again after a conflict, and shows the conflict to nobody.
	Speculative bool
	// Sources are the writers that answered those reads. No other writer of their cells lets it in.
	Sources []Source
}

// Within returns the part of r that is in a span.
func (r Request) Within(s span.Span) Request {
	r.Reads = r.Reads.Clip(s)
	r.Writes = span.Within(s, r.Writes, func(w Write) []byte { return w.Key })
	r.Appends = r.Appends.Within(s)
	r.Reservation = r.Reservation.Within(s)
	r.Sources = SourcesWithin(r.Sources, s)
	return r
}

// HasWrites reports whether there is anything to commit.
func (r Request) HasWrites() bool { return len(r.Writes) > 0 || len(r.Appends) > 0 }

// WrittenSize returns what the writes and appends count for in a transaction's size.
func (r Request) WrittenSize() (size int) {
	for _, w := range r.Writes {
		size += w.Size()
	}
	for _, a := range r.Appends {
		size += a.Size()
	}
	return size
}

// WrittenKeys returns those of Writes.
func (r Request) WrittenKeys() span.Set {
	keys := make(span.Set, len(r.Writes))
	for i, w := range r.Writes {
		keys[i] = span.Point(w.Key)
	}
	return keys
}

// NeedsFormat2 reports whether r does what the release of format 1 can neither carry out nor read.
func (r Request) NeedsFormat2() bool {
	isNew := func(w Write) bool { return w.Add != nil || w.Expires != 0 || w.TTL != 0 }
	// That release would store users and roles, and let everyone in all the same.
	return len(r.Appends) > 0 || r.Reservation != nil || slices.ContainsFunc(r.Writes, isNew) || r.ChangesAccounts()
}

// ChangesAccounts reports whether r writes users or roles.
func (r Request) ChangesAccounts() bool {
	return slices.ContainsFunc(r.Writes, func(w Write) bool { return keyspace.IsAccount(w.Key) })
}

// Extent returns the least span that holds all that r reads and writes.
func (r Request) Extent() span.Span {
	touched := slices.Concat(r.Reads, r.Appends.Keys())
	if n := len(r.Writes); n > 0 {
		touched = append(touched, span.Span{Start: r.Writes[0].Key, End: span.Next(r.Writes[n-1].Key)})
	}
	touched = span.NewSet(touched...)
	if len(touched) == 0 {
		return span.Span{}
	}
	return span.Span{Start: touched[0].Start, End: touched[len(touched)-1].End}
}
