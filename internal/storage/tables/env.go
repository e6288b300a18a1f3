// Package tables runs Pebble with its sstables in the bucket, behind a bounded local cache.
//
// Pebble's own log is off and its other files live in memory. New tables are
// staged on local disk, where most are compacted away before a checkpoint uploads
// the rest. Pebble never writes to or deletes from the bucket by itself.
package tables

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/bucket"
)

const (
	// A table is read whole into memory for upload.
	tableSize       = 8 << 20
	parallelUploads = 4
	openTables      = 1000
)

// Resources are what an Env may use.
type Resources struct {
	Bucket bucket.Client
	// TableBucket returns where a table is read from, and that store's name if a branch borrows it.
	TableBucket func(ctx context.Context, key string) (_ bucket.Client, lender string, _ error)
	// Disk and Dir hold staged and cached tables, up to about DiskBytes.
	Disk      vfs.FS
	Dir       string
	DiskBytes int64
	// MemoryBytes is shared by the block cache, the memtables and the owners' caches. Each open LSM takes 512 KiB on top.
	MemoryBytes int64
	Comparer    *pebble.Comparer
	// Properties are noted of each block of a table.
	Properties []func() pebble.BlockPropertyCollector
	Logger     *slog.Logger
}

// An Env is the caches that a process's LSMs share.
type Env struct {
	Resources
	*memory
	disk    *disk
	files   *pebble.FileCache
	uploads *semaphore.Weighted
}

// NewEnv makes the caches.
func NewEnv(r Resources) *Env {
	return &Env{
		Resources: r,
		memory:    newMemory(r.MemoryBytes),
		disk:      newDisk(r.Disk, r.Dir, r.DiskBytes, r.Logger),
		files:     pebble.NewFileCache(4, openTables),
		uploads:   semaphore.NewWeighted(parallelUploads),
	}
}

// Spare is the memory that an LSM's owner may take for a cache of its own.
// Together they get half as much as the block cache, and a quarter of what the memtables leave of their share.
func (e *Env) Spare() int64 {
	unused := max(0, e.tableShare-e.granted.Load())
	return (e.ownerShare + unused/4) / max(1, e.lsms.Load())
}

// BlockReads returns how many blocks of tables have been found in memory, and how many have not.
func (e *Env) BlockReads() (hits, misses int64) {
	m := e.blocks.Metrics()
	return m.Hits, m.Misses
}

// TestDisk returns nil if the local disk takes a table.
func (e *Env) TestDisk() error {
	path, err := e.disk.write(make([]byte, tableSize))
	if err == nil {
		e.disk.remove(path)
	}
	return err
}

// Close frees the caches, once every LSM is closed.
func (e *Env) Close() {
	e.files.Unref()
	e.blocks.Unref()
}

func (e *Env) pebbleOptions(fs *tableFS, compactions *scheduler, readOnly bool) *pebble.Options {
	o := &pebble.Options{
		FS:                      fs,
		Cache:                   e.blocks,
		FileCache:               e.files,
		Comparer:                e.Comparer,
		BlockPropertyCollectors: e.Properties,
		Logger:                  pebbleLogger{e.Logger},
		FormatMajorVersion:      pebble.FormatTableFormatV6,
		DisableWAL:              true,
		MemTableSize:            memTableSize,
		// Each checkpoint copies the manifest, so it is kept short.
		MaxManifestFileSize: 1,
		// Statistics would read from every table at each open.
		DisableTableStats:           true,
		DisableAutomaticCompactions: readOnly,
		// Pebble's write stall cannot be cancelled. LSM.Settle pushes back in its place.
		L0StopWritesThreshold: 1 << 30,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if !errors.Is(err, pebble.ErrCancelledCompaction) {
					fs.fail(err)
				}
			},
			// What comes from the bucket is verified on its way in, so the fault is local and a reopen mends it.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				fs.fail(fmt.Errorf("the local copy of a table is corrupt: %w", info.Details))
			},
		},
	}
	o.Experimental.CompactionScheduler = compactions
	o.Experimental.ReadSamplingMultiplier = -1
	// After one failed read, an excise can drop live keys and report success.
	o.Experimental.EnableDeleteOnlyCompactionExcises = func() bool { return false }
	o.Local.ReadaheadConfig = objstorageprovider.NewReadaheadConfig()
	o.Local.ReadaheadConfig.Set(objstorageprovider.FadviseSequential, objstorageprovider.NoReadahead)
	for i := range o.Levels {
		o.Levels[i] = pebble.LevelOptions{BlockSize: 16 << 10, FilterPolicy: bloom.FilterPolicy(10)}
		o.TargetFileSizes[i] = tableSize
	}
	return o
}

type pebbleLogger struct{ logger *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) { l.logger.Debug(fmt.Sprintf(format, args...)) }

func (l pebbleLogger) Errorf(format string, args ...any) { l.logger.Warn(fmt.Sprintf(format, args...)) }

// Fatalf must not return. No fault of disk or bucket leads here, only a broken invariant of Pebble's.
func (l pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
