package dir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync"
	"syscall"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/disk"
)

// A kernel reports a failed write once, and only to the files that were open. It may then go on showing what it
// did not write, and report later syncs as successes. So neither reading a thing back nor syncing again makes it durable:
//
//  1. The sync of slot 7 fails, and its writer stops.
//  2. A successor reads slot 7, syncs with success, seals slot 8, and acknowledges commits.
//  3. The power fails. The log has no slot 7, so all that follows is out of reach.
//
// A failed sync therefore leaves a note in its folder, and whoever finds one writes the folder afresh before it
// relies on anything there (TestTrapNothingIsAcknowledgedOnTopOfASyncThatFailed). The note need
// not be durable, since what is still there after a power cut is on the disk.
//
// This leaves a gap, from the failure until the note is there. A reader that opens the file and
// finishes within it, or after a writer has died within it, has no way to know.
const noteName = ".unsynced"

// unsynced marks the error of a sync, if there is one, so that the client does not read the write back.
func unsynced(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", bucket.ErrUnsynced, err)
}

// syncIfAble is for what has been opened to read. It passes over a file system that has no such call,
// like a read-only image. EROFS is not that: it is how ext4 says that it has aborted, and dropped writes.
func syncIfAble(file disk.File) error {
	err := file.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return unsynced(err)
}

// changeFolder runs change, and syncs the folder. It opens the folder first. Otherwise another's sync
// could fail on this change before the folder was open here, and this sync would report a success.
func (d *Driver) changeFolder(folder string, change func() error) error {
	handle, err := openToRead(d.root, folder)
	if err != nil {
		return err
	}
	err = change()
	if err == nil {
		err = d.notes.record(folder, syncIfAble(handle))
	}
	return errors.Join(err, handle.Close())
}

func (d *Driver) syncFolder(folder string) error {
	return d.changeFolder(folder, func() error { return nil })
}

// notes knows in which folders a sync has failed.
type notes struct {
	root disk.Root
	// A disk that fails a sync may refuse the note too. unwritten has those folders, each with
	// the sync's error, until the note can be written (TestAFailedSyncThatCannotBeNotedIsRemembered).
	unwritten sync.Map
}

// record takes the result of syncing a folder or a pack in it, notes it if it is a failure, and returns it.
func (n *notes) record(folder string, syncErr error) error {
	if syncErr == nil {
		return nil
	}
	if err := n.write(folder, syncErr); err != nil {
		n.unwritten.Store(folder, syncErr)
		return fmt.Errorf("%w, and that could not be noted for other processes, so mount the file system afresh before they use it: %w", syncErr, err)
	}
	return syncErr
}

// write adds a line, so that whoever is mending the folder can tell by the note's size that a sync has failed again.
func (n *notes) write(folder string, syncErr error) error {
	file, err := n.root.OpenFile(path.Join(folder, noteName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, syncErr)
	return errors.Join(err, file.Close())
}

// find returns a folder's note, or nil if no sync has failed there since it was last mended.
func (n *notes) find(folder string) (fs.FileInfo, error) {
	if remembered, ok := n.unwritten.Load(folder); ok {
		syncErr := remembered.(error)
		if err := n.write(folder, syncErr); err != nil {
			return nil, errors.Join(syncErr, err)
		}
		n.unwritten.Delete(folder)
	}
	note, err := n.root.Lstat(path.Join(folder, noteName))
	if err != nil {
		return nil, unlessMissing(err)
	}
	return note, nil
}

func (n *notes) remove(folder string) error {
	return unlessMissing(n.root.Remove(path.Join(folder, noteName)))
}
