// Package dir is the bucket driver for a local file system. Several processes may share
// a directory, and any of them may be paused or killed, or the power cut, at any step.
//
// A bucket promises that a write is whole, that its condition is judged in the same step, and
// that whatever a request reports is durable. A file system promises none of that, so:
//
//   - A body is written and synced as a draft, under a hidden name, and gets its key in one step (put.go).
//   - That step is a link if the key must be absent, since a link fails where the name is taken. To
//     replace a version it is a comparison and a rename, under a file lock (lock.go).
//   - A name is visible before it is durable, so a reader syncs the folder too (get.go).
//   - Small log slots share a file, which saves a commit one of its two syncs (packs.go). A slot in a pack
//     may then race with a file for the same key (claim.go).
//   - A sync that has failed cannot be repeated. It leaves a note (sync.go), and whoever finds that
//     writes the folder afresh (mend.go).
//
// No sync.Mutex is held across a call to the file system, so a simulated one may sleep in any call on virtual time.
package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/disk"
	"github.com/picketdb/picket/internal/bucket/pack"
)

const (
	folderMode = 0o750
	fileMode   = 0o640
)

// A Driver is a bucket in a directory.
type Driver struct {
	files disk.FS
	path  string // absolute
	// Requests go through one handle on the directory. A writer whose directory is deleted then fails, where
	// one that worked by path would start a new store (TestADirectoryThatGoesAwayIsNotStartedAgain).
	root disk.Root

	locks   *locks
	notes   *notes
	mending *semaphore.Weighted // held while a folder is written afresh
	bulk    *semaphore.Weighted // held while an object is written in pieces
	// deleting keeps a collector, which has many requests in flight, from taking every core.
	deleting stripes

	made   sync.Map    // the folders that makeFolder and makeDraftFolder have finished with
	tidied atomic.Bool // whether a Put has set out to remove old drafts
}

// Open opens a directory of a file system, which is disk.OS except in tests. With create set, it makes one that is missing.
func Open(files disk.FS, directory string, create bool) (*Driver, error) {
	directory, err := filepath.Abs(directory)
	if err != nil {
		return nil, err
	}
	if create {
		if err := makeRoot(files, directory); err != nil {
			return nil, err
		}
	}
	root, err := files.OpenRoot(directory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the directory %w", bucket.ErrNoBucket)
	} else if err != nil {
		return nil, err
	}
	return &Driver{
		files:    files,
		path:     directory,
		root:     root,
		locks:    newLocks(files, root, directory),
		notes:    &notes{root: root},
		mending:  semaphore.NewWeighted(1),
		bulk:     semaphore.NewWeighted(1),
		deleting: newStripes(root),
	}, nil
}

// Place implements bucket.Driver.
func (d *Driver) Place() (string, error) { return d.root.Identity() }

// Close implements bucket.Driver.
func (d *Driver) Close() error {
	return errors.Join(d.root.Close(), d.locks.close(), d.deleting.close())
}

// Delete implements bucket.Bucket. It does not sync: an object that a power cut brings back is collected again.
func (d *Driver) Delete(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, _, packable := pack.Of(key); !packable {
		return d.explain(d.root.Remove(key), nil)
	}
	return d.explain(d.deleting.in(ctx, path.Dir(key), func(folder disk.Root) error {
		// The packed body goes first. A file hides it, and if the file went first, a reader could see a body that had lost.
		if err := unlessMissing(d.deletePacked(ctx, folder, key)); err != nil {
			return err
		}
		return folder.Remove(path.Base(key))
	}), nil)
}

// explain turns a file system's error into the interface's. A missing file becomes ifMissing, unless the
// whole store has gone. Any other failure is final, since a full or broken disk does not mend within a retry.
func (d *Driver) explain(err, ifMissing error) error {
	switch {
	case errors.Is(err, bucket.ErrUnsynced): // first, since it may be joined with one of the milder errors below
		return bucket.Final(err)
	case err == nil, errors.Is(err, bucket.ErrCondition):
		return err
	case !errors.Is(err, fs.ErrNotExist):
		return bucket.Final(err)
	}
	if _, err := d.files.Stat(d.path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the directory %s %w", d.path, bucket.ErrNoBucket)
	}
	return ifMissing
}

func openToRead(tree disk.Tree, name string) (disk.File, error) {
	return tree.OpenFile(name, os.O_RDONLY, 0)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
