package keyspace

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/span"
)

func FuzzOrderIsKeptAndOwnKeysAreOutOfReach(f *testing.F) {
	f.Add([]byte{0}, []byte{0, 0, 'l'})
	f.Add([]byte{0, 1}, []byte{1})
	f.Add([]byte{}, []byte{})
	f.Fuzz(func(t *testing.T, a, b []byte) {
		require.Equal(t, bytes.Compare(a, b), bytes.Compare(Stored(a), Stored(b)))
		require.Equal(t, string(a), string(User(Stored(a))))
		require.False(t, Span(span.Span{Start: a, End: b}).Contains(Own('l', b)))
	})
}
