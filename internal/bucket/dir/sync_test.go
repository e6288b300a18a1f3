package dir_test

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/dir"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/testing/simdisk"
)

const store = "/new/store"

// start opens the store in a new process. That holds nothing real, so it needs no closing.
func start(t *testing.T, machine *simdisk.Disk, hook simdisk.Hook) bucket.Client {
	d, err := dir.Open(machine.Start(hook), store, true)
	require.NoError(t, err)
	return bucket.NewClient(d)
}

// onSync is a hook that leaves each sync to verdict, and lets all else pass.
func onSync(verdict func(name string) error) simdisk.Hook {
	return func(op simdisk.Op) error {
		if op.Kind != simdisk.Sync {
			return nil
		}
		return verdict(op.Path)
	}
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
	failure := []error{syscall.EIO, syscall.EROFS, syscall.ENOSPC}[failAt%3]
	machine := simdisk.New()
	var syncs atomic.Int64
	hook := onSync(func(string) error {
		n := syncs.Add(1)
		if n == int64(failAt) {
			return failure
		}
		return nil
	})
	failed := func() bool { return syncs.Load() >= int64(failAt) }
	var (
		c    bucket.Client
		open bool
		told []string
	)
	write := func(holder string, slots uint64) {
		var err error
		failedBefore := failed()
		if restarts || !open {
			var d *dir.Driver
			d, err = dir.Open(machine.Start(hook), store, true)
			c = bucket.NewClient(d)
			open = err == nil
		}
		if open {
			var batches []string
			batches, err = writeLog(t.Context(), c, holder, slots)
			told = append(told, batches...)
		}
		if failed() == failedBefore {
			require.NoError(t, err, "sync %d", failAt)
		} else {
			require.ErrorIs(t, err, failure, "sync %d", failAt)
		}
	}
	write("first", 5)
	write("second", 1)
	if !failed() {
		return false
	}
	write("third", 1)

	machine.PowerCut(nil)
	kept, err := writeLog(t.Context(), start(t, machine, nil), "last", 0)
	require.NoError(t, err, "sync %d", failAt)
	require.Subset(t, kept, told, "sync %d", failAt)
	return true
}

func TestAFailedSyncIsNotReadBackIntoASuccess(t *testing.T) {
	for _, failure := range []error{syscall.EIO, syscall.EROFS} {
		for key, failing := range map[string]string{"log/000000000001": "log", "log/000000000100": "000000000.pack"} {
			broken := true
			c := start(t, simdisk.New(), onSync(func(name string) error {
				if broken && path.Base(name) == failing {
					return failure
				}
				return nil
			}))
			require.ErrorIs(t, c.Append(t.Context(), key, []byte("slot")), failure)
			require.ErrorIs(t, c.Append(t.Context(), key, []byte("slot")), failure, "it finds its own")
			_, err := c.Get(t.Context(), key)
			require.ErrorIs(t, err, failure)

			broken = false
			require.NoError(t, c.Append(t.Context(), key, []byte("slot")))
		}
	}
}

func TestAFailedSyncThatCannotBeNotedIsRemembered(t *testing.T) {
	const note = store + "/log/.unsynced"
	machine := simdisk.New()
	operator := machine.Start(nil)
	broken := true
	c := start(t, machine, onSync(func(name string) error {
		if broken && path.Base(name) == "log" {
			require.NoError(t, operator.Mkdir(note, 0o700))
			return syscall.EIO
		}
		return nil
	}))
	require.ErrorContains(t, c.Put(t.Context(), "log/k", nil), "mount the file system afresh")
	before, err := operator.Stat(store + "/log/k")
	require.NoError(t, err)

	broken = false
	require.NoError(t, operator.Remove(note))
	_, err = c.Get(t.Context(), "log/k")
	require.NoError(t, err)
	after, err := operator.Stat(store + "/log/k")
	require.NoError(t, err)
	require.False(t, operator.SameFile(before, after), "it has been written again")
	_, err = operator.Stat(note)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAFileSystemThatCannotSyncFoldersServes(t *testing.T) {
	c := start(t, simdisk.New(), onSync(func(name string) error {
		if strings.Contains(name, ".drafts/") {
			return nil
		}
		return syscall.EINVAL
	}))
	_, err := writeLog(t.Context(), c, "writer", 2)
	require.NoError(t, err)
}

func TestAnEmptyFolderThatIsGivenIsMadeDurable(t *testing.T) {
	machine := simdisk.New()
	user := machine.Start(nil)
	require.NoError(t, user.Mkdir("/store", 0o700))
	d, err := dir.Open(machine.Start(nil), "/store", true)
	require.NoError(t, err)
	require.NoError(t, bucket.NewClient(d).Put(t.Context(), "k", nil))

	machine.PowerCut(nil)
	_, err = machine.Start(nil).Stat("/store/k")
	require.NoError(t, err)
}

// dropSlot appends a slot to a new pack, in a process whose sync of the named file or folder fails.
func dropSlot(t *testing.T, machine *simdisk.Disk, key, failing string) {
	c := start(t, machine, onSync(func(name string) error {
		if path.Base(name) == failing {
			return syscall.EIO
		}
		return nil
	}))
	require.ErrorIs(t, c.Append(t.Context(), key, []byte("slot")), syscall.EIO)
}

func TestASlotIsDurableInAPackWhoseNameWasDropped(t *testing.T) {
	const key = "log/000000000101"
	machine := simdisk.New()
	dropSlot(t, machine, "log/000000000100", "log")
	require.NoError(t, start(t, machine, nil).Append(t.Context(), key, []byte("next")))

	machine.PowerCut(nil)
	_, err := start(t, machine, nil).Get(t.Context(), key)
	require.NoError(t, err)
}

func TestASlotWhoseSyncFailedIsStoredBeforeItIsListed(t *testing.T) {
	const key = "log/000000000100"
	machine := simdisk.New()
	dropSlot(t, machine, key, "000000000.pack")
	listed, err := start(t, machine, nil).ListAll(t.Context(), "log/")
	require.NoError(t, err)
	require.Len(t, listed, 1)

	machine.PowerCut(nil)
	_, err = start(t, machine, nil).Get(t.Context(), key)
	require.NoError(t, err)
}
