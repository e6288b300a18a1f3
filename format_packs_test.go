package picket_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
)

// packsFixture is a directory as it is while its writer runs, with the end of its log in a pack.
const packsFixture = "testdata/format1-packs"

func TestAPackInFormat1Opens(t *testing.T) {
	open := func(store string, options ...picket.Option) *picket.DB {
		db, err := picket.Open(t.Context(), store, append(options, picket.WithCacheDir(t.TempDir()), picket.WithName("writer"))...)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, db.Close()) })
		return db
	}
	want := rig.Data{}
	for i := range 40 {
		want[fmt.Sprint("k", i)] = fmt.Sprint(i)
	}
	if *remake {
		store := t.TempDir()
		db := open(store)
		for key, value := range want {
			put(t, db, rig.Data{key: value})
		}
		require.NoError(t, os.RemoveAll(packsFixture))
		require.NoError(t, os.CopyFS(packsFixture, os.DirFS(store)))
	}
	store := t.TempDir()
	require.NoError(t, os.CopyFS(store, os.DirFS(packsFixture)))
	require.FileExists(t, filepath.Join(store, "cell/1/log/0000000001/000000000.pack"))
	require.Equal(t, want, read(t, open(store, picket.ReadOnly())))
}
