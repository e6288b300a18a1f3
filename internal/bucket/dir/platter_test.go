//go:build unix

package dir_test

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// A platter knows what a power cut would leave of a tree. It is the worst that a kernel may be: what
// was pending when a sync failed stays in sight, is never stored, and fails no later sync.
type platter struct {
	t    *testing.T
	root *inode

	mu     sync.Mutex
	inodes map[uint64]*inode
	// The sync numbered failAt, from 1, ends with failure.
	syncs, failAt int
	failure       error
}

type inode struct {
	file   *os.File // held open, so that its number is not used again
	folder bool

	names, droppedNames map[string]*inode
	body                []byte
	droppedBytes        map[int]byte
}

func newPlatter(t *testing.T, root string, failAt int, failure error) *platter {
	p := &platter{t: t, inodes: map[uint64]*inode{}, failAt: failAt, failure: failure}
	var err error
	p.root, err = p.find(root)
	require.NoError(t, err)
	return p
}

func number(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (p *platter) find(name string) (*inode, error) {
	if info, err := os.Stat(name); err == nil && p.inodes[number(info)] != nil {
		return p.inodes[number(info)], nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	p.t.Cleanup(func() { require.NoError(p.t, file.Close()) })
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if p.inodes[number(info)] == nil {
		p.inodes[number(info)] = &inode{file: file, folder: info.IsDir(), droppedNames: map[string]*inode{}, droppedBytes: map[int]byte{}}
	}
	return p.inodes[number(info)], nil
}

func (p *platter) failed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.syncs >= p.failAt
}

func (p *platter) sync(file *os.File) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	node := p.inodes[number(info)]
	if node == nil {
		if node, err = p.find(file.Name()); err != nil {
			return err
		}
	}
	p.syncs++
	fails := p.syncs == p.failAt
	if node.folder {
		err = p.storeNames(node, file.Name(), fails)
	} else {
		err = node.storeBytes(fails)
	}
	if fails {
		return errors.Join(p.failure, err)
	}
	return err
}

func (p *platter) storeNames(folder *inode, path string, fails bool) error {
	files, err := os.ReadDir(path)
	names := map[string]*inode{}
	for _, file := range files {
		name := file.Name()
		node, err := p.find(filepath.Join(path, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if fails && folder.names[name] != node {
			folder.droppedNames[name] = node
		}
		if folder.droppedNames[name] != node {
			names[name] = node
		} else if old := folder.names[name]; old != nil {
			names[name] = old
		}
	}
	folder.names = names
	return err
}

func (n *inode) storeBytes(fails bool) error {
	body, err := io.ReadAll(io.NewSectionReader(n.file, 0, math.MaxInt64))
	old := slices.Concat(n.body, make([]byte, max(0, len(body)-len(n.body))))
	for i := 0; fails && i < len(body); i++ {
		if body[i] != old[i] {
			n.droppedBytes[i] = body[i]
		}
	}
	for i, dropped := range n.droppedBytes {
		if body[i] == dropped {
			body[i] = old[i]
		}
	}
	n.body = body
	return err
}

// cutPower returns a tree that has only what was stored.
func (p *platter) cutPower() string {
	dir := p.t.TempDir()
	p.restore(p.root, dir)
	return dir
}

func (p *platter) restore(n *inode, path string) {
	if !n.folder {
		require.NoError(p.t, os.WriteFile(path, n.body, 0o600))
		return
	}
	require.NoError(p.t, os.MkdirAll(path, 0o700))
	for name, child := range n.names {
		p.restore(child, filepath.Join(path, name))
	}
}
