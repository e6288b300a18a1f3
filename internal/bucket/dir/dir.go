// Package dir is the bucket driver for a local file system.
package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/pack"
)

// Driver is a bucket on a local file system, safe between processes and after a crash.
//
// It works through one handle on the root, so a writer whose directory is
// deleted fails, where working by path would quietly start a new one.
type Driver struct {
	root    *os.Root
	path    string
	folders sync.Map // the folders known to be durable
	tidied  sync.Once
	turns   [64]turn

	disk    disk
	mending *semaphore.Weighted // held while a folder is written afresh
	unnoted sync.Map            // the folders whose failed sync has no note yet, each with its error
}

// Open opens dir, and makes it first if create is set.
func Open(dir string, create bool) (*Driver, error) {
	return open(dir, create, realDisk)
}

func open(dir string, create bool, disk disk) (*Driver, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if create {
		if err := makeRoot(dir, disk); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the directory %w", bucket.ErrNoBucket)
	} else if err != nil {
		return nil, err
	}
	d := &Driver{root: root, path: dir, disk: disk, mending: semaphore.NewWeighted(1)}
	for i := range d.turns {
		d.turns[i].Weighted = semaphore.NewWeighted(1)
	}
	return d, nil
}

// makeRoot syncs each folder that it adds to, or a crash could take the whole store. If that fails it takes
// the new folder away again, since the next process would find it and take it for durable.
func makeRoot(dir string, disk disk) (err error) {
	if _, err := os.Stat(dir); err == nil {
		return adoptRoot(dir, disk)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if filepath.Dir(dir) != dir {
		if err := makeRoot(filepath.Dir(dir), disk); err != nil {
			return err
		}
	}
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, parent.Close()) }()
	if err := os.Mkdir(dir, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := disk.syncIfAble(parent); err != nil {
		return errors.Join(err, os.Remove(dir))
	}
	return nil
}

// adoptRoot syncs the name of a folder that is empty, which mkdir may have made a moment ago.
// Where this process may not look, the folder is taken to be an old one.
func adoptRoot(dir string, disk disk) error {
	files, err := os.ReadDir(dir)
	var parent *os.File
	if err == nil && len(files) == 0 {
		parent, err = os.Open(filepath.Dir(dir))
	}
	if parent != nil {
		return errors.Join(disk.syncIfAble(parent), parent.Close())
	} else if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// explain tells a missing object from a missing store. No other local error passes by itself.
func (d *Driver) explain(err, ifMissing error) error {
	if errors.Is(err, bucket.ErrUnsynced) {
		return bucket.Final(err)
	}
	if err == nil || errors.Is(err, bucket.ErrCondition) {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) {
		if _, statErr := os.Stat(d.path); errors.Is(statErr, fs.ErrNotExist) {
			return fmt.Errorf("the directory %s %w", d.path, bucket.ErrNoBucket)
		}
		return ifMissing
	}
	return bucket.Final(err)
}

// Get implements bucket.Bucket.
func (d *Driver) Get(ctx context.Context, key string) (bucket.Object, error) {
	if err := ctx.Err(); err != nil {
		return bucket.Object{}, err
	}
	object, err := d.read(key)
	if err == nil {
		// A name is visible before its writer has synced it, and that writer may have died.
		err = d.syncFolder(path.Dir(key))
	}
	if err != nil {
		return bucket.Object{}, d.explain(err, bucket.ErrNotFound)
	}
	mended, err := d.mend(ctx, path.Dir(key))
	if err != nil {
		return bucket.Object{}, d.explain(err, bucket.ErrNotFound)
	} else if mended {
		// The kernel may have dropped the object before it was written afresh.
		return d.Get(ctx, key)
	}
	return object, nil
}

func (d *Driver) read(key string) (bucket.Object, error) {
	object, err := d.readFile(key)
	if errors.Is(err, fs.ErrNotExist) {
		return d.readPacked(key)
	}
	return object, err
}

func (d *Driver) readFile(key string) (bucket.Object, error) {
	file, err := d.root.Open(key)
	if err != nil {
		return bucket.Object{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return bucket.Object{}, errors.Join(err, file.Close())
	}
	body := make([]byte, info.Size())
	_, err = io.ReadFull(file, body)
	return bucket.Object{Body: body, Version: bucket.VersionOf(body), Modified: info.ModTime()}, errors.Join(err, file.Close())
}

// GetRange implements bucket.Bucket.
func (d *Driver) GetRange(ctx context.Context, key string, offset, n int64) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := d.root.Open(key)
	if errors.Is(err, fs.ErrNotExist) {
		object, err := d.Get(ctx, key)
		size := int64(len(object.Body))
		return object.Body[min(offset, size):min(offset+n, size)], err
	} else if err != nil {
		return nil, d.explain(err, bucket.ErrNotFound)
	}
	body := make([]byte, n)
	read, err := file.ReadAt(body, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return body[:read], d.explain(errors.Join(err, file.Close()), bucket.ErrNotFound)
}

// Delete implements bucket.Bucket. It does not sync: an object that comes back is collected again.
func (d *Driver) Delete(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, _, ok := pack.Of(key); ok {
		if err := d.explain(d.deletePacked(ctx, key), nil); err != nil {
			return err
		}
	}
	return d.explain(d.root.Remove(key), nil)
}
