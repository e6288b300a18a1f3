package wal

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
)

func FuzzSlot(f *testing.F) {
	f.Add([]byte{sealKind})
	f.Add([]byte{batchKind, 1, 'h', 3, 'r'})
	f.Fuzz(func(t *testing.T, payload []byte) {
		body := codec.Frame("key", payload)
		s, err := decodeSlot("key", body)
		if err != nil {
			require.ErrorIs(t, err, codec.ErrDamaged)
			return
		}
		require.Equal(t, s.seal, int64(len(body)) == sealSize, "collection tells a seal by its size")
	})
}
