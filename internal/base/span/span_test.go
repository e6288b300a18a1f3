package span

import (
	"bytes"
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSetsAgreeWithTheirKeys(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	letters := []byte{0, 1, 0xff}
	keys := [][]byte{nil}
	for i := 0; len(keys[i]) < 3; i++ {
		for _, letter := range letters {
			keys = append(keys, append(bytes.Clone(keys[i]), letter))
		}
	}
	key := rapid.SliceOfN(rapid.SampledFrom(letters), 0, 2)
	spans := rapid.Custom(func(t *rapid.T) Span { return Span{key.Draw(t, "start"), key.Draw(t, "end")} })
	holds := func(spans []Span, key []byte) bool {
		return slices.ContainsFunc(spans, func(s Span) bool { return s.Contains(key) })
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.SliceOf(spans).Draw(t, "a"), rapid.SliceOf(spans).Draw(t, "b")
		clip, prefix, shared := spans.Filter(func(s Span) bool { return !s.Empty() }).Draw(t, "clip"), key.Draw(t, "prefix"), false
		for _, key := range keys {
			require.Equal(t, holds(a, key), NewSet(a...).Touches(Point(key)))
			require.Equal(t, holds(a, key) && clip.Contains(key), holds(NewSet(a...).Clip(clip), key))
			require.Equal(t, bytes.HasPrefix(key, prefix), Prefix(prefix).Contains(key))
			shared = shared || holds(a, key) && holds(b, key)
		}
		require.Equal(t, shared, NewSet(a...).Overlaps(NewSet(b...)))
	})
}
