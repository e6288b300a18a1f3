package dir

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/picketdb/picket/internal/bucket/disk"
)

// makeRoot makes the store's directory, and those above it that are missing. It syncs
// each folder that it adds to, or a power cut could take the whole store along with one name.
func makeRoot(files disk.FS, directory string) (err error) {
	if _, err := files.Stat(directory); err == nil {
		return adoptRoot(files, directory)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	above := filepath.Dir(directory)
	if above != directory {
		if err := makeRoot(files, above); err != nil {
			return err
		}
	}
	parent, err := openToRead(files, above)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, parent.Close()) }()
	if err := files.Mkdir(directory, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := syncIfAble(parent); err != nil {
		// The parent is not the store's, so it gets no note. If the folder stayed,
		// the next process would sync its name with a false success, and rely on it.
		return errors.Join(err, files.Remove(directory))
	}
	return nil
}

// adoptRoot syncs the name of a folder that is empty, since the user may have made it a moment ago
// (TestAnEmptyFolderThatIsGivenIsMadeDurable). Where this process may not look, the folder is taken to be an old one.
func adoptRoot(files disk.FS, directory string) error {
	entries, err := files.ReadDir(directory)
	if err != nil || len(entries) > 0 {
		return unlessForbidden(err)
	}
	parent, err := openToRead(files, filepath.Dir(directory))
	if err != nil {
		return unlessForbidden(err)
	}
	return errors.Join(syncIfAble(parent), parent.Close())
}

func unlessForbidden(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}
