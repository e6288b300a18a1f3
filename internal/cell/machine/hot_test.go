package machine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

func TestHotKeysStayWithinALimitThatFalls(t *testing.T) {
	limit := int64(100_000)
	h := newHot(func() int64 { return limit })
	held := func() (bytes int64) {
		for _, item := range h.items.Values() {
			bytes += hotSize(item)
		}
		return bytes
	}
	for i := range 2000 {
		key := fmt.Sprint(i % 700)
		h.add(key, kv.Item{Key: []byte(key), Value: make([]byte, i), Head: mvcc.Change{}.Head(1)})
		require.LessOrEqual(t, held(), limit)
	}
	require.Greater(t, held(), limit*9/10)
	limit = 0
	h.shrink()
	require.Zero(t, h.items.Len())
}
