package mvcc

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
)

func FuzzStoredKeys(f *testing.F) {
	f.Add([]byte("a"), []byte("a\x00"), uint32(1), uint32(2))
	f.Add([]byte("a\x00\x01"), []byte("a\x00\xff"), uint32(9), uint32(2))
	f.Add([]byte("a"), []byte("a"), uint32(1), uint32(256))
	f.Fuzz(func(t *testing.T, a, b []byte, x, y uint32) {
		want := bytes.Compare(a, b)
		if want == 0 && x != y {
			want = map[bool]int{true: -1, false: 1}[x > y]
		}
		require.Equal(t, want, bytes.Compare(versionKey(a, hlc.Timestamp(x)), versionKey(b, hlc.Timestamp(y))))

		prefix, revision, _, err := cut(versionKey(a, hlc.Timestamp(x)))
		require.NoError(t, err)
		require.Equal(t, string(a), string(userKey(prefix)))
		require.EqualValues(t, x, revision)

		if item, err := decodeVersion(revision, whole, b); err == nil {
			require.True(t, bytes.HasSuffix(b, item.Value))
		}
	})
}
