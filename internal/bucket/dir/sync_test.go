//go:build unix

package dir_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/dir"
	"github.com/picketdb/picket/internal/storage/wal"
)

func noSync(*os.File) error { return nil }

func openOn(t *testing.T, sync func(*os.File) error, path string) (bucket.Client, error) {
	d, err := dir.OpenOn(sync, path)
	if err == nil {
		t.Cleanup(func() { require.NoError(t, d.Close()) })
	}
	return bucket.NewClient(d), err
}

// logStart is two slots before the first that goes into a pack.
var logStart = wal.Position{Epoch: 1, Slot: 30}

// writeLog takes a cell over and fills slots, until anything fails. It returns the batches
// that a client could have been told of: those that it replayed, and those that it added.
func writeLog(ctx context.Context, c bucket.Client, holder string, slots uint64) (told []string, _ error) {
	log := wal.New(c, "cell/1/")
	if err := log.Create(ctx, "", 0); err != nil {
		return nil, err
	}
	term, err := log.Begin(ctx, holder, 1, nil)
	if err != nil {
		return nil, err
	}
	at := logStart
	if epoch := term.Manifest().Epoch; epoch > logStart.Epoch {
		at = wal.Position{Epoch: epoch}
		if err := term.Fence(ctx, logStart, collectInto(&told)); err != nil {
			return nil, err
		}
	}
	for range slots {
		batch := fmt.Sprint(holder, at)
		if err := log.Append(ctx, at, holder, at.Slot, []byte(batch)); err != nil {
			return told, err
		}
		told, at = append(told, batch), at.Next()
	}
	return told, nil
}

func collectInto(batches *[]string) wal.Visitor {
	return func(_ wal.Position, records []byte) error {
		*batches = append(*batches, string(records))
		return nil
	}
}

// Each sync fails in turn, of new folders, manifests, slots in files and in a pack, and a seal. The writer
// that meets it must fail. The next must succeed, and a power cut must then take nothing that either has told of.
func TestTrapNothingIsAcknowledgedOnTopOfASyncThatFailed(t *testing.T) {
	for name, restarts := range map[string]bool{"a new process": true, "the same process": false} {
		t.Run(name, func(t *testing.T) {
			failAt := 1
			for failSync(t, failAt, restarts) {
				failAt++
			}
			require.Greater(t, failAt, 30, "the writers have been through their syncs")
		})
	}
}

// failSync runs three writers and cuts the power. It returns false if the first two have fewer syncs than failAt.
func failSync(t *testing.T, failAt int, restarts bool) bool {
	const store = "new/store"
	failure, top := []error{syscall.EIO, syscall.EROFS, syscall.ENOSPC}[failAt%3], t.TempDir()
	disk := newPlatter(t, top, failAt, failure)
	var (
		c    bucket.Client
		open bool
		told []string
	)
	write := func(holder string, slots uint64) {
		var err error
		failedBefore := disk.failed()
		if restarts || !open {
			c, err = openOn(t, disk.sync, filepath.Join(top, store))
			open = err == nil
		}
		if open {
			var batches []string
			batches, err = writeLog(t.Context(), c, holder, slots)
			told = append(told, batches...)
		}
		if disk.failed() == failedBefore {
			require.NoError(t, err, "sync %d", failAt)
		} else {
			require.ErrorIs(t, err, failure, "sync %d", failAt)
		}
	}
	write("first", 5)
	write("second", 1)
	if !disk.failed() {
		return false
	}
	write("third", 1)

	c, err := openOn(t, noSync, filepath.Join(disk.cutPower(), store))
	require.NoError(t, err)
	kept, err := writeLog(t.Context(), c, "last", 0)
	require.NoError(t, err, "sync %d", failAt)
	require.Subset(t, kept, told, "sync %d", failAt)
	return true
}

func TestAFailedSyncIsNotReadBackIntoASuccess(t *testing.T) {
	for _, failure := range []error{syscall.EIO, syscall.EROFS} {
		for key, failing := range map[string]string{"log/000000000001": "log", "log/000000000100": "000000000.pack"} {
			broken := true
			c, err := openOn(t, func(file *os.File) error {
				if broken && filepath.Base(file.Name()) == failing {
					return failure
				}
				return nil
			}, t.TempDir())
			require.NoError(t, err)
			require.ErrorIs(t, c.Append(t.Context(), key, []byte("slot")), failure)
			require.ErrorIs(t, c.Append(t.Context(), key, []byte("slot")), failure, "it finds its own")
			_, err = c.Get(t.Context(), key)
			require.ErrorIs(t, err, failure)

			broken = false
			require.NoError(t, c.Append(t.Context(), key, []byte("slot")))
		}
	}
}

func TestAFailedSyncThatCannotBeNotedIsRemembered(t *testing.T) {
	dir, broken := t.TempDir(), true
	note := filepath.Join(dir, "log", ".unsynced")
	c, err := openOn(t, func(file *os.File) error {
		if broken && filepath.Base(file.Name()) == "log" {
			require.NoError(t, os.Mkdir(note, 0o700))
			return syscall.EIO
		}
		return nil
	}, dir)
	require.NoError(t, err)
	require.ErrorContains(t, c.Put(t.Context(), "log/k", nil), "mount the file system afresh")
	unstored, err := os.Open(filepath.Join(dir, "log", "k"))
	require.NoError(t, err)
	defer func() { require.NoError(t, unstored.Close()) }()

	broken = false
	require.NoError(t, os.Remove(note))
	_, err = c.Get(t.Context(), "log/k")
	require.NoError(t, err)
	before, err := unstored.Stat()
	require.NoError(t, err)
	after, err := os.Stat(unstored.Name())
	require.NoError(t, err)
	require.False(t, os.SameFile(before, after), "it has been written again")
	require.NoFileExists(t, note)
}

func TestAFileSystemThatCannotSyncFoldersServes(t *testing.T) {
	c, err := openOn(t, func(file *os.File) error {
		if strings.Contains(file.Name(), ".drafts/") {
			return nil
		}
		return syscall.EINVAL
	}, t.TempDir())
	require.NoError(t, err)
	_, err = writeLog(t.Context(), c, "writer", 2)
	require.NoError(t, err)
}

func TestAnEmptyFolderThatIsGivenIsMadeDurable(t *testing.T) {
	top := t.TempDir()
	disk := newPlatter(t, top, 0, nil)
	require.NoError(t, os.Mkdir(filepath.Join(top, "store"), 0o700))
	c, err := openOn(t, disk.sync, filepath.Join(top, "store"))
	require.NoError(t, err)
	require.NoError(t, c.Put(t.Context(), "k", nil))
	require.FileExists(t, filepath.Join(disk.cutPower(), "store", "k"))
}
