package dir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/wait"
)

const (
	lockFile    = ".lock"
	lockPoll    = time.Millisecond
	lockTimeout = 10 * time.Second
)

// A turn spares this process's goroutines from polling for each other's file locks. It keeps its last folder open.
type turn struct {
	*semaphore.Weighted
	name   string
	folder *os.Root
}

func (t *turn) open(root *os.Root, name string) (err error) {
	if t.folder == nil || t.name != name {
		if err = t.close(); err == nil {
			t.name = name
			t.folder, err = root.OpenRoot(name)
		}
	}
	return err
}

func (t *turn) close() error {
	folder := t.folder
	if t.folder = nil; folder == nil {
		return nil
	}
	return folder.Close()
}

// locked runs fn while nobody else does so for that folder. It must not sync, since others wait.
func (d *Driver) locked(ctx context.Context, name string, fn func(folder *os.Root) error) error {
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); {
		if ran, err := d.ifUnlocked(ctx, name, fn); ran || err != nil {
			return err
		} else if err := wait.Sleep(ctx, lockPoll); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s has been locked for %v: resume or end the suspended process that holds it", filepath.Join(d.path, name, lockFile), lockTimeout)
}

func (d *Driver) ifUnlocked(ctx context.Context, name string, fn func(folder *os.Root) error) (ran bool, _ error) {
	t := &d.turns[xxhash.Sum64String(name)%uint64(len(d.turns))]
	if err := t.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer t.Release(1)
	if err := t.open(d.root, name); err != nil {
		return false, err
	}
	lock := flock.New(filepath.Join(d.path, name, lockFile), flock.SetPermissions(fileMode))
	if held, err := lock.TryLock(); !held {
		return false, err
	}
	return true, errors.Join(fn(t.folder), lock.Unlock())
}

// Close implements bucket.Driver.
func (d *Driver) Close() error {
	err := d.root.Close()
	for i := range d.turns {
		t := &d.turns[i]
		err = errors.Join(err, t.Acquire(context.Background(), 1), t.close())
		t.Release(1)
	}
	return err
}
