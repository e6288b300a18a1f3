package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
)

// slack is how many dead records a file may have beyond as many as it has live ones.
const slack = 1 << 15

var errClosed = errors.New("the decision log is closed")

// file is a log in a local file. One goroutine writes it, and all who wait meanwhile share its next sync.
type file struct {
	disk disk
	path string
	self kernel.ID
	lock *flock.Flock
	wake wait.Signal
	done chan struct{}

	// These are the writer's. After a failure out is nil: what the disk holds is not known until all is written afresh.
	out    *os.File
	layout layout

	mu     sync.Mutex
	table  table
	next   *round
	last   *round // the latest that a decision depends on
	closed bool
}

// A round is one sync. When it has succeeded, all that was decided before it began is durable.
type round struct {
	records []record
	done    chan struct{}
	err     error
}

func newRound() *round { return &round{done: make(chan struct{})} }

// lockFile also returns the path that is to be used. The file is replaced by renaming, which would break a link to it.
func lockFile(path string, create bool) (string, *flock.Flock, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	} else if _, linkErr := os.Readlink(path); linkErr == nil || !create || !errors.Is(err, fs.ErrNotExist) {
		return "", nil, err
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", nil, err
	}
	// A missing directory may be a disk that is not mounted, where a new log would hide the real one.
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return "", nil, fmt.Errorf("its directory must exist: %w", err)
	}
	lock := flock.New(path + ".lock")
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = errors.New("it is in use by a running domain, which resolves what is in doubt by itself")
	}
	return path, lock, err
}

// OpenFile locks the log at path, creating it if need be, and starts a new epoch in it.
func OpenFile(path string, participants []string) (Log, error) {
	return openFile(realDisk, path, participants)
}

func openFile(disk disk, path string, participants []string) (Log, error) {
	path, lock, err := lockFile(path, true)
	if err != nil {
		return nil, err
	}
	f := &file{disk: disk, path: path, lock: lock, wake: wait.NewSignal(), done: make(chan struct{}), next: newRound()}
	if err := f.load(participants); err != nil {
		return nil, errors.Join(err, f.lock.Unlock())
	}
	go f.run()
	return f, nil
}

// load writes the file again, since a process that was killed may have left records that were never synced.
func (f *file) load(participants []string) error {
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		f.table, err = newTable(rand.Uint32()), nil
	} else if err == nil {
		f.table, err = decodeFile(data)
	}
	if err != nil {
		return err
	}
	if err := f.table.start(participants); err != nil {
		return err
	}
	f.self = f.table.id(Mark{Epoch: f.table.guard.Epoch})
	return f.rewrite(&f.table)
}

func (f *file) Self() kernel.ID { return f.self }

func (f *file) Lookup(ctx context.Context, id kernel.ID) (Verdict, error) {
	return f.durably(ctx, func() (Verdict, *record, error) {
		verdict, err := f.table.lookup(id)
		return verdict, nil, err
	})
}

func (f *file) Decide(ctx context.Context, entry Entry) (Verdict, error) {
	return f.durably(ctx, func() (Verdict, *record, error) { return f.table.decide(entry) })
}

// durably answers once the state that the answer reflects is on the disk.
func (f *file) durably(ctx context.Context, answer func() (Verdict, *record, error)) (Verdict, error) {
	verdict, r, err := f.join(answer)
	if err != nil || r == nil {
		return verdict, err
	}
	if err := wait.For(ctx, r.done); err != nil {
		return Verdict{}, err
	}
	return verdict, r.err
}

func (f *file) join(answer func() (Verdict, *record, error)) (Verdict, *round, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return Verdict{}, nil, errClosed
	}
	verdict, added, err := answer()
	if added != nil {
		f.next.records = append(f.next.records, *added)
	}
	if added != nil || f.last != nil && f.last.err != nil {
		f.last = f.next
		f.wake.Raise()
	}
	return verdict, f.last, err
}

func (f *file) run() {
	defer close(f.done)
	for closed := false; !closed; {
		<-f.wake
		f.mu.Lock()
		r := f.next
		f.next, closed = newRound(), f.closed
		var whole *table
		// Records that come with a header cannot pass for a torn tail, so a log that is closed is written whole.
		if closed || f.out == nil || f.layout.count > 2*f.table.records.Len()+slack {
			whole = f.table.snapshot()
		}
		f.mu.Unlock()

		var err error
		if whole != nil {
			err = f.rewrite(whole)
		} else if len(r.records) > 0 {
			err = f.write(f.layout.appendGroup(nil, r.records))
		}
		f.mu.Lock()
		r.err = err
		f.mu.Unlock()
		close(r.done)
	}
}

func (f *file) write(data []byte) error {
	_, err := f.out.Write(data)
	if err == nil {
		err = f.disk.sync(f.out)
	}
	if err != nil {
		return errors.Join(err, f.release())
	}
	return nil
}

func (f *file) release() error {
	out := f.out
	f.out = nil
	if out == nil {
		return nil
	}
	return out.Close()
}

func (f *file) rewrite(t *table) (err error) {
	if err := f.release(); err != nil {
		return err
	}
	var data []byte
	data, f.layout = encodeFile(t)
	f.out, err = f.disk.replace(f.path, data, nil)
	return err
}

func (f *file) Expired(_ context.Context, before int64) iter.Seq2[[]Entry, error] {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.table.snapshot().expired(before)
}

// Forget need not be durable. If it is lost the entries come back, and a new epoch refuses all that the horizon did.
func (f *file) Forget(_ context.Context, entries []Entry) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.table.forget(entries)
	f.wake.Raise()
	return nil
}

func (f *file) Close() error {
	f.mu.Lock()
	last := f.next
	f.closed = true
	f.wake.Raise()
	f.mu.Unlock()
	<-f.done
	if err := errors.Join(last.err, f.release(), f.lock.Unlock()); err != nil {
		return fmt.Errorf("close %s: %w", f.path, err)
	}
	return nil
}
