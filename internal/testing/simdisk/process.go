package simdisk

import (
	"io"
	"io/fs"
	"os"

	"github.com/picketdb/picket/internal/bucket/disk"
)

// A Process is one process's handle on a Disk. Its paths start at "/".
type Process struct {
	tree
	hook        Hook
	cutsAtStart int
	killed      bool
}

var _ disk.FS = (*Process)(nil)

// Kill fails every later call of the process with ErrKilled, Close and those that are in the hook included,
// and drops its locks. What it has written and not synced stays in the page cache, for others to see.
func (p *Process) Kill() {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	p.killed = true
}

// alive is called with the disk's mutex held.
func (p *Process) alive() bool { return !p.killed && p.cutsAtStart == p.disk.cuts }

// do runs fn as one step of the disk, unless the process is dead. It names the call in the error, as package os does.
func (p *Process) do(verb, path string, fn func() error) error {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	err := ErrKilled
	if p.alive() {
		err = fn()
	}
	if err != nil {
		return &fs.PathError{Op: verb, Path: path, Err: err}
	}
	return nil
}

// ask returns the hook's verdict. The hook does not hear of a dead process, which might otherwise sleep there.
func (p *Process) ask(op Op) error {
	p.disk.mu.Lock()
	alive := p.alive()
	p.disk.mu.Unlock()
	if p.hook == nil || !alive {
		return nil
	}
	return p.hook(op)
}

// change is do for a step that the hook is asked about first.
func (p *Process) change(op Op, fn func() error) error {
	refusal := p.ask(op)
	return p.do(string(op.Kind), op.Path, func() error {
		if refusal != nil {
			return refusal
		}
		return fn()
	})
}

// Stat implements disk.FS. The disk has no symbolic links.
func (p *Process) Stat(name string) (fs.FileInfo, error) { return p.Lstat(name) }

// SameFile implements disk.FS.
func (p *Process) SameFile(a, b fs.FileInfo) bool { return a.(info).inode == b.(info).inode }

// TryLock implements disk.FS.
func (p *Process) TryLock(name string, _ fs.FileMode) (io.Closer, bool, error) {
	var held io.Closer
	op := Op{Lock, p.pathOf(name)}
	err := p.change(op, func() error {
		n, err := p.open(name, os.O_CREATE)
		if err != nil {
			return err
		}
		if n.lockedBy == nil || !n.lockedBy.alive() {
			n.lockedBy = p
			held = &lock{handle{process: p, inode: n, path: op.Path}}
		}
		return nil
	})
	return held, held != nil, err
}

type lock struct{ handle }

func (l *lock) Close() error {
	return l.do("unlock", func() error {
		l.closed = true
		l.inode.lockedBy = nil
		return nil
	})
}
