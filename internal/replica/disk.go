package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/wait"
)

const (
	// The file is written afresh once it has grown by rewriteBytes, and has doubled.
	rewriteBytes = 16 << 20
	repairPause  = 5 * time.Second
	// A disk whose sync has lasted for stuckAfter counts as one that has failed.
	stuckAfter = 3 * time.Second
)

// A Folder is where a node keeps its replica file.
type Folder struct {
	FS  vfs.FS
	Dir string
}

// A disk is a node's shares of all cells, in memory and in one file that one loop syncs.
type disk struct {
	Folder
	// id is made with the file, so that one that was emptied counts in no view.
	id     ulid.ULID
	logger *slog.Logger
	lock   io.Closer
	dirty  wait.Signal

	file      *file // the loop's; nil after a failure
	rewriteAt int64

	mu      sync.Mutex // guards what follows
	shares  map[uint64]*share
	pending *round
	syncing time.Time // since when, or zero
	err     error
	deleted bool // the file has gone from the folder, and is to be made again
}

// A round is the records of one sync.
type round struct {
	records codec.Encoder
	done    chan struct{}
	err     error // set before done is closed
}

func newRound() *round { return &round{done: make(chan struct{})} }

// openDisk returns nil if there is no file, and none is wanted.
func openDisk(folder Folder, wanted bool, logger *slog.Logger) (*disk, error) {
	if _, err := folder.FS.Stat(folder.FS.PathJoin(folder.Dir, fileName)); !wanted && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	d := &disk{Folder: folder, logger: logger, dirty: wait.NewSignal(), pending: newRound()}
	err := d.makeDir()
	if err != nil {
		return nil, d.named(err)
	}
	if d.lock, err = d.FS.Lock(d.FS.PathJoin(d.Dir, lockName)); err != nil {
		return nil, d.named(fmt.Errorf("it cannot be locked, so a node of the same name may be running: %w", err))
	}
	// Writing it afresh drops a torn frame, and syncs what the last process had only written.
	if err = d.load(); err == nil {
		err = d.rewrite(d.everything())
	}
	if err != nil {
		return nil, d.named(errors.Join(err, d.lock.Close()))
	}
	return d, nil
}

func (d *disk) named(err error) error { return fmt.Errorf("replica folder %s: %w", d.Dir, err) }

// makeDir takes its new folders away again if it cannot sync them. The next start would find them, and
// its own sync could succeed though the kernel has dropped them.
func (d *disk) makeDir() error {
	var missing []string // the deepest first
	for dir := d.Dir; dir != d.FS.PathDir(dir); dir = d.FS.PathDir(dir) {
		if _, err := d.FS.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, dir)
		}
	}
	if err := d.FS.MkdirAll(d.Dir, 0o700); err != nil {
		return err
	}
	err := d.syncParents()
	if err != nil {
		for _, dir := range missing {
			err = errors.Join(err, d.FS.Remove(dir))
		}
	}
	return err
}

