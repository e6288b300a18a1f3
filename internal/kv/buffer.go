package kv

import (
	"bytes"
	"slices"

	"github.com/tidwall/btree"

	"github.com/picketdb/picket/internal/base/span"
)

// fewKeys is how many keys a Buffer searches one by one. Most transactions read no more, and so allocate no index.
const fewKeys = 8

// A Buffer holds what a transaction has written and read, until it commits. The zero Buffer is empty.
//
// It keeps the transaction within MaxTxSize. A key counts once for being read, however often, and once for its last
// write. Each scan counts for its two bounds. What the buffer refuses, it neither keeps nor counts.
type Buffer struct {
	writes  btree.Map[string, Write]
	appends btree.Map[string, Append] // by prefix
	hasAdds bool
	// keys are the single keys that were read, each once. index has them too, if there are more than fewKeys.
	keys  []span.Span
	index map[string]struct{}
	scans []*span.Span
	// size counts all of them, and readSize the reads alone.
	size, readSize int
}

// Savepoint returns a function that undoes all later writes. What is read meanwhile still counts.
func (b *Buffer) Savepoint() (undo func()) {
	writes, appends, written := b.writes.Copy(), b.appends.Copy(), b.size-b.readSize
	return func() { b.writes, b.appends, b.size = *writes, *appends, written+b.readSize }
}

// CopyOfWrites returns a buffer that has the writes so far, and no later ones. It takes no time to speak of.
func (b *Buffer) CopyOfWrites() *Buffer {
	return &Buffer{writes: *b.writes.Copy(), hasAdds: b.hasAdds, size: b.size - b.readSize}
}

func (b *Buffer) growByRead(n int) error {
	err := b.grow(n)
	if err == nil {
		b.readSize += n
	}
	return err
}

// Size returns how many bytes count toward MaxTxSize.
func (b *Buffer) Size() int { return b.size }

func (b *Buffer) grow(n int) error {
	if err := CheckTxSize(b.size + n); err != nil {
		return err
	}
	b.size += n
	return nil
}

// Write replaces any earlier write of the same key. The buffer keeps w's slices.
func (b *Buffer) Write(w Write) error {
	growth := w.Size()
	if old, ok := b.Written(w.Key); ok {
		growth -= old.Size()
	}
	if err := b.grow(growth); err != nil {
		return err
	}
	b.writes.Set(string(w.Key), w)
	return nil
}

// Written returns the last write of a key, if there is one.
func (b *Buffer) Written(key []byte) (Write, bool) { return b.writes.Get(string(key)) }

// HasWrites reports whether there is anything to commit.
func (b *Buffer) HasWrites() bool { return b.writes.Len() > 0 || b.appends.Len() > 0 }

// Writes returns the last write of each key, in order.
func (b *Buffer) Writes() []Write { return b.writes.Values() }

// writesIn returns a copy of the writes in a query's span and order.
func (b *Buffer) writesIn(q Query) []Write {
	var writes []Write
	b.writes.Ascend(string(q.Span.Start), func(_ string, w Write) bool {
		if !q.Span.EndsAfter(w.Key) {
			return false
		}
		writes = append(writes, w)
		return true
	})
	if q.Reverse {
		slices.Reverse(writes)
	}
	return writes
}

// NoteKey makes the commit depend on a key, whether or not it has a value. The buffer copies the key.
func (b *Buffer) NoteKey(key []byte) error {
	if b.hasRead(key) {
		return nil
	}
	return b.addKey(span.Point(key))
}

// NoteSpan makes the commit depend on every key in s, present or absent. The buffer keeps s's slices.
func (b *Buffer) NoteSpan(s span.Span) error {
	switch {
	case !s.IsPoint():
		_, err := b.addScan(s)
		return err
	case b.hasRead(s.Start):
		return nil
	}
	return b.addKey(s)
}

// NoteScan is NoteSpan for a scan that may stop early. Through the pointer, the caller narrows s to what it has seen.
func (b *Buffer) NoteScan(s span.Span) (*span.Span, error) {
	if s.IsPoint() {
		return new(s), b.NoteSpan(s) // one key cannot be narrowed
	}
	return b.addScan(s)
}

func (b *Buffer) addScan(s span.Span) (*span.Span, error) {
	if err := b.growByRead(EntrySize(len(s.Start) + len(s.End))); err != nil {
		return nil, err
	}
	b.scans = append(b.scans, &s)
	return &s, nil
}

func (b *Buffer) hasRead(key []byte) bool {
	if b.index != nil {
		_, found := b.index[string(key)]
		return found
	}
	return slices.ContainsFunc(b.keys, func(point span.Span) bool { return bytes.Equal(point.Start, key) })
}

func (b *Buffer) addKey(point span.Span) error {
	if err := b.growByRead(EntrySize(len(point.Start))); err != nil {
		return err
	}
	b.keys = append(b.keys, point)
	if len(b.keys) <= fewKeys {
		return nil
	}
	if b.index == nil {
		b.index = map[string]struct{}{}
	}
	for _, unindexed := range b.keys[len(b.index):] {
		b.index[string(unindexed.Start)] = struct{}{}
	}
	return nil
}

// Reads returns all that the commit depends on.
func (b *Buffer) Reads() span.Set {
	spans := slices.Clip(b.keys)
	for _, s := range b.scans {
		spans = append(spans, *s)
	}
	return span.NewSet(spans...)
}
