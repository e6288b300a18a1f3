package mvcc

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
)

// A Write puts or deletes one key.
type Write struct {
	Key    []byte
	Value  []byte
	Delete bool
	// Lease is the etcd lease that the key is attached to, or 0.
	Lease uint64
	// Expect, if it is set, must be the revision of the key's value, or 0 if it has none. It is not stored.
	Expect *hlc.Timestamp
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
}

// Live reports whether the key has a value.
func (h Head) Live() bool { return h.Count > 0 }

// A Change is a Write with the version that it replaces, so that applying it reads nothing.
type Change struct {
	Write
	Prior Head
}

// Effective is false for the delete of a key that has no value, which makes no version.
func (c Change) Effective() bool { return !c.Delete || c.Prior.Live() }

// Expected reports whether the prior version is the one that the write is for.
func (c Change) Expected() bool {
	return c.Expect == nil || c.Prior.Live() && *c.Expect == c.Prior.Revision || !c.Prior.Live() && *c.Expect == 0
}

// Head describes the version that c makes at revision.
func (c Change) Head(revision hlc.Timestamp) Head {
	switch {
	case c.Delete:
		return Head{Revision: revision}
	case c.Prior.Live():
		return Head{revision, c.Prior.Created, c.Prior.Count + 1, int64(len(c.Value))}
	}
	return Head{revision, revision, 1, int64(len(c.Value))}
}

// Apply adds the version, and its entry in the index, to a batch.
func (c Change) Apply(batch *pebble.Batch, revision hlc.Timestamp) error {
	head := c.Head(revision)
	header := make(codec.Encoder, 0, 32)
	header.Int(head.Count)
	header.Int(int64(head.Created))
	header.Uint(c.Lease)
	key := versionKey(c.Key, revision)
	set := batch.SetDeferred(len(key), len(header)+len(c.Value))
	copy(set.Key, key)
	copy(set.Value[copy(set.Value, header):], c.Value)
	err := set.Finish()

	entry := header[:0]
	entry.Int(head.Count)
	entry.Int(int64(c.Prior.Revision))
	entry.Int(c.Prior.Size)
	return errors.Join(err, batch.Set(indexKey(revision, c.Key), entry, nil))
}
