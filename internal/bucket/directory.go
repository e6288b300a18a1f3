package bucket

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
	"syscall"

	"golang.org/x/sync/semaphore"
)

// Directory is a bucket on a local file system, safe between processes and after a crash.
//
// It works through one handle on the root, so a writer whose directory is
// deleted fails, where working by path would quietly start a new one.
type Directory struct {
	root    *os.Root
	path    string
	folders sync.Map // the folders known to be durable
	tidied  sync.Once
	turns   [64]turn
}

// OpenDirectory opens dir, and makes it first if create is set.
func OpenDirectory(dir string, create bool) (*Directory, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if create {
		if err := makeRoot(dir); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the directory %w", ErrNoBucket)
	} else if err != nil {
		return nil, err
	}
	d := &Directory{root: root, path: dir}
	for i := range d.turns {
		d.turns[i].Weighted = semaphore.NewWeighted(1)
	}
	return d, nil
}

// makeRoot syncs each folder that it adds to, or a crash could take the whole store.
func makeRoot(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := makeRoot(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncAndClose(os.Open(parent))
}

func syncAndClose(file *os.File, err error) error {
	if err != nil {
		return err
	}
	// A read-only file system has nothing to sync, and may refuse to.
	if err = file.Sync(); errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) {
		err = nil
	}
	return errors.Join(err, file.Close())
}

// explain tells a missing object from a missing store. No other local error passes by itself.
func (d *Directory) explain(err, ifMissing error) error {
	if err == nil || errors.Is(err, ErrCondition) {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) {
		if _, statErr := os.Stat(d.path); errors.Is(statErr, fs.ErrNotExist) {
			return fmt.Errorf("the directory %s %w", d.path, ErrNoBucket)
		}
		return ifMissing
	}
	return finalError{err}
}

// Get implements Bucket.
func (d *Directory) Get(ctx context.Context, key string) (Object, error) {
	if err := ctx.Err(); err != nil {
		return Object{}, err
	}
	object, err := d.read(key)
	if err == nil {
		// A name is visible before its writer has synced it, and that writer may have died.
		err = syncAndClose(d.root.Open(path.Dir(key)))
	}
	return object, d.explain(err, ErrNotFound)
}

func (d *Directory) read(key string) (Object, error) {
	object, err := d.readFile(key)
	if errors.Is(err, fs.ErrNotExist) {
		return d.readPacked(key)
	}
	return object, err
}

func (d *Directory) readFile(key string) (Object, error) {
	file, err := d.root.Open(key)
	if err != nil {
		return Object{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return Object{}, errors.Join(err, file.Close())
	}
	body := make([]byte, info.Size())
	_, err = io.ReadFull(file, body)
	return Object{body, contentVersion(body), info.ModTime()}, errors.Join(err, file.Close())
}

// GetRange implements Bucket.
func (d *Directory) GetRange(ctx context.Context, key string, offset, n int64) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := d.root.Open(key)
	if errors.Is(err, fs.ErrNotExist) {
		object, err := d.readPacked(key)
		size := int64(len(object.Body))
		return object.Body[min(offset, size):min(offset+n, size)], d.explain(err, ErrNotFound)
	} else if err != nil {
		return nil, d.explain(err, ErrNotFound)
	}
	body := make([]byte, n)
	read, err := file.ReadAt(body, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return body[:read], d.explain(errors.Join(err, file.Close()), ErrNotFound)
}

// Delete implements Bucket. It does not sync: an object that comes back is collected again.
func (d *Directory) Delete(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, _, ok := packOf(key); ok {
		if err := d.explain(d.deletePacked(ctx, key), nil); err != nil {
			return err
		}
	}
	return d.explain(d.root.Remove(key), nil)
}
