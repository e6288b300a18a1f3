//go:build unix

package ledger

import (
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/kernel"
)

// A failingDisk knows what a power cut would leave of one log. As on Linux, what a failed
// sync was to write stays readable and counts as clean, so a later sync succeeds without it.
type failingDisk struct {
	t    *testing.T
	path string

	mu sync.Mutex
	// The syncs of files and of folders fail with these.
	fileError, folderError error
	// files are kept open, so that no inode's number is used twice.
	files map[uint64]*cachedFile
	// named is the file that the folder has on the disk, and cleanName the one that it had at its last sync.
	named, cleanName *cachedFile
}

type cachedFile struct {
	*os.File
	durable []byte
	// clean is how much of it no sync will write again.
	clean int
}

func newFailingDisk(t *testing.T) *failingDisk {
	return &failingDisk{t: t, path: newPath(t), files: map[uint64]*cachedFile{}}
}

func (d *failingDisk) fail(files, folders error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fileError, d.folderError = files, folders
}

func inode(info os.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (d *failingDisk) sync(f *os.File) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	info, err := f.Stat()
	if err != nil {
		return err
	} else if info.IsDir() {
		return d.syncFolder()
	}
	cached := d.files[inode(info)]
	if cached == nil {
		reader, err := os.Open(f.Name())
		if err != nil {
			return err
		}
		d.t.Cleanup(func() { require.NoError(d.t, reader.Close()) })
		cached = &cachedFile{File: reader}
		d.files[inode(info)] = cached
	}
	data := make([]byte, info.Size())
	if _, err := cached.ReadAt(data, 0); err != nil {
		return err
	}
	// A file whose name is not yet the log's is written from its start.
	if cached != d.cleanName {
		cached.durable, cached.clean = nil, 0
	}
	dirty := data[cached.clean:]
	if d.fileError != nil {
		clear(dirty)
	}
	cached.durable, cached.clean = append(cached.durable, dirty...), len(data)
	return d.fileError
}

func (d *failingDisk) syncFolder() error {
	info, err := os.Stat(d.path)
	if err != nil {
		return err
	}
	current := d.files[inode(info)]
	if current != d.cleanName && d.folderError == nil {
		d.named = current
	}
	d.cleanName = current
	return d.folderError
}

func (d *failingDisk) open() (Log, error)    { return openFile(disk{d.sync}, d.path, nil) }
func (d *failingDisk) observe() (Log, error) { return observeFile(disk{d.sync}, d.path) }

// requireDurable checks that a commit would be there after a power cut.
func (d *failingDisk) requireDurable(id kernel.ID) {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	require.Equal(d.t, committed, open(d.t, saved(d.t, d.named.durable)).lookup(id))
}

func onEachErrno(t *testing.T, test func(*failingDisk, error)) {
	for _, errno := range []error{syscall.EIO, syscall.EROFS} {
		t.Run(errno.Error(), func(t *testing.T) { test(newFailingDisk(t), errno) })
	}
}

// failCommit leaves a commit that can be read from the file, and that neither the file nor the folder has on the disk.
func (d *failingDisk) failCommit(errno error) (Log, kernel.ID) {
	log, err := d.open()
	require.NoError(d.t, err)
	id := log.Self()
	id.Minted = 1
	d.fail(errno, nil)
	_, err = log.Decide(d.t.Context(), Entry{ID: id, Outcome: kernel.Committed})
	require.ErrorIs(d.t, err, errno)
	_, err = log.Lookup(d.t.Context(), id)
	require.ErrorIs(d.t, err, errno)
	d.fail(nil, errno)
	_, err = log.Decide(d.t.Context(), Entry{ID: id, Outcome: kernel.Aborted})
	require.ErrorIs(d.t, err, errno)
	return log, id
}

func TestAfterAFailedSyncADecisionIsGivenOnlyOnceItIsDurable(t *testing.T) {
	onEachErrno(t, func(d *failingDisk, errno error) {
		log, id := d.failCommit(errno)
		d.fail(nil, nil)
		verdict, err := log.Lookup(t.Context(), id)
		require.NoError(d.t, err)
		require.Equal(d.t, committed, verdict)
		d.requireDurable(id)
		require.NoError(d.t, log.Close())
	})
}

func TestTheNextToOpenTheLogMakesDurableWhatItReads(t *testing.T) {
	for name, reopen := range map[string]func(*failingDisk) (Log, error){"coordinator": (*failingDisk).open, "observer": (*failingDisk).observe} {
		t.Run(name, func(t *testing.T) {
			onEachErrno(t, func(d *failingDisk, errno error) {
				log, id := d.failCommit(errno)
				require.ErrorIs(d.t, log.Close(), errno)
				for _, failures := range [][2]error{{errno, nil}, {nil, errno}} {
					d.fail(failures[0], failures[1])
					_, err := reopen(d)
					require.ErrorIs(d.t, err, errno, "%v", failures)
				}

				d.fail(nil, nil)
				log, err := reopen(d)
				require.NoError(d.t, err)
				verdict, err := log.Lookup(t.Context(), id)
				require.NoError(d.t, err)
				require.Equal(d.t, committed, verdict)
				d.requireDurable(id)
				require.NoError(d.t, log.Close())
			})
		})
	}
}

func TestAnObserverKeepsTheOwnerAndTheMode(t *testing.T) {
	path, owner := saved(t, open(t, newPath(t)).image()), os.Geteuid()
	if owner == 0 {
		owner = 65534
	}
	require.NoError(t, os.Chown(path, owner, -1))
	require.NoError(t, os.Chmod(path, 0o640))
	observer, err := ObserveFile(path)
	require.NoError(t, err)
	require.NoError(t, observer.Close())
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.EqualValues(t, owner, info.Sys().(*syscall.Stat_t).Uid)
	require.EqualValues(t, 0o640, info.Mode())
}
