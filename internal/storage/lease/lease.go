package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
)

// maxSkew is the longest that a successor waits for its clock to pass an inherited ceiling.
const maxSkew = time.Minute

var errReleased = fmt.Errorf("%w: it was released", ErrLost)

// A Lease is that of a cell or a residue, held until it is released or its tenure is lost. It is an authority.Authority.
type Lease struct {
	tenure     *Tenure
	key        string
	generation uint64
	floor      hlc.Timestamp

	life context.Context
	lose context.CancelCauseFunc
	// window is nil unless the lease has to be renewed by itself, which renewing then does: see format1.go.
	window   atomic.Pointer[authority.Window]
	renewing sync.WaitGroup
	stored   bucket.Text[Record] // that goroutine's, until it is done

	reporter atomic.Pointer[reporter]
	// See whole.go.
	whole, leaveWhole, clean atomic.Bool
}

// A reporter says how far a cell's log is complete.
type reporter struct {
	cell     uint64
	complete func() hlc.Timestamp
}

// Acquire takes the lease under key. It returns once the clock has passed every timestamp that an earlier holder can have used.
func (t *Tenure) Acquire(ctx context.Context, key string) (*Lease, error) {
	return t.acquire(ctx, key, bucket.Text[Record]{}, false)
}

func (t *Tenure) acquire(ctx context.Context, key string, seen bucket.Text[Record], keepMark bool) (*Lease, error) {
	l, err := t.take(ctx, key, seen, keepMark)
	if err != nil {
		return nil, err
	}
	// Jumping there instead would let one fast clock drag every later one along.
	if err := t.holder.Clock.WaitPast(ctx, l.floor); err != nil {
		return nil, errors.Join(err, l.Release(context.WithoutCancel(ctx)))
	}
	return l, nil
}

func (t *Tenure) take(ctx context.Context, key string, seen bucket.Text[Record], keepMark bool) (*Lease, error) {
	entry, err := t.leases.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	defer t.leases.unlock(entry)
	var (
		sent  time.Duration
		clean bool
	)
	stored, err := updateKnown(ctx, t.holder.Bucket, key, seen, func(current bucket.Text[Record]) (Record, error) {
		next, err := t.succeed(ctx, key, current)
		if err != nil {
			return next, err
		}
		next.Whole = keepMark && current.Value.Whole
		clean = current.Value.closedCleanly()
		t.leases.set(entry, nil, &doubt{replaces: current.Version, record: next})
		sent = t.holder.Clock.Monotonic()
		// The end of a tenure that has no leases deletes it, so the doubt comes before this look.
		return next, t.Err()
	})
	if err != nil {
		return nil, err
	}
	l := &Lease{tenure: t, key: key, generation: stored.Value.Generation, floor: stored.Value.Floor, stored: stored}
	l.life, l.lose = context.WithCancelCause(t.life)
	l.whole.Store(stored.Value.Whole)
	l.clean.Store(clean)
	t.leases.set(entry, l, nil)
	if stored.Value.Format < format2 {
		l.startRenewing(sent)
	}
	return l, nil
}

// succeed returns the record that passes a lease to the tenure, if it may have it.
func (t *Tenure) succeed(ctx context.Context, key string, current bucket.Text[Record]) (Record, error) {
	h, old := t.holder, current.Value
	floor := old.Floor
	if old.State != Active || old.Tenure != t.key {
		var err error
		floor, err = h.inherit(ctx, key, current)
		if err != nil {
			return Record{}, err
		}
	}
	if err := h.checkSkew(floor, old.Node); err != nil {
		return Record{}, err
	}
	next := Record{
		Format: max(old.Format, h.leaseFormat()), Tenure: t.key, Node: h.Node, Holder: h.ID, Address: h.Address,
		Generation: old.Generation + 1, Duration: codec.Duration(h.Lease), State: Active,
		Floor: floor, Ceiling: max(floor, h.Clock.Now().Add(h.Lease)), Complete: old.Complete,
	}
	if old.State == Active {
		next.Complete = max(next.Complete, 1) // Final takes 0 for a clean stop
	}
	return next, nil
}

// checkSkew refuses a ceiling, which a node has left, that is too far ahead to wait for.
func (h *Holder) checkSkew(ceiling hlc.Timestamp, node string) error {
	if behind := ceiling.Sub(h.Clock.Physical()); behind > maxSkew {
		return fmt.Errorf("%w (node %q) by %s: correct the clock that is wrong; reading needs no lease",
			ErrClockBehind, node, behind.Round(time.Second))
	}
	return nil
}

// Ceiling returns the highest timestamp that the tenure allows so far. It only rises.
func (l *Lease) Ceiling() hlc.Timestamp { return l.tenure.window.Load().Ceiling }

// Generation rises each time that the lease is taken.
func (l *Lease) Generation() uint64 { return l.generation }

// Report has each later renewal of the node lease, and the release, say how far a cell's log is complete.
func (l *Lease) Report(cell uint64, complete func() hlc.Timestamp) {
	l.reporter.Store(&reporter{cell, complete})
}

// Life ends, with the cause, when the lease is lost or released.
func (l *Lease) Life() context.Context { return l.life }

// Check returns nil if the holder may use timestamp t at this moment.
func (l *Lease) Check(t hlc.Timestamp) error {
	if l.life.Err() != nil {
		return context.Cause(l.life)
	}
	if own := l.window.Load(); own != nil && !own.Covers(t, l.tenure.holder.Clock.Monotonic()) {
		return errOverdue
	}
	return l.tenure.check(t)
}

// Authority returns one that answers as the lease does until it is released. Leases that last just as long as one tenure return equal ones.
func (l *Lease) Authority() authority.Authority {
	if l.window.Load() != nil {
		return l
	}
	return tenureAuthority{l.tenure}
}

type tenureAuthority struct{ tenure *Tenure }

func (a tenureAuthority) Check(t hlc.Timestamp) error { return a.tenure.check(t) }

// Err is Check for a caller that uses no timestamp, and asks whether a request is worth a try.
func (l *Lease) Err() error {
	return cmp.Or(l.Check(0), l.tenure.checkGrants(l.tenure.holder.Clock.Last()))
}

// Release lets the next holder start at once. Service must have ended first. After a failure the tenure goes on trying.
func (l *Lease) Release(ctx context.Context) error {
	t := l.tenure
	l.lose(errReleased)
	l.renewing.Wait()
	if t.Err() != nil && l.stored.Value.Format >= format2 {
		return nil // the end of the tenure frees all its leases with one request
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// The entry is free, since only the lease's own user takes it again.
	entry, err := t.leases.lock(context.WithoutCancel(ctx), l.key)
	if err != nil {
		return err
	}
	defer t.leases.unlock(entry)
	d := &doubt{record: l.reported(l.stored.Value), clean: l.clean.Load(), whole: l.leaveWhole.Load() && t.leases.releasedBut(entry)}
	t.leases.set(entry, nil, d)
	_, err = updateKnown(ctx, t.holder.Bucket, l.key, l.stored, func(current bucket.Text[Record]) (Record, error) { return t.undo(d, current) })
	if err != nil && !errors.Is(err, errSettled) {
		return fmt.Errorf("release the lease: %w", err)
	}
	t.leases.set(entry, nil, nil)
	return nil
}

// reported returns r with what the cell's writer says now.
func (l *Lease) reported(r Record) Record {
	if reporter := l.reporter.Load(); reporter != nil {
		r.Complete = max(r.Complete, reporter.complete())
	}
	return r
}