// syncParents syncs the folders above, any of which may be new. One that cannot be read is not.
func (d *disk) syncParents() error {
	for dir := d.Dir; dir != d.FS.PathDir(dir); dir = d.FS.PathDir(dir) {
		if err := syncDir(d.FS, d.FS.PathDir(dir)); errors.Is(err, fs.ErrPermission) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (d *disk) load() error {
	path := d.FS.PathJoin(d.Dir, fileName)
	data, err := readFile(d.FS, path)
	if err == nil {
		d.id, d.shares, err = decodeShares(data)
	}
	switch {
	case errors.Is(err, codec.ErrDamaged):
		d.logger.Error("the replica file is damaged, and is set aside: this node starts as one with an empty disk", "file", path, "error", err)
		err = d.FS.Rename(path, d.FS.PathJoin(d.Dir, damagedFileName))
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	default:
		return err
	}
	d.id, d.shares = ulid.Make(), map[uint64]*share{}
	return err
}

func decodeShares(data []byte) (ulid.ULID, map[uint64]*share, error) {
	id, payloads, err := decodeFile(data)
	shares := map[uint64]*share{}
	for _, payload := range payloads {
		d := codec.NewDecoder(payload)
		for d.More() {
			cell, change := decodeShare(d)
			if shares[cell] == nil {
				shares[cell] = new(share)
			}
			if err := shares[cell].take(change); err != nil {
				d.Fail(err)
			}
		}
		if err := d.Finish(); err != nil {
			return id, nil, codec.Damaged(fileName, err)
		}
	}
	return id, shares, err
}

// everything is called with mu held.
func (d *disk) everything() (records codec.Encoder) {
	for cell, s := range d.shares {
		s.encode(&records, cell)
	}
	return records
}

func (d *disk) rewrite(everything []byte) (err error) {
	if err := d.closeFile(); err != nil {
		return err
	}
	d.file, err = createFile(d.FS, d.Dir, d.id, everything)
	d.rewriteAt = int64(len(everything) + max(len(everything), rewriteBytes))
	return err
}

func (d *disk) closeFile() error {
	f := d.file
	d.file = nil
	if f == nil {
		return nil
	}
	return f.handle.Close()
}

// share is called with mu held.
func (d *disk) share(cell uint64) *share {
	if d.shares[cell] == nil {
		d.shares[cell] = new(share)
	}
	return d.shares[cell]
}

// trouble returns why the disk takes no orders. The caller holds mu.
func (d *disk) trouble() error {
	if !d.syncing.IsZero() && time.Since(d.syncing) > stuckAfter {
		return d.named(fmt.Errorf("a sync has not ended in %s", stuckAfter))
	}
	return d.err
}

// write takes a change, and returns the round that syncs it and all before it. The caller holds mu.
func (d *disk) write(cell uint64, change share) (*round, error) {
	s := d.share(cell)
	if err := s.take(change); err != nil {
		return nil, err
	}
	// A beat may have moved it, and is not in the file.
	change.stored = s.stored
	change.encode(&d.pending.records, cell)
	d.dirty.Raise()
	return d.pending, nil
}

// run syncs until ctx ends. A disk that fails is out of use until the whole file has been written again.
func (d *disk) run(ctx context.Context) {
	for wait.For(ctx, d.dirty) == nil {
		if err := d.sync(); err != nil {
			d.logger.Warn("this node can be no replica", "error", errors.Join(err, d.closeFile()), "retry_in", repairPause)
			_ = wait.Sleep(ctx, repairPause) // the loop looks at ctx
			d.dirty.Raise()
		}
	}
}

func (d *disk) sync() error {
	d.mu.Lock()
	r := d.pending
	d.pending = newRound()
	d.syncing = time.Now()
	deleted := d.deleted
	afresh := deleted || d.file == nil || d.file.end > d.rewriteAt
	if afresh {
		r.records = d.everything()
	}
	d.mu.Unlock()
	switch {
	case deleted:
		r.err = d.remake(r.records)
	case afresh:
		r.err = d.rewrite(r.records)
	case len(r.records) > 0:
		r.err = d.file.append(r.records)
	}
	if r.err != nil {
		r.err = d.named(r.err)
	}
	d.mu.Lock()
	d.err = r.err
	d.syncing = time.Time{}
	if deleted && r.err == nil {
		d.deleted = false
	}
	d.mu.Unlock()
	close(r.done)
	return r.err
}

func (d *disk) mend() {
	if _, err := d.FS.Stat(d.FS.PathJoin(d.Dir, fileName)); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deleted = true
	d.dirty.Raise()
}

// remake is rewrite for a folder that may have been deleted, with its lock. Memory has all that the file had.
func (d *disk) remake(everything []byte) error {
	d.logger.Warn("the replica file has been deleted, and is written again: do not clear the cache directory of a node with replicas", "folder", d.Dir)
	if err := d.makeDir(); err != nil {
		return err
	}
	if _, err := d.FS.Stat(d.FS.PathJoin(d.Dir, lockName)); errors.Is(err, fs.ErrNotExist) {
		// The old lock goes first, since a process cannot hold two of one name.
		old := d.lock
		d.lock = io.NopCloser(nil)
		closeErr := old.Close()
		lock, err := d.FS.Lock(d.FS.PathJoin(d.Dir, lockName))
		if err != nil {
			return errors.Join(err, closeErr)
		}
		d.lock = lock
	}
	return d.rewrite(everything)
}

// close is called once run has returned.
func (d *disk) close() error { return errors.Join(d.closeFile(), d.lock.Close()) }
