package dir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/picketdb/picket/internal/bucket"
)

// Get implements bucket.Bucket.
func (d *Driver) Get(ctx context.Context, key string) (bucket.Object, error) {
	if err := ctx.Err(); err != nil {
		return bucket.Object{}, err
	}
	object, err := d.read(key)
	if err != nil {
		return bucket.Object{}, d.explain(err, bucket.ErrNotFound)
	}
	// The object's writer may have died before it synced the name. The caller would then
	// build on something that a power cut can take (TestWhatAReaderHasSeenOutlastsAPowerCut).
	folder := path.Dir(key)
	if err := d.syncFolder(folder); err != nil {
		return bucket.Object{}, d.explain(err, bucket.ErrNotFound)
	}
	mended, err := d.mend(ctx, folder)
	if err != nil {
		return bucket.Object{}, d.explain(err, bucket.ErrNotFound)
	}
	if mended {
		// The kernel may have dropped the object between the read and the mending.
		return d.Get(ctx, key)
	}
	return object, nil
}

// read returns an object whose name need not be durable yet, or fs.ErrNotExist. A file hides a packed object of the same key.
func (d *Driver) read(key string) (bucket.Object, error) {
	object, err := d.readFile(key)
	if errors.Is(err, fs.ErrNotExist) {
		return d.readPacked(key)
	}
	return object, err
}

func (d *Driver) readFile(name string) (bucket.Object, error) {
	file, err := openToRead(d.root, name)
	if err != nil {
		return bucket.Object{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return bucket.Object{}, errors.Join(err, file.Close())
	}
	body := make([]byte, info.Size())
	_, err = io.ReadFull(file, body)
	return newObject(body, info), errors.Join(err, file.Close())
}

func newObject(body []byte, file fs.FileInfo) bucket.Object {
	return bucket.Object{Body: body, Version: bucket.VersionOf(body), Modified: file.ModTime()}
}

// GetRange implements bucket.Bucket. Unlike Get it syncs no file's name: ranges are read of tables, which are
// durable before anything refers to them.
func (d *Driver) GetRange(ctx context.Context, key string, offset, n int64) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := openToRead(d.root, key)
	if errors.Is(err, fs.ErrNotExist) {
		// It may be in a pack, where it must be read whole to check its sum.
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
