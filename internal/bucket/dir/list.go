package dir

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/pack"
)

// List implements bucket.Bucket. It passes over hidden files and lost+found.
func (d *Driver) List(ctx context.Context, prefix, after string) (bucket.Page, error) {
	if err := ctx.Err(); err != nil {
		return bucket.Page{}, err
	}
	var page bucket.Page
	err := d.walk(ctx, prefix[:strings.LastIndex(prefix, "/")+1], prefix, after, &page)
	return page, d.explain(err, nil)
}

// isForeign reports whether a file is no object, and holds none.
func isForeign(name string) bool { return bucket.IsHidden(name) || name == "lost+found" }

// A child is a file, a folder whose key ends in a slash, or with no file an object in a pack.
type child struct {
	bucket.Entry
	file fs.DirEntry
}

// children returns those of a folder in order. What was deleted since the folder was read is simply not listed.
func (d *Driver) children(folder, after string) (children []child, _ error) {
	files, err := fs.ReadDir(d.root.FS(), path.Clean(folder))
	if err != nil {
		return nil, err
	}
	var packed []child
	for _, file := range files {
		switch key := folder + file.Name(); {
		case isForeign(key):
		case file.IsDir():
			children = append(children, child{bucket.Entry{Key: key + "/"}, file})
		case !pack.Is(file.Name()):
			children = append(children, child{bucket.Entry{Key: key}, file})
		default:
			entries, err := d.listPacked(key, after)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			for _, entry := range entries {
				packed = append(packed, child{Entry: entry})
			}
		}
	}
	// A file that has replaced a packed object comes first, and hides it.
	children = append(children, packed...)
	slices.SortStableFunc(children, func(a, b child) int { return strings.Compare(a.Key, b.Key) })
	return slices.CompactFunc(children, func(a, b child) bool { return a.Key == b.Key }), nil
}

// walk lists folder, which is empty or ends in a slash.
func (d *Driver) walk(ctx context.Context, folder, prefix, after string, page *bucket.Page) error {
	// A slot that the kernel may yet drop could be listed in the place of the seal that follows it there.
	if _, err := d.mend(ctx, path.Clean(folder)); err != nil {
		return err
	}
	children, err := d.children(folder, after)
	if err != nil {
		return err
	}
	for _, c := range children {
		switch {
		case page.More:
			return nil
		case !strings.HasPrefix(c.Key, prefix):
		case c.file == nil:
			page.Add(c.Entry)
		case c.file.IsDir() && (c.Key > after || strings.HasPrefix(after, c.Key)):
			err = d.walk(ctx, c.Key, prefix, after, page)
		case c.Key > after:
			var info fs.FileInfo
			if info, err = c.file.Info(); err == nil {
				page.Add(bucket.Entry{Key: c.Key, Size: info.Size(), Modified: info.ModTime()})
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
