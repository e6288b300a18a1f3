package ledger

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A disk makes files and folders durable.
//
// No failed sync is tried again. The system reports a failure once, and may then count the data as clean: a second
// sync succeeds, and reads see what the disk lacks. Only writing the data again, and naming it again, makes it durable.
type disk struct {
	sync func(*os.File) error
}

var realDisk = disk{sync: (*os.File).Sync}

// replace durably puts a new file at path, and returns it open at its end. If like is not nil, the file has its owner and mode.
func (d disk) replace(path string, data []byte, like fs.FileInfo) (_ *os.File, err error) {
	temporary := path + ".new"
	out, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, out.Close())
		}
	}()
	if like != nil {
		if err := errors.Join(copyOwner(out, like), out.Chmod(like.Mode())); err != nil {
			// Left as somebody else's, it would be in the way of the owner's next write.
			return nil, errors.Join(err, os.Remove(temporary))
		}
	}
	if _, err := out.Write(data); err != nil {
		return nil, err
	}
	if err := d.sync(out); err != nil {
		return nil, err
	}
	if err := os.Rename(temporary, path); err != nil {
		return nil, err
	}
	if err := d.syncFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	return out, nil
}

func (d disk) syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(d.sync(folder), folder.Close())
}
