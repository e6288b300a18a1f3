package dir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/semaphore"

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
	root  disk.Root
	path  string
	// The goroutines of this process queue at a stripe, so only one of them polls for a folder's file lock.
	stripes [64]stripe
}

// A stripe serves the folders whose names hash to it. It keeps the last of
// them open, which spares each commit the walk down to its log's folder.
type stripe struct {
	held   *semaphore.Weighted
	name   string
	folder disk.Root // nil if none is open
}

func newLocks(files disk.FS, root disk.Root, directory string) *locks {
	l := &locks{files: files, root: root, path: directory}
	for i := range l.stripes {
		l.stripes[i].held = semaphore.NewWeighted(1)
	}
	return l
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
func (l *locks) try(ctx context.Context, folder string, fn func(folder disk.Root) error) (ran bool, _ error) {
	s := &l.stripes[xxhash.Sum64String(folder)%uint64(len(l.stripes))]
	if err := s.held.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer s.held.Release(1)
	if err := s.open(l.root, folder); err != nil {
		return false, err
	}
	lock, ok, err := l.files.TryLock(l.fileOf(folder), fileMode)
	if !ok {
		return false, err
	}
	err = fn(s.folder)
	return true, errors.Join(err, lock.Close())
}

func (l *locks) fileOf(folder string) string { return filepath.Join(l.path, folder, lockFile) }

// close waits for those who hold a lock, and closes the folders that were kept open.
func (l *locks) close() (err error) {
	for i := range l.stripes {
		s := &l.stripes[i]
		err = errors.Join(err, s.held.Acquire(context.Background(), 1), s.close())
		s.held.Release(1)
	}
	return err
}

func (s *stripe) open(root disk.Root, name string) error {
	if s.folder != nil && s.name == name {
		return nil
	}
	if err := s.close(); err != nil {
		return err
	}
	folder, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	s.name = name
	s.folder = folder
	return nil
}

func (s *stripe) close() error {
	if s.folder == nil {
		return nil
	}
	err := s.folder.Close()
	s.folder = nil
	return err
}
