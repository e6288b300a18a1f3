package dir_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/buckettest"
	"github.com/picketdb/picket/internal/bucket/dir"
	"github.com/picketdb/picket/internal/bucket/disk"
	"github.com/picketdb/picket/internal/testing/simdisk"
)

func openDirectory(t *testing.T, path string) *dir.Driver {
	d, err := dir.Open(disk.OS(), path, true)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func TestDirectory(t *testing.T) {
	buckettest.Run(t, func(t *testing.T) bucket.Bucket { return openDirectory(t, filepath.Join(t.TempDir(), "a", "b")) })
}

func TestDirectoryOnASimulatedDisk(t *testing.T) {
	buckettest.Run(t, func(t *testing.T) bucket.Bucket {
		d, err := dir.Open(simdisk.New().Start(nil), "/a/b", true)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, d.Close()) })
		return d
	})
}

func TestADirectoryThatGoesAwayIsNotStartedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store")
	c := bucket.NewClient(openDirectory(t, path))
	require.NoError(t, c.Put(t.Context(), "log/1", nil))
	require.NoError(t, os.RemoveAll(path))

	require.ErrorIs(t, c.Put(t.Context(), "log/2", nil), bucket.ErrNoBucket)
	_, err := c.Get(t.Context(), "log/1")
	require.ErrorIs(t, err, bucket.ErrNoBucket)
	require.NoDirExists(t, path)
}
