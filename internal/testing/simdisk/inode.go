package simdisk

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"
	"time"
)

const sectorSize = 512

// An inode is a file or a folder. Exactly one of content and entries is set.
type inode struct {
	disk     *Disk
	number   uint64
	modified time.Time
	content  *content
	entries  *entries

	failures int   // how many syncs have failed
	failure  error // the last of them
	lockedBy *Process
}

func (d *Disk) newInode() *inode {
	d.inodes++
	return &inode{number: d.inodes, modified: d.now(), disk: d}
}

func (d *Disk) newFile() *inode {
	n := d.newInode()
	n.content = new(content)
	return n
}

func (d *Disk) newFolder() *inode {
	n := d.newInode()
	n.entries = &entries{visible: map[string]*inode{}, stored: map[string]*inode{}}
	return n
}

func (n *inode) isFolder() bool { return n.entries != nil }

func (n *inode) sync() {
	if n.isFolder() {
		n.entries.sync()
	} else {
		n.content.sync()
	}
}

func (n *inode) failSync(err error) {
	n.failures++
	n.failure = err
	if n.isFolder() {
		n.entries.dropPending()
	} else {
		n.content.pending = nil
	}
}

// cutPower settles an inode and all that is left below it. A file with two names has nothing pending the second time.
func (n *inode) cutPower(survives func() bool) {
	if !n.isFolder() {
		n.content.cutPower(survives)
		return
	}
	n.entries.cutPower(survives)
	// The order is that of making, since a draft's name is random and must not decide which draw it gets.
	byNumber := func(a, b *inode) int { return cmp.Compare(a.number, b.number) }
	for _, child := range slices.SortedFunc(maps.Values(n.entries.visible), byNumber) {
		child.cutPower(survives)
	}
}

// content is a file's bytes.
type content struct {
	visible []byte
	stored  []byte
	pending []write // since the last sync, in order
}

type write struct {
	offset int64
	data   []byte
}

func (w write) end() int64 { return w.offset + int64(len(w.data)) }

func (w write) applyTo(file []byte) []byte {
	file = extend(file, w.end())
	copy(file[w.offset:], w.data)
	return file
}

// extend adds zeros to a file that is shorter than size.
func extend(file []byte, size int64) []byte {
	return append(file, make([]byte, max(0, size-int64(len(file))))...)
}

func (c *content) write(offset int64, data []byte) {
	w := write{offset, slices.Clone(data)}
	c.visible = w.applyTo(c.visible)
	c.pending = append(c.pending, w)
}

func (c *content) sync() {
	for _, w := range c.pending {
		c.stored = w.applyTo(c.stored)
	}
	c.pending = nil
}

// cutPower leaves each sector as it was at some moment since the last sync, and the size likewise.
func (c *content) cutPower(survives func() bool) {
	size := int64(len(c.stored))
	lost := map[int64]bool{} // the sectors that have missed a write, and so miss the later ones
	for _, w := range c.pending {
		if survives() {
			size = max(size, w.end())
		}
		for start := w.offset; start < w.end(); {
			sector := start / sectorSize
			end := min((sector+1)*sectorSize, w.end())
			lost[sector] = lost[sector] || !survives()
			if !lost[sector] {
				c.stored = write{start, w.data[start-w.offset : end-w.offset]}.applyTo(c.stored)
			}
			start = end
		}
	}
	c.stored = extend(c.stored, size)[:size]
	c.visible = slices.Clone(c.stored)
	c.pending = nil
}

// entries is a folder's names.
type entries struct {
	visible map[string]*inode
	stored  map[string]*inode
	pending []change // since the last sync, in order
	// Nothing can be made in a folder that has been removed, though a handle on it stays open.
	removed bool
}

// A change gives a name to an inode, or with nil takes the name away.
type change struct {
	name  string
	inode *inode
}

func (c change) applyTo(names map[string]*inode) {
	if c.inode == nil {
		delete(names, c.name)
	} else {
		names[c.name] = c.inode
	}
}

// setEntry changes one name in a folder.
func (n *inode) setEntry(name string, to *inode) {
	c := change{name, to}
	c.applyTo(n.entries.visible)
	n.entries.pending = append(n.entries.pending, c)
	n.modified = n.disk.now()
}

func (e *entries) sync() {
	for _, c := range e.pending {
		c.applyTo(e.stored)
	}
	e.pending = nil
}

// dropPending loses the new names. The removals stay pending, since no caller could repeat one whose name is out of sight.
func (e *entries) dropPending() {
	e.pending = slices.DeleteFunc(e.pending, func(c change) bool { return c.inode != nil })
}

// cutPower leaves each name as it was at some moment since the last sync.
func (e *entries) cutPower(survives func() bool) {
	for _, c := range e.pending {
		if survives() {
			c.applyTo(e.stored)
		}
	}
	e.visible = maps.Clone(e.stored)
	e.pending = nil
	e.removed = false
}

// info is what an inode was when it was asked about.
type info struct {
	name     string
	inode    *inode
	size     int64
	modified time.Time
}

func (n *inode) stat(name string) fs.FileInfo {
	i := info{name: name, inode: n, modified: n.modified}
	if !n.isFolder() {
		i.size = int64(len(n.content.visible))
	}
	return i
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) ModTime() time.Time { return i.modified }
func (i info) IsDir() bool        { return i.inode.isFolder() }
func (i info) Sys() any           { return nil }

// Mode allows everything, since the disk has no permissions.
func (i info) Mode() fs.FileMode {
	if i.IsDir() {
		return fs.ModeDir | fs.ModePerm
	}
	return fs.ModePerm
}
