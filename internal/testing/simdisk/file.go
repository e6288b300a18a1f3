package simdisk

import (
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// A handle is an inode that a process has open. It outlasts the inode's names.
type handle struct {
	process *Process
	inode   *inode
	path    string
	closed  bool
}

func (h *handle) ifOpen(fn func() error) func() error {
	return func() error {
		if h.closed {
			return fs.ErrClosed
		}
		return fn()
	}
}

func (h *handle) do(verb string, fn func() error) error {
	return h.process.do(verb, h.path, h.ifOpen(fn))
}

// A file is the disk.File.
type file struct {
	handle
	flag   int
	offset int64
	// failuresSeen counts the inode's failed syncs that came before the open, or that this handle has reported.
	failuresSeen int
}

func (f *file) Read(buffer []byte) (n int, err error) {
	err = f.do("read", func() (err error) {
		n, err = f.read(buffer, f.offset)
		f.offset += int64(n)
		return err
	})
	if err == nil && n == 0 && len(buffer) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (f *file) ReadAt(buffer []byte, offset int64) (n int, err error) {
	err = f.do("read", func() (err error) {
		n, err = f.read(buffer, offset)
		return err
	})
	if err == nil && n < len(buffer) {
		return n, io.EOF
	}
	return n, err
}

func (f *file) read(buffer []byte, offset int64) (int, error) {
	switch {
	case f.inode.isFolder():
		return 0, syscall.EISDIR
	case f.flag&os.O_WRONLY != 0:
		return 0, syscall.EBADF
	case offset < 0:
		return 0, syscall.EINVAL
	}
	visible := f.inode.content.visible
	return copy(buffer, visible[min(offset, int64(len(visible))):]), nil
}

func (f *file) Write(data []byte) (n int, err error) {
	err = f.process.change(Op{Write, f.path}, f.ifOpen(func() (err error) {
		if f.flag&os.O_APPEND != 0 {
			f.offset = f.size()
		}
		n, err = f.write(data, f.offset)
		f.offset += int64(n)
		return err
	}))
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.process.change(Op{Write, f.path}, f.ifOpen(func() (err error) {
		n, err = f.write(data, offset)
		return err
	}))
	return n, err
}

func (f *file) write(data []byte, offset int64) (int, error) {
	switch {
	case f.flag&writeFlags == 0:
		return 0, syscall.EBADF
	case offset < 0:
		return 0, syscall.EINVAL
	case len(data) > 0:
		f.inode.content.write(offset, data)
		f.inode.modified = f.inode.disk.now()
	}
	return len(data), nil
}

func (f *file) size() int64 { return f.inode.stat("").Size() }

func (f *file) Seek(offset int64, whence int) (int64, error) {
	err := f.do("seek", func() error {
		switch whence {
		case io.SeekCurrent:
			offset += f.offset
		case io.SeekEnd:
			offset += f.size()
		}
		if offset < 0 {
			return syscall.EINVAL
		}
		f.offset = offset
		return nil
	})
	return offset, err
}

func (f *file) Stat() (found fs.FileInfo, err error) {
	err = f.do("stat", func() error {
		found = f.inode.stat(path.Base(f.path))
		return nil
	})
	return found, err
}

// Sync stores what any process has written to the inode. It also fails if another
// handle's sync has failed since this one was opened, as that may have dropped this one's writes.
func (f *file) Sync() error {
	refusal := f.process.ask(Op{Sync, f.path})
	return f.do(string(Sync), func() error {
		if refusal != nil {
			f.inode.failSync(refusal)
		} else {
			f.inode.sync()
		}
		if f.failuresSeen == f.inode.failures {
			return nil
		}
		f.failuresSeen = f.inode.failures
		return f.inode.failure
	})
}

// SyncData is Sync, since a power cut takes no times from this disk.
func (f *file) SyncData() error { return f.Sync() }

func (f *file) Close() error {
	return f.do("close", func() error {
		f.closed = true
		return nil
	})
}
