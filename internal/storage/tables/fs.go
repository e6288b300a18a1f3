package tables

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/local"
)

// A table is an sstable that is staged, in the bucket, or on its way there.
type table struct {
	path   string // of the staged file; empty if the table came with a checkpoint
	sum    uint32 // of what Pebble wrote to that file
	size   atomic.Int64
	object atomic.Pointer[object] // nil while it is only staged

	// Under tableFS.mu:
	links int
	key   string // set before the upload starts
}

// tableFS is the file system that Pebble sees. Each table has an empty stand-in
// in memory, which gives it a name, and an entry in a map, which gives it content.
//
// Pebble retries a failed flush without pause, and blocks writes until one
// succeeds. So the first fault ends this instance for good: from then on writes
// are accepted and dropped, and the LSM gives out and publishes nothing.
type tableFS struct {
	vfs.FS
	env    *Env
	prefix string
	epoch  uint64 // 0 for a reader, which uploads nothing
	ctx    context.Context
	fail   context.CancelCauseFunc

	bequeathed atomic.Bool // its cached tables outlive it

	mu     sync.Mutex
	tables map[string]*table
	serial uint64
	// paused is closed when compactions may go on. It is nil unless they are held.
	paused chan struct{}
}

// keys returns the objects that Pebble is using.
func (f *tableFS) keys() map[string]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	keys := map[string]bool{}
	for _, t := range f.tables {
		keys[t.key] = true
	}
	return keys
}

func (f *tableFS) lookup(path string) *table {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tables[path]
}

func (f *tableFS) link(path string, t *table) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t.links++
	f.tables[path] = t
}

func (f *tableFS) unlink(path string) {
	t := f.lastLink(path)
	if t == nil {
		return
	}
	if o := t.object.Load(); o == nil {
		f.env.disk.remove(t.path)
		f.env.disk.stage(-t.size.Load())
	} else if !f.bequeathed.Load() {
		f.env.disk.forget(o)
	}
}

// lastLink drops a name, and returns its table if that has no other.
func (f *tableFS) lastLink(path string) *table {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.tables[path]
	if t == nil {
		return nil
	}
	delete(f.tables, path)
	t.links--
	if t.links > 0 {
		return nil
	}
	return t
}

// paths returns the tables in a folder.
func (f *tableFS) paths(dir string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var paths []string
	for path := range f.tables {
		if f.PathDir(path) == dir {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

const compactionCategory = "pebble-compaction"

func (f *tableFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	standIn, err := f.FS.Create(path, category)
	if err != nil || !strings.HasSuffix(path, tableSuffix) {
		return standIn, err
	}
	f.mu.Lock()
	paused := f.paused
	f.mu.Unlock()
	if paused != nil && category == compactionCategory {
		_ = wait.For(f.ctx, paused) // after a fault, what is written is dropped
	}
	w := &tableWriter{File: standIn, fs: f, table: new(table)}
	if w.staged, w.table.path, err = f.env.disk.create(); err != nil {
		f.failStaging(err)
	}
	f.link(path, w.table)
	return w, nil
}

func (f *tableFS) failStaging(err error) {
	f.env.disk.purge()
	f.fail(fmt.Errorf("stage a table in the %w: %w", local.ErrDisk, err))
}

func (f *tableFS) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	standIn, err := f.FS.Open(path)
	t := f.lookup(path)
	if err != nil || t == nil {
		return standIn, err
	}
	return &tableReader{File: standIn, fs: f, table: t, sequential: slices.Contains(options, vfs.SequentialReadsOption)}, nil
}

func (f *tableFS) Link(from, to string) error {
	err := f.FS.Link(from, to)
	if t := f.lookup(from); err == nil && t != nil {
		f.link(to, t)
	}
	return err
}

func (f *tableFS) Remove(path string) error {
	f.unlink(path)
	return f.FS.Remove(path)
}

func (f *tableFS) RemoveAll(dir string) error {
	for _, path := range f.paths(dir) {
		f.unlink(path)
	}
	return f.FS.RemoveAll(dir)
}

func (f *tableFS) Stat(path string) (vfs.FileInfo, error) {
	info, err := f.FS.Stat(path)
	if t := f.lookup(path); err == nil && t != nil {
		return sizedInfo{info, t.size.Load()}, nil
	}
	return info, err
}

type sizedInfo struct {
	vfs.FileInfo
	size int64
}

func (i sizedInfo) Size() int64 { return i.size }

// nextKey names a new object. The caller holds mu.
func (f *tableFS) nextKey(suffix string) string {
	f.serial++
	return name{f.epoch, f.serial}.key(f.prefix, suffix)
}

// upload puts a finished table in the bucket, and turns its staged file into a
// cached one. The caller keeps a link to it.
func (f *tableFS) upload(ctx context.Context, t *table) error {
	if t.object.Load() != nil {
		return nil
	}
	if err := f.env.uploads.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer f.env.uploads.Release(1)
	body, err := t.readStaged(f.env.disk)
	if err != nil {
		return err
	}
	f.mu.Lock()
	key := f.nextKey(tableSuffix)
	t.key = key
	f.mu.Unlock()
	if err := f.env.Bucket.Put(ctx, key, body); err != nil {
		return err
	}
	t.object.Store(describe(key, body))
	f.env.disk.stage(-t.size.Load())
	f.env.disk.adopt(piece{key, wholeTable}, localFile{t.path, t.size.Load()})
	return nil
}

func (f *tableFS) uploaded(ctx context.Context, t *table) (*object, error) {
	err := f.upload(ctx, t)
	return t.object.Load(), err
}

func (f *tableFS) writeFile(path string, content []byte) error {
	file, err := f.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func (f *tableFS) readFile(path string) ([]byte, error) {
	file, err := f.FS.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}
