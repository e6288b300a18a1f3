package mvcc

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

// A Change is a Write with the version that it replaces, so that applying it reads nothing.
type Change struct {
	kv.Write
	Prior kv.Head
}

// Effective is false for the delete of a key that has no value, which makes no version.
func (c Change) Effective() bool { return !c.Delete || c.Prior.Live() }

// Expected reports whether the prior version is the one that the write is for.
func (c Change) Expected() bool {
	return c.Expect == nil || c.Prior.Live() && *c.Expect == c.Prior.Revision || !c.Prior.Live() && *c.Expect == 0
}

// Head describes the version that c makes at revision.
func (c Change) Head(revision hlc.Timestamp) kv.Head { return c.HeadAfter(c.Prior, revision) }

// Apply adds the version, and its entry in the index, to a batch. With format1 set, that format's release can read them.
func (c Change) Apply(batch *pebble.Batch, revision hlc.Timestamp, format1 bool) (err error) {
	head := c.Head(revision)
	header := make(codec.Encoder, 0, 48)
	header.Int(head.Count)
	header.Int(int64(head.Created))
	header.Uint(c.Lease)
	key := versionKey(c.Key, revision)
	if c.Expires == 0 && (format1 || len(c.Value) <= maxInline) {
		set := batch.SetDeferred(len(key), len(header)+len(c.Value))
		copy(set.Key, key)
		copy(set.Value, header)
		copy(set.Value[len(header):], c.Value)
		err = set.Finish()
	} else {
		header.Int(head.Size)
		if c.Expires != 0 {
			header.Int(int64(c.Expires))
		}
		err = batch.Set(append(key, byte(headPart)), header, nil)
		err = errors.Join(err, batch.Set(append(key, byte(valuePart)), c.Value, nil))
	}

	entry := header[:0]
	entry.Int(head.Count)
	entry.Int(int64(c.Prior.Revision))
	entry.Int(sweptSize(c.Prior))
	err = errors.Join(err, batch.Set(indexKey(revision, c.Key), entry, nil))
	if c.Prior.Expires != 0 {
		err = errors.Join(err, batch.Delete(expiryKey(c.Key, c.Prior), nil))
	}
	if head.Expires != 0 {
		err = errors.Join(err, batch.Set(expiryKey(c.Key, head), nil, nil))
	}
	return err
}

// sweptSize is the size to give deleteVersion. A version with a deadline is stored as a large one is.
func sweptSize(head kv.Head) int64 {
	if head.Expires != 0 {
		return max(head.Size, maxInline+1)
	}
	return head.Size
}

// deleteVersion removes a version whose value has at most size bytes. A large one may be stored in either form.
func deleteVersion(batch *pebble.Batch, key []byte, revision hlc.Timestamp, size int64) error {
	stored := versionKey(key, revision)
	err := batch.Delete(stored, nil)
	if size > maxInline {
		err = errors.Join(err, batch.Delete(append(stored, byte(headPart)), nil))
		err = errors.Join(err, batch.Delete(append(stored, byte(valuePart)), nil))
	}
	return err
}
