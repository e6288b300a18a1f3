package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"time"
)

const (
	draftFolder = ".drafts"
	folderMode  = 0o750
	fileMode    = 0o640

	// A draft this old was left by a crash. Removing a live one only fails its Put.
	draftLifetime = time.Hour
)

// Put implements Bucket. The body is synced under a hidden name, then given its
// real one in a single step, and then the folder is synced.
func (d *Directory) Put(ctx context.Context, key string, body []byte, cond Condition) (Version, error) {
	if err := ctx.Err(); err != nil {
		return Absent, err
	}
	if err := d.put(ctx, key, body, cond); err != nil {
		return Absent, d.explain(err, finalError{err})
	}
	return contentVersion(body), nil
}

func (d *Directory) put(ctx context.Context, key string, body []byte, cond Condition) (err error) {
	for _, folder := range []string{draftFolder, path.Dir(key)} {
		if err := d.makeFolder(folder); err != nil {
			return err
		}
	}
	if d.tidied.Do(func() { err = d.removeOldDrafts() }); err != nil {
		return err
	}
	_, _, numbered := packOf(key)
	if numbered && cond.passing && len(body) <= maxPacked {
		return d.putPacked(ctx, key, body)
	}
	err = d.withDraft(body, func(draft string) error {
		switch {
		case !cond.guarded:
			return d.root.Rename(draft, key)
		case cond.version != Absent:
			return d.replace(ctx, draft, key, cond.version)
		case numbered:
			return d.linkUnlessPacked(draft, key)
		}
		return d.link(draft, key)
	})
	if err != nil {
		return err
	}
	return syncAndClose(d.root.Open(path.Dir(key)))
}

// withDraft gives place a synced file that holds body.
func (d *Directory) withDraft(body []byte, place func(draft string) error) (err error) {
	if err := d.makeFolder(draftFolder); err != nil {
		return err
	}
	draft := path.Join(draftFolder, rand.Text())
	defer func() {
		if removeErr := d.root.Remove(draft); err == nil && !errors.Is(removeErr, fs.ErrNotExist) {
			err = removeErr
		}
	}()
	if err := d.writeDraft(draft, body); err != nil {
		return err
	}
	return place(draft)
}

// link gives a draft a name that no file has.
func (d *Directory) link(draft, key string) error {
	err := d.root.Link(draft, key)
	if errors.Is(err, fs.ErrExist) {
		return ErrCondition
	}
	return err
}

func (d *Directory) writeDraft(name string, body []byte) error {
	file, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	if _, err = file.Write(body); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// replace compares and renames under the store's lock.
func (d *Directory) replace(ctx context.Context, draft, key string, version Version) error {
	return d.locked(ctx, ".", func(*os.Root) error {
		current, err := d.read(key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if current.Version != version {
			return ErrCondition
		}
		return d.root.Rename(draft, key)
	})
}

// makeFolder syncs the parents also of a folder that exists: its maker may have died first.
func (d *Directory) makeFolder(folder string) error {
	if _, known := d.folders.Load(folder); known || folder == "." {
		return nil
	}
	if err := d.makeFolder(path.Dir(folder)); err != nil {
		return err
	}
	if err := d.root.Mkdir(folder, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := syncAndClose(d.root.Open(path.Dir(folder))); err != nil {
		return err
	}
	d.folders.Store(folder, struct{}{})
	return nil
}

func (d *Directory) removeOldDrafts() error {
	drafts, err := fs.ReadDir(d.root.FS(), draftFolder)
	if err != nil {
		return err
	}
	for _, draft := range drafts {
		info, err := draft.Info()
		if err == nil && time.Since(info.ModTime()) > draftLifetime {
			err = d.root.Remove(path.Join(draftFolder, draft.Name()))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
