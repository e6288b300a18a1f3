package dir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket/disk"
)

const (
	// topFolder is the store's own directory. Its lock guards the replacement of
	// every object. The lock of any other folder guards the packs in that folder.
	topFolder = "."

	lockFile = ".lock"
	// A file lock is polled, since a wait in the kernel could not be cancelled.
	lockPoll    = time.Millisecond
	lockTimeout = 10 * time.Second
)

// locks gives out a lock for each folder, which holds among all the processes that share the directory.
type locks struct {
	files disk.FS
	path  string
	// The goroutines of this process queue at a stripe, so only one of them polls for a folder's file lock.
	stripes
}

func newLocks(files disk.FS, root disk.Root, directory string) *locks {
	return &locks{files: files, path: directory, stripes: newStripes(root)}
}

// with runs fn under a folder's lock. Others wait meanwhile, so fn leaves its syncs until afterwards where it can.
func (l *locks) with(ctx context.Context, folder string, fn func(folder disk.Root) error) error {
	deadline := time.Now().Add(lockTimeout)
	for time.Now().Before(deadline) {
		ran, err := l.try(ctx, folder, fn)
		if ran || err != nil {
			return err
		}
		if err := wait.Sleep(ctx, lockPoll); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s has been locked for %v: resume or end the suspended process that holds it", l.fileOf(folder), lockTimeout)
}

// try runs fn unless another process has the lock.
func (l *locks) try(ctx context.Context, name string, fn func(folder disk.Root) error) (ran bool, err error) {
	err = l.in(ctx, name, func(folder disk.Root) error {
		lock, ok, err := l.files.TryLock(l.fileOf(name), fileMode)
		if !ok {
			return err
		}
		ran = true
		return errors.Join(fn(folder), lock.Close())
	})
	return ran, err
}

func (l *locks) fileOf(folder string) string { return filepath.Join(l.path, folder, lockFile) }
