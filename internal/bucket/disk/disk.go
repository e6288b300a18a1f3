// Package disk is what the directory driver needs of a file system. OS is the real one,
// and tests put a simulated one in its place, to fail its syncs and cut its power.
//
// A method that package os also has behaves as it does there, and its errors match the same targets.
package disk

import (
	"io"
	"io/fs"
)

// A Tree reaches files by their names.
type Tree interface {
	// OpenFile opens a file, or a folder that is to be synced.
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	OpenRoot(name string) (Root, error)
	// ReadDir returns a folder's entries, sorted by name.
	ReadDir(name string) ([]fs.DirEntry, error)
	Mkdir(name string, perm fs.FileMode) error
	Remove(name string) error
}

// An FS is a whole file system, as one process sees it. Its names are absolute paths.
type FS interface {
	Tree
	Stat(name string) (fs.FileInfo, error)
	SameFile(a, b fs.FileInfo) bool
	// TryLock locks a file, which it makes if need be, until the lock is closed or
	// the process ends. It returns false if anyone has the lock, in this process or another.
	TryLock(name string, perm fs.FileMode) (lock io.Closer, ok bool, err error)
}

// A Root is an open folder. Its names are relative and slash-separated. It stays
// with its folder, even when that has been deleted and another has taken its path.
type Root interface {
	Tree
	io.Closer
	Lstat(name string) (fs.FileInfo, error)
	// Link gives a file a second name, and fails if that is taken.
	Link(oldName, newName string) error
	// Rename moves a file, and replaces in one step whatever had the new name.
	Rename(oldName, newName string) error
	// Identity tells the folder from a copy of it.
	Identity() (string, error)
}

// A File is an open file or folder.
type File interface {
	io.ReadWriteSeeker
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	// Sync makes a file's content durable, or a folder's entries. A file's own name is an entry of its folder.
	Sync() error
	// SyncData is Sync without the file's times, which costs less.
	SyncData() error
}
