package tables

import (
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A piece is a chunk of a table in the bucket, or all of it.
type piece struct {
	key   string
	chunk int
}

const wholeTable = -1

type localFile struct {
	path string
	size int64
}

// disk accounts for local space. Cached pieces make way for staged tables, which have no other copy.
type disk struct {
	fs     vfs.FS
	dir    string
	limit  int64
	logger *slog.Logger
	serial atomic.Uint64

	mu     sync.Mutex
	pieces *simplelru.LRU[piece, localFile]
	cached int64
	staged int64
	// evicted files are removed by unlock.
	evicted []string
}

func newDisk(fs vfs.FS, dir string, limit int64, logger *slog.Logger) *disk {
	d := &disk{fs: fs, dir: dir, limit: limit, logger: logger}
	// The only error is for a size below one.
	d.pieces, _ = simplelru.NewLRU(math.MaxInt, func(_ piece, file localFile) {
		d.cached -= file.size
		d.evicted = append(d.evicted, file.path)
	})
	return d
}

// unlock removes files only once it has let go, since every cached read needs the lock.
func (d *disk) unlock() {
	evicted := d.evicted
	d.evicted = nil
	d.mu.Unlock()
	for _, path := range evicted {
		d.remove(path)
	}
}

func (d *disk) create() (vfs.File, string, error) {
	path := d.fs.PathJoin(d.dir, strconv.FormatUint(d.serial.Add(1), 10))
	file, err := d.fs.Create(path, vfs.WriteCategoryUnspecified)
	if errors.Is(err, fs.ErrNotExist) {
		// Someone has cleared the cache directory: see TestANodeWhoseCacheIsClearedMakesItsFoldersAgain.
		if err := d.fs.MkdirAll(d.dir, 0o700); err != nil {
			return nil, path, err
		}
		file, err = d.fs.Create(path, vfs.WriteCategoryUnspecified)
	}
	return file, path, err
}

// write makes a file, and leaves none after a failure.
func (d *disk) write(data []byte) (path string, _ error) {
	file, path, err := d.create()
	if err == nil {
		_, err = file.Write(data)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		d.remove(path)
	}
	return path, err
}

// purge drops every cached piece, since they may be what has filled the disk.
func (d *disk) purge() {
	d.mu.Lock()
	defer d.unlock()
	d.pieces.Purge()
}

func (d *disk) remove(path string) {
	if err := d.fs.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.logger.Warn("a cache file was not removed", "error", err)
	}
}

func (d *disk) readFile(path string, p []byte, offset int64) error {
	file, err := d.fs.Open(path)
	if err != nil {
		return err
	}
	_, err = file.ReadAt(p, offset)
	return errors.Join(err, file.Close())
}

// stage counts bytes into or out of staging.
func (d *disk) stage(bytes int64) {
	d.mu.Lock()
	defer d.unlock()
	d.staged += bytes
	d.evict()
}

// crowded reports whether staged tables take more than their half of the space.
func (d *disk) crowded() bool {
	d.mu.Lock()
	defer d.unlock()
	return d.staged > d.limit/2
}

func (d *disk) evict() {
	for d.cached > 0 && d.cached+d.staged > d.limit {
		d.pieces.RemoveOldest()
	}
}

// adopt makes a file that exists the cached copy of a piece.
func (d *disk) adopt(key piece, file localFile) {
	d.mu.Lock()
	defer d.unlock()
	d.pieces.Remove(key)
	d.pieces.Add(key, file)
	d.cached += file.size
	d.evict()
}

// put caches a piece. A disk that is full only makes reads slower.
func (d *disk) put(key piece, data []byte) {
	path, err := d.write(data)
	if err != nil {
		d.logger.Warn("part of a table was not cached", "error", err)
		return
	}
	d.adopt(key, localFile{path, int64(len(data))})
}

func (d *disk) has(key piece) bool {
	d.mu.Lock()
	defer d.unlock()
	return d.pieces.Contains(key)
}

// read reports whether it filled p from the cache. A file that was evicted or deleted meanwhile is a miss.
func (d *disk) read(key piece, p []byte, offset int64) bool {
	d.mu.Lock()
	file, ok := d.pieces.Get(key)
	d.mu.Unlock()
	return ok && d.readFile(file.path, p, offset) == nil
}

// forget drops all that is cached of a table.
func (d *disk) forget(o *object) {
	d.mu.Lock()
	defer d.unlock()
	for chunk := wholeTable; chunk < len(o.sums); chunk++ {
		d.pieces.Remove(piece{o.key, chunk})
	}
}
