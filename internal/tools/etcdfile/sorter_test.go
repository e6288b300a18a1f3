package etcdfile

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/picketdb/picket/internal/storage/local"
)

func TestMain(m *testing.M) {
	// Every run draws the same cases, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func scratchIn(dir string) Scratch { return func() (*os.File, error) { return local.ScratchFile(dir) } }

func TestTheSorterIsStableWhereverItsRunsEnd(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		s := newSorter(scratchIn(dir))
		s.limit = rapid.IntRange(1, 50*recordOverhead).Draw(t, "limit")
		var want [][2][]byte
		for i, key := range rapid.SliceOf(rapid.SliceOfN(rapid.ByteRange(0, 2), 1, 3)).Draw(t, "keys") {
			value := bytes.Repeat([]byte{'v'}, i)
			want = append(want, [2][]byte{key, value})
			require.NoError(t, s.add(key, value))
		}
		slices.SortStableFunc(want, func(a, b [2][]byte) int { return bytes.Compare(a[0], b[0]) })
		for range 2 {
			var got [][2][]byte
			require.NoError(t, s.each(t.Context(), func(key, value []byte) error {
				got = append(got, [2][]byte{key, value})
				return nil
			}))
			require.Equal(t, want, got)
		}
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Empty(t, entries, "a crash would leave these behind")
		require.NoError(t, s.close())
	})
}
