package dir

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/pack"
)

const (
	draftFolder = ".drafts"
	folderMode  = 0o750
	fileMode    = 0o640

	// A draft this old was left by a crash. Removing a live one only fails its Put.
	draftLifetime = time.Hour
)

// Put implements bucket.Bucket. The body is synced under a hidden name, then given its
// real one in a single step, and then the folder is synced.
func (d *Driver) Put(ctx context.Context, key string, body []byte, cond bucket.Condition) (bucket.Version, error) {
	if err := ctx.Err(); err != nil {
		return bucket.Absent, err
	}
	err := d.put(ctx, key, body, cond)
	if err == nil {
		// A pack that it has gone into may be one whose name was never stored.
		_, err = d.mend(ctx, path.Dir(key))
	}
	if err != nil {
		return bucket.Absent, d.explain(err, bucket.Final(err))
	}
	return bucket.VersionOf(body), nil
}

func (d *Driver) put(ctx context.Context, key string, body []byte, cond bucket.Condition) (err error) {
	if err := d.makeDraftFolder(); err != nil {
		return err
	}
	if err := d.makeFolder(ctx, path.Dir(key)); err != nil {
		return err
	}
	if d.tidied.Do(func() { err = d.removeOldDrafts() }); err != nil {
		return err
	}
	_, _, numbered := pack.Of(key)
	if numbered && cond == bucket.Passing && len(body) <= pack.MaxBody {
		return d.putPacked(ctx, key, body)
	}
	version, guarded := cond.Requires()
	return d.withDraft(body, func(draft string) error {
		return d.changeFolder(path.Dir(key), func() error {
			switch {
			case !guarded:
				return d.root.Rename(draft, key)
			case version != bucket.Absent:
				return d.replace(ctx, ".", draft, key, version)
			case numbered:
				return d.linkUnlessPacked(draft, key)
			}
			return d.link(draft, key)
		})
	})
}

// withDraft gives place a synced file that holds body.
func (d *Driver) withDraft(body []byte, place func(draft string) error) (err error) {
	if err := d.makeDraftFolder(); err != nil {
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
func (d *Driver) link(draft, key string) error {
	err := d.root.Link(draft, key)
	if errors.Is(err, fs.ErrExist) {
		return bucket.ErrCondition
	}
	return err
}

func (d *Driver) writeDraft(name string, body []byte) error {
	file, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	if _, err = file.Write(body); err == nil {
		err = unsynced(d.disk.sync(file))
	}
	return errors.Join(err, file.Close())
}

// replace compares and renames under the lock of a folder: the store's for an object, and its own for a pack.
func (d *Driver) replace(ctx context.Context, lock, draft, key string, version bucket.Version) error {
	return d.locked(ctx, lock, func(*os.Root) error {
		current, err := d.read(key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if current.Version != version {
			return bucket.ErrCondition
		}
		return d.root.Rename(draft, key)
	})
}

// makeFolder syncs the parents also of a folder that exists: its maker may have died first.
func (d *Driver) makeFolder(ctx context.Context, folder string) error {
	if _, known := d.folders.Load(folder); known || folder == "." {
		return nil
	}
	parent := path.Dir(folder)
	if err := d.makeFolder(ctx, parent); err != nil {
		return err
	}
	if err := d.changeFolder(parent, func() error { return d.mkdir(folder) }); err != nil {
		return err
	}
	if _, err := d.mend(ctx, parent); err != nil {
		return err
	}
	d.folders.Store(folder, struct{}{})
	return nil
}

// makeDraftFolder syncs nothing, since no draft is needed after a crash. It makes the folder only
// once, so that a writer whose directory has been emptied fails.
func (d *Driver) makeDraftFolder() error {
	if _, known := d.folders.Load(draftFolder); known {
		return nil
	}
	if err := d.mkdir(draftFolder); err != nil {
		return err
	}
	d.folders.Store(draftFolder, struct{}{})
	return nil
}

func (d *Driver) mkdir(folder string) error {
	if err := d.root.Mkdir(folder, folderMode); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (d *Driver) removeOldDrafts() error {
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
