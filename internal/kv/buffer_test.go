package kv_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

func keys(start, end string) span.Span { return span.Span{Start: []byte(start), End: []byte(end)} }

func TestWhatATransactionsSizeCounts(t *testing.T) {
	type step func(*kv.Buffer) error
	long := bytes.Repeat([]byte("k"), 100)
	write := func(key []byte, size int) step {
		return func(b *kv.Buffer) error { return b.Write(kv.Write{Key: key, Value: make([]byte, size)}) }
	}
	read := func(key []byte) step { return func(b *kv.Buffer) error { return b.NoteKey(key) } }
	scan := func(s span.Span) step { return func(b *kv.Buffer) error { return b.NoteSpan(s) } }
	var twice []step
	for i := range 40 {
		twice = append(twice, read(fmt.Append(nil, i%20)))
	}
	for _, c := range []struct {
		name  string
		steps []step
		size  int
	}{
		{"a small write counts as the least", []step{write([]byte("a"), 1)}, 64},
		{"a write is its key and value", []step{write(long, 50)}, 150},
		{"only the last write of a key counts", []step{write(long, 500), write(long, 50)}, 150},
		{"a read is its key, once", []step{read(long), read(long)}, 100},
		{"also among many", twice, 20 * 64},
		{"a span of one key is a read of it", []step{scan(span.Point(long)), read(long), scan(span.Point(long))}, 100},
		{"a scan is its bounds, each time", []step{scan(span.Prefix(long)), scan(span.Prefix(long))}, 400},
		{"a read and a write of a key both count", []step{read(long), write(long, 0)}, 200},
	} {
		var b kv.Buffer
		for _, step := range c.steps {
			require.NoError(t, step(&b), c.name)
		}
		assert.Equal(t, c.size, b.Size(), c.name)
	}
}

func TestAFullBufferKeepsNothingThatItRefuses(t *testing.T) {
	var b kv.Buffer
	require.NoError(t, b.Write(kv.Write{Key: []byte("a"), Value: make([]byte, kv.MaxTxSize-1)}))
	require.ErrorIs(t, b.Write(kv.Write{Key: []byte("b")}), kv.ErrTooLarge)
	require.ErrorIs(t, b.NoteKey([]byte("b")), kv.ErrTooLarge)
	require.ErrorIs(t, b.NoteSpan(keys("b", "c")), kv.ErrTooLarge)
	require.Len(t, b.Writes(), 1)
	require.Empty(t, b.Reads())

	require.NoError(t, b.Write(kv.Write{Key: []byte("a"), Delete: true}))
	require.NoError(t, b.NoteKey([]byte("b")), "the smaller write has made room")
	require.Len(t, b.Reads(), 1)
}

func TestTheReadsAreTheKeysAndWhatTheScansHaveSeen(t *testing.T) {
	var b kv.Buffer
	key := []byte("x")
	require.NoError(t, b.NoteKey(key))
	key[0] = 'y'
	seen, err := b.NoteScan(keys("a", "w"))
	require.NoError(t, err)
	seen.End = []byte("d")
	require.NoError(t, b.NoteKey([]byte("b")))
	require.Equal(t, span.Set{keys("a", "d"), keys("x", "x\x00")}, b.Reads())
}
