package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/pack"
)

// mend writes a folder afresh if it has the note of a failed sync, and reports whether it had. Nothing tells
// which writes the kernel has dropped, so each file gets a new copy and a new entry, which a sync does store.
func (d *Driver) mend(ctx context.Context, folder string) (bool, error) {
	if note, err := d.notes.find(folder); note == nil {
		return false, err
	}
	if err := d.mending.Acquire(ctx, 1); err != nil {
		return true, err
	}
	defer d.mending.Release(1)
	var mended fs.FileInfo // the note as it was before the last pass
	for {
		note, err := d.notes.find(folder)
		if note == nil {
			return true, err
		}
		// The note goes only if it is unchanged. A sync that failed during the pass may have dropped some of the copies.
		if mended != nil && d.files.SameFile(note, mended) && note.Size() == mended.Size() {
			return true, d.notes.remove(folder)
		}
		if err := d.changeFolder(folder, func() error { return d.rewriteAll(ctx, folder) }); err != nil {
			return true, fmt.Errorf("%w in %s, whose files must be written again before they are used: %w",
				bucket.ErrUnsynced, filepath.Join(d.path, folder), err)
		}
		mended = note
	}
}

func (d *Driver) rewriteAll(ctx context.Context, folder string) error {
	files, err := d.root.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, file := range files {
		name := path.Join(folder, file.Name())
		switch {
		case isForeign(name):
		case file.IsDir():
			err = d.remakeIfEmpty(name)
		case file.Type().IsRegular():
			err = d.rewrite(ctx, name)
		}
		if unlessMissing(err) != nil {
			return err
		}
	}
	return nil
}

// remakeIfEmpty gives a folder a new entry. It leaves one that has anything in it, since whoever put that there had synced the folder's name.
func (d *Driver) remakeIfEmpty(folder string) error {
	err := d.root.Remove(folder)
	if err == nil {
		err = d.root.Mkdir(folder, folderMode)
	}
	if errors.Is(err, fs.ErrExist) { // which ENOTEMPTY is too
		return nil
	}
	return err
}

// rewrite replaces a file or a pack with a synced copy. It takes the lock that the file's writers take,
// and starts over if the file has changed meanwhile, since the copy would undo that change.
func (d *Driver) rewrite(ctx context.Context, name string) error {
	for {
		old, err := d.readFile(name)
		if err != nil {
			return err
		}
		lockFolder := topFolder
		if pack.Is(name) {
			lockFolder = path.Dir(name)
			// The copy's name is not durable yet, so whoever adds to it must sync that.
			pack.Unmark(old.Body)
		}
		err = d.withDraft(old.Body, func(draft string) error { return d.replace(ctx, lockFolder, draft, name, old.Version) })
		if !errors.Is(err, bucket.ErrCondition) {
			return err
		}
	}
}
