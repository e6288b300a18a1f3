// Package mvcc keeps every version of every key in Pebble.
//
//	v <escaped key> 00 01 <inverted revision>   a version; the newest sorts first
//	  ... h, and then ... v                     a version with a large value or a deadline: its head, and the value
//	r <revision> <key>                          the same versions by revision
//	x <deadline> <revision> <key>               the newest versions that expire, by their deadlines
//	w                                           about how many bytes were swept since the last compaction
//
// A user's key is always behind one of these letters, so the rest of Pebble's key
// space is free for the cell's own state.
package mvcc

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

const (
	versionSpace = 'v'
	indexSpace   = 'r'
	expirySpace  = 'x'
	wasteKey     = "w"

	revisionSize = 8

	// A value of more than maxInline bytes is stored apart from its head, under the next key. Pebble keeps the values of all
	// but the first of a prefix's keys in blocks of their own, so a count reads none of them: see TestACountReadsNoLargeValue.
	maxInline = 256
)

// A part is how much of a version one of Pebble's keys holds. The letters are stored, after the revision.
type part byte

const (
	whole     part = 0
	headPart  part = 'h'
	valuePart part = 'v'
)

// In a key, a zero byte is written as 00 ff. So 00 01 ends it, and order is kept.
var zero, escapedZero, terminator = []byte{0}, []byte{0, 0xff}, []byte{0, 1}

var errMalformedKey = errors.New("a table holds a malformed key")

// Comparer orders keys by their bytes, and lets a filter look a key up whatever its revision.
var Comparer = func() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "picket.mvcc.1"
	c.Split = split
	c.ImmediateSuccessor = func(dst, prefix []byte) []byte {
		if bytes.HasSuffix(prefix, terminator) && prefix[0] == versionSpace {
			return append(dst, pastVersions(prefix)...)
		}
		return append(append(dst, prefix...), 0)
	}
	return &c
}()

func split(key []byte) int {
	if len(key) > 0 && key[0] == versionSpace {
		if i := bytes.Index(key, terminator); i >= 0 {
			return i + len(terminator)
		}
	}
	return len(key)
}

// prefixOf returns what all versions of key start with, and has room for a revision and a part.
func prefixOf(key []byte) []byte {
	if bytes.Contains(key, zero) {
		key = bytes.ReplaceAll(key, zero, escapedZero)
	}
	prefix := make([]byte, 0, 1+len(key)+len(terminator)+revisionSize+1)
	return append(append(append(prefix, versionSpace), key...), terminator...)
}

// pastVersions returns a key above all versions of prefix, and below those of any later key.
func pastVersions(prefix []byte) []byte {
	past := bytes.Clone(prefix)
	past[len(past)-1]++
	return past
}

func withRevision(prefix []byte, revision hlc.Timestamp) []byte {
	return binary.BigEndian.AppendUint64(prefix, ^uint64(revision))
}

func versionKey(key []byte, revision hlc.Timestamp) []byte {
	return withRevision(prefixOf(key), revision)
}

// cut takes a version's key apart.
func cut(stored []byte) (prefix []byte, revision hlc.Timestamp, p part, err error) {
	n := split(stored)
	switch suffix := stored[n:]; {
	case len(suffix) == revisionSize:
	case len(suffix) == revisionSize+1 && (part(suffix[revisionSize]) == headPart || part(suffix[revisionSize]) == valuePart):
		p = part(suffix[revisionSize])
	default:
		return nil, 0, 0, errMalformedKey
	}
	return stored[:n:n], hlc.Timestamp(^binary.BigEndian.Uint64(stored[n:])), p, nil
}

// userKey returns a fresh copy of the key that prefix stands for.
func userKey(prefix []byte) []byte {
	return bytes.ReplaceAll(prefix[1:len(prefix)-len(terminator)], escapedZero, zero)
}

func indexKey(revision hlc.Timestamp, key []byte) []byte {
	stored := append(make([]byte, 0, 1+revisionSize+len(key)), indexSpace)
	return append(binary.BigEndian.AppendUint64(stored, uint64(revision)), key...)
}

func bounds(s span.Span) *pebble.IterOptions {
	o := &pebble.IterOptions{LowerBound: prefixOf(s.Start), UpperBound: []byte{versionSpace + 1}}
	if len(s.End) > 0 {
		o.UpperBound = prefixOf(s.End)
	}
	return o
}

// Iterate runs fn on an iterator, and returns the iterator's error with fn's.
func Iterate(r pebble.Reader, options *pebble.IterOptions, fn func(*pebble.Iterator) error) error {
	it, err := r.NewIter(options)
	if err != nil {
		return err
	}
	err = fn(it)
	return errors.Join(err, it.Close())
}
