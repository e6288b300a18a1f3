// Package kv has the words that every layer shares: items, requests, snapshots, limits and errors.
// It also has the client's side of a transaction, which is the same over any Backend: the write buffer, the pager and the retries.
// It knows nothing of where keys are kept, so a client can import it without the engine.
package kv

import (
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
)

// An Item is a key as of some revision.
type Item struct {
	Key   []byte
	Value []byte
	Lease uint64
	Head
}

// A Head describes one version of a key. The zero Head is a key that has none.
type Head struct {
	Revision hlc.Timestamp
	// Created is the revision of the first put since the last delete, and Count
	// the puts since then. Both are zero for a delete.
	Created hlc.Timestamp
	Count   int64
	// Size is the length of the value.
	Size int64
	// Expires is the value's deadline, or 0 if it has none.
	Expires hlc.Timestamp
}

// ExpiredAt reports whether the value's deadline has come. Its delete may be yet to commit.
func (h Head) ExpiredAt(t hlc.Timestamp) bool { return h.Expires != 0 && h.Expires <= t }

// Live reports whether the key has a value.
func (h Head) Live() bool { return h.Count > 0 }

// A Write puts or deletes one key.
type Write struct {
	Key    []byte
	Value  []byte
	Delete bool
	// Lease is the etcd lease that the key is attached to, or 0.
	Lease uint64
	// Expect, if it is set, must be the revision of the key's value, or 0 if it has none. It is not stored.
	Expect *hlc.Timestamp
	// Expires is the value's deadline, or 0.
	Expires hlc.Timestamp
	// TTL, if it is set, has the cell set Expires as it sequences the write. A client knows the database's clock
	// only as of some reply, which may have come late: see TestTrapAKeyExpiresEarlyAfterALateSnapshot.
	TTL time.Duration
	// Add, if it is set, stands in for the value. The cell turns the write into a put of the sum: see AddedTo.
	Add *int64
}

// Size returns what w counts for in a transaction's size.
func (w Write) Size() int { return EntrySize(len(w.Key) + len(w.Value)) }

// HeadAfter describes the version that w makes at a revision, on top of the prior one.
func (w Write) HeadAfter(prior Head, revision hlc.Timestamp) Head {
	switch {
	case w.Delete:
		return Head{Revision: revision}
	case prior.Live():
		return Head{Revision: revision, Created: prior.Created, Count: prior.Count + 1, Size: int64(len(w.Value)), Expires: w.Expires}
	}
	return Head{Revision: revision, Created: revision, Count: 1, Size: int64(len(w.Value)), Expires: w.Expires}
}
