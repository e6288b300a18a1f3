package lease

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
)

// settlePause is how long a tenure waits before it tries again to free a lease that it does not use.
const settlePause = 500 * time.Millisecond

// leases are those that name a tenure, or may.
type leases struct {
	// doubted is raised when one may name the tenure, and has no user.
	doubted wait.Signal

	mu      sync.Mutex
	entries map[string]*entry // by key
}

// An entry has at most one of held and doubt.
type entry struct {
	// turn is held while the lease is written. Otherwise the tenure could free a lease that it has just taken again.
	turn *semaphore.Weighted

	// Under the leases' mu:
	held  *Lease
	doubt *doubt
}

// A doubt is a write to a lease that has failed, and may have landed or may yet.
//
// The lease would then name a healthy node that does not serve the cell, and would never run
// out: see TestTrapAReleaseFails and TestTrapACancelledTakeoverLandsLate.
type doubt struct {
	record Record
	// replaces is the version that a takeover was to replace. While that is stored, the takeover may still land.
	replaces bucket.Version
	// clean and whole are what a release is to say.
	clean, whole bool
}

func newLeases() *leases { return &leases{doubted: wait.NewSignal(), entries: map[string]*entry{}} }

func (all *leases) lock(ctx context.Context, key string) (*entry, error) {
	all.mu.Lock()
	e := all.entries[key]
	if e == nil {
		e = &entry{turn: semaphore.NewWeighted(1)}
		all.entries[key] = e
	}
	all.mu.Unlock()
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	return e, nil
}

func (all *leases) unlock(e *entry) {
	if all.doubtOf(e) != nil {
		all.doubted.Raise()
	}
	e.turn.Release(1)
}

func (all *leases) set(e *entry, held *Lease, d *doubt) {
	all.mu.Lock()
	defer all.mu.Unlock()
	e.held = held
	e.doubt = d
}

func (all *leases) doubtOf(e *entry) *doubt {
	all.mu.Lock()
	defer all.mu.Unlock()
	return e.doubt
}

func (all *leases) doubtful() (keys []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key, e := range all.entries {
		if e.doubt != nil {
			keys = append(keys, key)
		}
	}
	return keys
}

func (all *leases) allReleased() bool { return all.releasedBut(nil) }

func (all *leases) releasedBut(spared *entry) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, e := range all.entries {
		if e != spared && (e.held != nil || e.doubt != nil) {
			return false
		}
	}
	return true
}

// reporters returns, by cell, what says how far its log is complete.
func (all *leases) reporters() map[uint64]func() hlc.Timestamp {
	all.mu.Lock()
	defer all.mu.Unlock()
	byCell := map[uint64]func() hlc.Timestamp{}
	for _, e := range all.entries {
		if e.held == nil {
			continue
		}
		if r := e.held.reporter.Load(); r != nil {
			byCell[r.cell] = r.complete
		}
	}
	return byCell
}

// settleDoubts keeps releasing the leases that are in doubt, until the tenure is lost. Its end then frees them.
func (t *Tenure) settleDoubts() {
	for wait.For(t.life, t.leases.doubted) == nil {
		if err := wait.Sleep(t.life, settlePause); err != nil {
			return
		}
		for _, key := range t.leases.doubtful() {
			if err := t.settle(t.life, key); err != nil && t.life.Err() == nil {
				t.holder.Logger.Warn("a lease that is not in use has not been released yet", "error", err)
			}
		}
	}
}

func (t *Tenure) settle(ctx context.Context, key string) error {
	entry, err := t.leases.lock(ctx, key)
	if err != nil {
		return err
	}
	defer t.leases.unlock(entry)
	d := t.leases.doubtOf(entry)
	if d == nil {
		return nil
	}
	_, err = bucket.UpdateText(ctx, t.holder.Bucket, key, Read, func(current bucket.Text[Record]) (Record, error) { return t.undo(d, current) })
	if err != nil && !errors.Is(err, errSettled) {
		return err
	}
	t.leases.set(entry, nil, nil)
	return nil
}

// undo returns the released lease, or errSettled if the stored one does not name the tenure and never will.
func (t *Tenure) undo(d *doubt, current bucket.Text[Record]) (Record, error) {
	r := current.Value
	switch {
	case r.Tenure == t.key && r.State == Active:
		r.Complete = max(r.Complete, d.record.Complete)
	case current.Version == d.replaces:
		r = d.record
	default:
		return r, errSettled
	}
	// The tenure has used nothing above its own ceiling, however far a bad clock has run on since.
	r = r.released(min(t.holder.Clock.Now(), t.window.Load().Ceiling))
	r.Clean = d.clean && r.Format >= format2
	r.Whole = d.whole
	return r, nil
}
