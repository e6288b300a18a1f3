package kv

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

const (
	revisionDigits, tagDigits = 16, 12
	// SuffixSize is how much longer an appended key is than its prefix: the revision in decimal, a dash, and a tag in hexadecimal.
	SuffixSize = revisionDigits + 1 + tagDigits
	// MaxTag bounds a transaction's first tag, which leaves room for the rest.
	MaxTag = 1 << (4*tagDigits - 1)
)

// An Append puts values under new keys, which end in the revision of the commit. So a scan in
// the order of keys never finds a new one behind it.
type Append struct {
	Prefix []byte
	// Tag ends the first key, and counts up from there. It is random, so that no Put can have foreseen
	// a key. A cell therefore need not look for a version that the new one would replace.
	Tag    uint64
	Values [][]byte
	// Keys are those that the values could get. They stand in for the real keys, to route and to lock by, until
	// the revision is known. A cell has its own part of them, and writes just the keys that turn out to lie there.
	Keys span.Span
}

// AppendedAbove returns the keys that can be appended under a prefix at a revision above t.
func AppendedAbove(prefix []byte, t hlc.Timestamp) span.Span {
	prefix = slices.Clip(prefix)
	return span.Span{Start: fmt.Appendf(prefix, "%0*d", revisionDigits, t+1), End: append(prefix, '9'+1)}
}

// WritesAt returns the puts that a commit at a revision makes, in order.
func (a Append) WritesAt(revision hlc.Timestamp) (writes []Write) {
	for i, value := range a.Values {
		key := fmt.Appendf(slices.Clip(a.Prefix), "%0*d-%0*x", revisionDigits, revision, tagDigits, a.Tag+uint64(i))
		if a.Keys.Contains(key) {
			writes = append(writes, Write{Key: key, Value: value})
		}
	}
	return writes
}

// Makes reports whether a key is one of those that a makes, at some revision.
func (a Append) Makes(key []byte) bool {
	if len(key) != len(a.Prefix)+SuffixSize || !a.Keys.Contains(key) {
		return false
	}
	tag, err := strconv.ParseUint(string(key[len(key)-tagDigits:]), 16, 64)
	return err == nil && tag >= a.Tag && tag-a.Tag < uint64(len(a.Values))
}

// Size returns what a counts for in a transaction's size.
func (a Append) Size() (size int) {
	for _, value := range a.Values {
		size += appendedSize(a.Prefix, value)
	}
	return size
}

func appendedSize(prefix, value []byte) int { return EntrySize(len(prefix) + SuffixSize + len(value)) }

// Appends are those of one transaction, with no prefix twice.
type Appends []Append

// Keys returns all that they could get.
func (all Appends) Keys() span.Set {
	if len(all) == 0 {
		return nil
	}
	spans := make([]span.Span, len(all))
	for i, a := range all {
		spans[i] = a.Keys
	}
	return span.NewSet(spans...)
}

// Within returns those that could get a key in s, and confines each to it.
func (all Appends) Within(s span.Span) Appends {
	return all.narrowed(func(Append) span.Span { return s })
}

// Above is Within for the keys of the revisions above t.
func (all Appends) Above(t hlc.Timestamp) Appends {
	return all.narrowed(func(a Append) span.Span { return AppendedAbove(a.Prefix, t) })
}

func (all Appends) narrowed(to func(Append) span.Span) (narrowed Appends) {
	for _, a := range all {
		a.Keys = a.Keys.Intersect(to(a))
		if !a.Keys.Empty() {
			narrowed = append(narrowed, a)
		}
	}
	return narrowed
}

// Append adds a value under a prefix. The buffer keeps both slices.
func (b *Buffer) Append(prefix, value []byte) error {
	if err := b.grow(appendedSize(prefix, value)); err != nil {
		return err
	}
	a, known := b.appends.Get(string(prefix))
	if !known {
		a = Append{Prefix: prefix, Tag: rand.Uint64N(MaxTag)}
	}
	a.Values = append(a.Values, value)
	b.appends.Set(string(prefix), a)
	return nil
}

// Appends returns them for a commit above a snapshot.
func (b *Buffer) Appends(snapshot hlc.Timestamp) Appends {
	if b.appends.Len() == 0 {
		return nil
	}
	all := b.appends.Values()
	for i, a := range all {
		all[i].Keys = AppendedAbove(a.Prefix, snapshot)
	}
	return all
}
