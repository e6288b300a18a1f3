package disk

import (
	"io"
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

// OS returns the operating system's file system.
func OS() FS { return osFS{} }

type osFS struct{}

func (osFS) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	return wrapFile(os.OpenFile(name, flag, perm))
}

func (osFS) OpenRoot(name string) (Root, error)         { return wrapRoot(os.OpenRoot(name)) }
func (osFS) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }
func (osFS) Mkdir(name string, perm fs.FileMode) error  { return os.Mkdir(name, perm) }
func (osFS) Remove(name string) error                   { return os.Remove(name) }
func (osFS) Stat(name string) (fs.FileInfo, error)      { return os.Stat(name) }
func (osFS) SameFile(a, b fs.FileInfo) bool             { return os.SameFile(a, b) }

func (osFS) TryLock(name string, perm fs.FileMode) (io.Closer, bool, error) {
	lock := flock.New(name, flock.SetPermissions(perm), flock.SetFlag(os.O_CREATE|os.O_RDONLY|nonblocking))
	ok, err := lock.TryLock()
	if !ok {
		return nil, false, err
	}
	return lock, true, nil
}

// osRoot and osFile each hold a single pointer, so an interface takes them without an allocation.
type (
	osRoot struct{ *os.Root }
	osFile struct{ *os.File }
)

func wrapRoot(root *os.Root, err error) (Root, error) {
	if err != nil {
		return nil, err
	}
	return osRoot{root}, nil
}

func wrapFile(file *os.File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (r osRoot) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	return wrapFile(r.Root.OpenFile(name, flag|nonblocking, perm))
}

func (r osRoot) OpenRoot(name string) (Root, error)         { return wrapRoot(r.Root.OpenRoot(name)) }
func (r osRoot) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(r.FS(), name) }
