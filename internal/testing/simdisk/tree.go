package simdisk

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/picketdb/picket/internal/bucket/disk"
)

// A tree resolves one process's names from one folder. It is the disk.Root, and most of the disk.FS.
type tree struct {
	disk    *Disk
	process *Process
	folder  *inode
	path    string
	closed  bool
}

func (t *tree) pathOf(name string) string { return path.Join(t.path, filepath.ToSlash(name)) }

// locate returns the folder that has or would have a name, the name's last part, and its inode if there is one.
// For the tree's own folder it returns only the inode.
func (t *tree) locate(name string) (parent *inode, base string, n *inode, _ error) {
	if t.closed {
		return nil, "", nil, fs.ErrClosed
	}
	n = t.folder
	for part := range strings.SplitSeq(filepath.ToSlash(name), "/") {
		switch {
		case part == "" || part == ".":
			continue
		case part == "..":
			return nil, "", nil, errors.ErrUnsupported
		case n == nil || n.isFolder() && n.entries.removed:
			return nil, "", nil, syscall.ENOENT
		case !n.isFolder():
			return nil, "", nil, syscall.ENOTDIR
		}
		parent = n
		base = part
		n = parent.entries.visible[part]
	}
	return parent, base, n, nil
}

// find is locate for a name that must exist.
func (t *tree) find(name string) (parent *inode, base string, n *inode, err error) {
	parent, base, n, err = t.locate(name)
	if err == nil && n == nil {
		err = syscall.ENOENT
	}
	return parent, base, n, err
}

func (t *tree) findFolder(name string) (*inode, error) {
	_, _, n, err := t.find(name)
	if err == nil && !n.isFolder() {
		err = syscall.ENOTDIR
	}
	return n, err
}

// add gives an inode a name that nothing has.
func (t *tree) add(name string, n *inode) error {
	parent, base, old, err := t.locate(name)
	if err != nil {
		return err
	}
	if old != nil {
		return syscall.EEXIST
	}
	parent.setEntry(base, n)
	return nil
}

const (
	writeFlags = os.O_WRONLY | os.O_RDWR
	knownFlags = writeFlags | os.O_CREATE | os.O_EXCL | os.O_APPEND
)

func (t *tree) open(name string, flag int) (*inode, error) {
	parent, base, n, err := t.locate(name)
	switch {
	case err != nil:
		return nil, err
	case flag&^knownFlags != 0:
		return nil, errors.ErrUnsupported
	case n == nil && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case n == nil:
		n = t.disk.newFile()
		parent.setEntry(base, n)
	case flag&os.O_EXCL != 0:
		return nil, syscall.EEXIST
	case n.isFolder() && flag != os.O_RDONLY:
		return nil, syscall.EISDIR
	}
	return n, nil
}

func (t *tree) OpenFile(name string, flag int, _ fs.FileMode) (disk.File, error) {
	var opened disk.File
	full := t.pathOf(name)
	open := func() error {
		n, err := t.open(name, flag)
		if err == nil {
			opened = &file{handle: handle{process: t.process, inode: n, path: full}, flag: flag, failuresSeen: n.failures}
		}
		return err
	}
	var err error
	if flag&os.O_CREATE != 0 {
		err = t.process.change(Op{Create, full}, open)
	} else {
		err = t.process.do("open", full, open)
	}
	return opened, err
}

func (t *tree) OpenRoot(name string) (disk.Root, error) {
	var root disk.Root
	full := t.pathOf(name)
	err := t.process.do("open", full, func() error {
		folder, err := t.findFolder(name)
		if err == nil {
			root = &tree{disk: t.disk, process: t.process, folder: folder, path: full}
		}
		return err
	})
	return root, err
}

func (t *tree) ReadDir(name string) ([]fs.DirEntry, error) {
	var listing []fs.DirEntry
	err := t.process.do("readdir", t.pathOf(name), func() error {
		folder, err := t.findFolder(name)
		if err != nil {
			return err
		}
		children := folder.entries.visible
		for _, child := range slices.Sorted(maps.Keys(children)) {
			listing = append(listing, fs.FileInfoToDirEntry(children[child].stat(child)))
		}
		return nil
	})
	return listing, err
}

func (t *tree) Lstat(name string) (fs.FileInfo, error) {
	var found fs.FileInfo
	full := t.pathOf(name)
	err := t.process.do("stat", full, func() error {
		_, _, n, err := t.find(name)
		if err == nil {
			found = n.stat(path.Base(full))
		}
		return err
	})
	return found, err
}

func (t *tree) Mkdir(name string, _ fs.FileMode) error {
	return t.process.change(Op{Mkdir, t.pathOf(name)}, func() error { return t.add(name, t.disk.newFolder()) })
}

func (t *tree) Remove(name string) error {
	return t.process.change(Op{Remove, t.pathOf(name)}, func() error {
		parent, base, n, err := t.find(name)
		switch {
		case err != nil:
			return err
		case parent == nil:
			return syscall.EINVAL
		case n.isFolder() && len(n.entries.visible) > 0:
			return syscall.ENOTEMPTY
		case n.isFolder():
			n.entries.removed = true
		}
		parent.setEntry(base, nil)
		return nil
	})
}

func (t *tree) Link(oldName, newName string) error {
	return t.process.change(Op{Link, t.pathOf(newName)}, func() error {
		_, _, n, err := t.find(oldName)
		if err != nil {
			return err
		}
		if n.isFolder() {
			return syscall.EPERM
		}
		return t.add(newName, n)
	})
}

func (t *tree) Rename(oldName, newName string) error {
	return t.process.change(Op{Rename, t.pathOf(newName)}, func() error {
		oldParent, oldBase, n, err := t.find(oldName)
		if err != nil {
			return err
		}
		newParent, newBase, replaced, err := t.locate(newName)
		switch {
		case err != nil:
			return err
		case n.isFolder():
			return errors.ErrUnsupported
		case replaced == n:
			return nil
		case replaced != nil && replaced.isFolder():
			return syscall.EISDIR
		}
		newParent.setEntry(newBase, n)
		oldParent.setEntry(oldBase, nil)
		return nil
	})
}

func (t *tree) Identity() (string, error) {
	var identity string
	err := t.process.do("stat", t.path, func() error {
		folder, err := t.findFolder(".")
		if err == nil {
			identity = strconv.FormatUint(folder.number, 10)
		}
		return err
	})
	return identity, err
}

// Close may be called twice, as that of an os.Root may.
func (t *tree) Close() error {
	return t.process.do("close", t.path, func() error {
		t.closed = true
		return nil
	})
}
