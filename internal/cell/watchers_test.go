package cell

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/span"
)

func TestAWriteWakesTheWatchersOfItsKeyThatRemain(t *testing.T) {
	var all watchers
	watch := func(prefix string) *watcher { return all.add(span.Prefix([]byte(prefix))) }
	first, kept, elsewhere, last := watch("a"), watch("a"), watch("b"), watch("a")
	all.remove(first)
	all.remove(last) // it has moved to the first's place
	all.wake([]string{"a1", "c"})
	require.Len(t, kept.written, 1)
	for _, w := range []*watcher{first, elsewhere, last} {
		require.Empty(t, w.written)
	}
	require.ElementsMatch(t, watchers{kept, elsewhere}, all)
}
