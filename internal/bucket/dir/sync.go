package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/pack"
)

// A kernel reports a failed write once, and only to the files that were open. It may then go on showing what it
// did not write, and report later syncs as successes. So neither reading a thing back nor syncing again makes it durable:
//
//  1. The sync of slot 7 fails, and its writer stops.
//  2. A successor reads slot 7, syncs with success, seals slot 8, and acknowledges commits.
//  3. The power fails. The log has no slot 7, so all that follows is out of reach.
//
// A failed sync therefore leaves a note in its folder, and whoever finds one writes the folder afresh before
// it relies on anything there. The note need not be durable, since what is still there after a power cut is on the disk.
const noteName = ".unsynced"

// A disk makes files durable.
type disk struct {
	// sync takes a file or a folder. syncData leaves out a file's times.
	sync, syncData func(*os.File) error
}

var realDisk = disk{(*os.File).Sync, syncData}

func unsynced(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", bucket.ErrUnsynced, err)
}

// syncIfAble is for what has been opened to read. It passes over a file system that has no such call,
// like a read-only image. EROFS is not that: it is how ext4 says that it has aborted, and dropped writes.
func (k disk) syncIfAble(file *os.File) error {
	err := k.sync(file)
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return unsynced(err)
}

// changeFolder runs change, and syncs the folder. That is opened first, or another's sync could be the only one to hear of a failure.
func (d *Driver) changeFolder(folder string, change func() error) error {
	handle, err := d.root.Open(folder)
	if err != nil {
		return err
	}
	if err = change(); err == nil {
		err = d.noteIfFailed(folder, d.disk.syncIfAble(handle))
	}
	return errors.Join(err, handle.Close())
}

func (d *Driver) syncFolder(folder string) error {
	return d.changeFolder(folder, func() error { return nil })
}

// noteIfFailed takes the result of syncing a folder or a pack in it, and returns it.
func (d *Driver) noteIfFailed(folder string, syncErr error) error {
	if syncErr == nil {
		return nil
	}
	if err := d.note(folder, syncErr); err != nil {
		d.unnoted.Store(folder, syncErr)
		return fmt.Errorf("%w, and that could not be noted for other processes, so mount the file system afresh before they use it: %w", syncErr, err)
	}
	return syncErr
}

// note adds a line, so that one who is mending the folder can tell that it has failed again.
func (d *Driver) note(folder string, syncErr error) error {
	file, err := d.root.OpenFile(path.Join(folder, noteName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, syncErr)
	return errors.Join(err, file.Close())
}

// noted returns a folder's note, or nil if no sync has failed there since it was last mended.
func (d *Driver) noted(folder string) (fs.FileInfo, error) {
	if syncErr, ok := d.unnoted.Load(folder); ok {
		if err := d.note(folder, syncErr.(error)); err != nil {
			return nil, errors.Join(syncErr.(error), err)
		}
		d.unnoted.Delete(folder)
	}
	note, err := d.root.Lstat(path.Join(folder, noteName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return note, err
}

// mend writes a folder afresh if it has a note, and reports whether it had.
func (d *Driver) mend(ctx context.Context, folder string) (bool, error) {
	if note, err := d.noted(folder); note == nil {
		return false, err
	}
	if err := d.mending.Acquire(ctx, 1); err != nil {
		return true, err
	}
	defer d.mending.Release(1)
	var mended fs.FileInfo
	for {
		note, err := d.noted(folder)
		switch {
		case note == nil:
			return true, err
		case mended != nil && os.SameFile(note, mended) && note.Size() == mended.Size():
			return true, unlessMissing(d.root.Remove(path.Join(folder, noteName)))
		}
		if err := d.changeFolder(folder, func() error { return d.rewriteAll(ctx, folder) }); err != nil {
			return true, fmt.Errorf("%w in %s, whose files must be written again before they are used: %w",
				bucket.ErrUnsynced, filepath.Join(d.path, folder), err)
		}
		mended = note
	}
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d *Driver) rewriteAll(ctx context.Context, folder string) error {
	files, err := fs.ReadDir(d.root.FS(), folder)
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
		if err := unlessMissing(err); err != nil {
			return err
		}
	}
	return nil
}

// remakeIfEmpty leaves a folder that has anything in it, since whoever put that there had synced the folder's name.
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

// rewrite replaces a file or a pack with a synced copy. It starts over if the file changes meanwhile.
func (d *Driver) rewrite(ctx context.Context, name string) error {
	for {
		old, err := d.readFile(name)
		if err != nil {
			return err
		}
		lock := "."
		if pack.Is(path.Base(name)) {
			lock = path.Dir(name)
			// The copy's name is not durable yet, so whoever adds to it must sync that.
			pack.Unmark(old.Body)
		}
		err = d.withDraft(old.Body, func(draft string) error { return d.replace(ctx, lock, draft, name, old.Version) })
		if !errors.Is(err, bucket.ErrCondition) {
			return err
		}
	}
}
