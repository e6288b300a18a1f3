// Package local is a process's folder in the cache directory. Nothing in it is needed to keep data.
//
//	<holder>/lock      locked while the process lives
//	<holder>/ceiling   at or above every timestamp that it has used
//	<holder>/tables/   staged and cached tables
//
// The first two let a restart on the same machine take over without waiting for a lease to run out.
package local

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
)

const (
	// reach is how far ahead the short ceiling is put, and so the most that a restart waits.
	reach = time.Second
	// keepProof is how long a dead holder's ceiling is kept. Without it a successor waits for the lease.
	keepProof = 3 * time.Hour

	lockName, ceilingName, tablesName = "lock", "ceiling", "tables"
)

// ErrDisk marks a failure of the disk that the cache directory is on.
var ErrDisk = errors.New("cache directory")

// A Folder implements lease.Machine.
type Folder struct {
	root, holder string
	logger       *slog.Logger

	ceiling atomic.Int64
	mu      sync.Mutex // held while the files are written
	lock    *flock.Flock
	file    *os.File
}

// Open makes the folder of holder, a ULID, and clears away what dead processes left under root.
func Open(root, holder string, logger *slog.Logger) (*Folder, error) {
	f := &Folder{root: root, holder: holder, logger: logger}
	f.lock = flock.New(f.path(holder, lockName))
	f.sweep()
	err := os.MkdirAll(f.Tables(), 0o700)
	if err == nil {
		err = f.lock.Lock()
	}
	// The ceiling comes after the lock, so a folder that has one and is not locked is a dead holder's.
	if err == nil {
		f.file, err = os.OpenFile(f.path(holder, ceilingName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cache directory %s: %w", root, errors.Join(err, f.lock.Close()))
	}
	return f, nil
}

func (f *Folder) path(holder, name string) string { return filepath.Join(f.root, holder, name) }

// Tables returns the folder for staged and cached tables.
func (f *Folder) Tables() string { return f.path(f.holder, tablesName) }

// Cover implements lease.Machine. A busy process raises the ceiling in the background, ahead of need.
func (f *Folder) Cover(t hlc.Timestamp) error {
	if ceiling := hlc.Timestamp(f.ceiling.Load()); t <= ceiling {
		if ceiling.Sub(t) < reach/2 && f.mu.TryLock() {
			go func() {
				defer f.mu.Unlock()
				if err := f.raise(t); err != nil {
					f.logger.Warn("the short ceiling was not raised ahead of need", "error", err)
				}
			}()
		}
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.raise(t)
}

func (f *Folder) raise(t hlc.Timestamp) error {
	if t.Add(reach/2) <= hlc.Timestamp(f.ceiling.Load()) {
		return nil
	}
	ceiling := t.Add(reach)
	// A write in place needs no free space, and a torn one fails its checksum and proves nothing.
	if err := f.write(f.file, ceiling); err != nil {
		return fmt.Errorf("%w %s: %w", ErrDisk, f.root, err)
	}
	f.ceiling.Store(int64(ceiling))
	return nil
}

func (f *Folder) write(file *os.File, ceiling hlc.Timestamp) error {
	if _, err := file.WriteAt(codec.Frame(f.holder, binary.BigEndian.AppendUint64(nil, uint64(ceiling))), 0); err != nil {
		return err
	}
	return file.Sync()
}

// Mend makes the folder again if someone has cleared the cache directory.
func (f *Folder) Mend() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	ceilingPath := f.path(f.holder, ceilingName)
	_, lockErr := os.Stat(f.path(f.holder, lockName))
	_, ceilingErr := os.Stat(ceilingPath)
	if lockErr == nil && ceilingErr == nil {
		return nil
	}
	// With a ceiling beside it, a lock that is not held yet would prove this process dead.
	if err := errors.Join(os.RemoveAll(ceilingPath), os.MkdirAll(f.Tables(), 0o700), f.lock.Close()); err != nil {
		return err
	}
	if err := f.lock.Lock(); err != nil {
		return err
	}
	// An empty ceiling would say that it has used no timestamp, so the file gets its name last.
	file, err := os.OpenFile(ceilingPath+".new", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = f.write(file, hlc.Timestamp(f.ceiling.Load()))
	if err == nil {
		err = os.Rename(file.Name(), ceilingPath)
	}
	if err == nil {
		f.file, file = file, f.file
	}
	return errors.Join(err, file.Close())
}

// Dead implements lease.Machine. Whatever goes wrong here only means that there is no proof.
func (f *Folder) Dead(holder string) (hlc.Timestamp, bool) {
	if !f.gone(holder) {
		return 0, false
	}
	body, err := os.ReadFile(f.path(holder, ceilingName))
	if err != nil {
		return 0, false
	}
	if len(body) == 0 {
		return 0, true // it used no timestamp
	}
	payload, err := codec.Unframe(holder, body)
	if err != nil || len(payload) != 8 {
		return 0, false
	}
	return hlc.Timestamp(binary.BigEndian.Uint64(payload)), true
}

func (f *Folder) gone(holder string) bool {
	if _, err := ulid.ParseStrict(holder); err != nil {
		return false
	}
	if _, err := os.Stat(f.path(holder, ceilingName)); err != nil {
		return false
	}
	// The lock is shared, so that two who ask at once do not take each other for the
	// holder. It is not created: one made anew says nothing of who holds the old one.
	lock := flock.New(f.path(holder, lockName), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	return errors.Join(err, lock.Close()) == nil && free
}

func (f *Folder) sweep() {
	folders, err := os.ReadDir(f.root)
	for _, folder := range folders {
		if !f.gone(folder.Name()) {
			continue
		}
		doomed := f.path(folder.Name(), tablesName)
		info, statErr := os.Stat(f.path(folder.Name(), ceilingName))
		if statErr == nil && time.Since(info.ModTime()) > keepProof {
			doomed = filepath.Dir(doomed)
		}
		err = errors.Join(err, os.RemoveAll(doomed))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.logger.Warn("dead processes' caches were not all removed", "error", err)
	}
}

// Close removes the folder. Unless every lease was released, it leaves the proof of death.
func (f *Folder) Close(released bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	doomed := f.Tables()
	if released {
		doomed = filepath.Dir(doomed)
	}
	return errors.Join(f.file.Close(), f.lock.Close(), os.RemoveAll(doomed))
}
