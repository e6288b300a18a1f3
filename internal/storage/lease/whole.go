package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
)

// The first cell's lease may be marked as whole. It then stands for every cell: no tenure but its holder's can use any,
// and its ceiling is at or above every timestamp that has been used in any. So its holder need not look at the other leases.
//
// Two rules keep that true. A tenure takes no other cell before it has found the first lease unmarked, and with
// no embedded writer in it: that is Enter. And an embedded writer marks the lease only if no other tenure
// lasts, since that one may have entered: that is Alone.

// CreateWhole is Create for the first cell of a new database.
func CreateWhole(ctx context.Context, c bucket.Client, key string) error {
	return bucket.CreateText(ctx, c, key, Record{Format: format2, State: Released, Whole: true})
}

// Claim is Acquire for the first cell, whose lease keeps its mark if it has one. seen, unless it is zero, spares it a read.
func (h *Holder) Claim(ctx context.Context, key string, seen bucket.Text[Record]) (*Lease, error) {
	t, err := h.Tenure(ctx)
	if err != nil {
		return nil, err
	}
	l, err := t.acquire(ctx, key, seen, true)
	if err == nil && l.Whole() {
		t.entrance.passed.Store(true)
	}
	return l, err
}

// Whole reports whether the lease was claimed with its mark, and has not been narrowed since.
func (l *Lease) Whole() bool { return l.whole.Load() }

// Narrow takes the mark off a lease that stays held.
func (l *Lease) Narrow(ctx context.Context) error {
	l.whole.Store(false)
	_, err := bucket.UpdateText(ctx, l.tenure.holder.Bucket, l.key, Read, func(current bucket.Text[Record]) (Record, error) {
		if !current.Value.Whole || current.Value.Generation != l.generation {
			return current.Value, errSettled
		}
		return current.Value.narrowed(), nil
	})
	if errors.Is(err, errSettled) {
		return nil
	}
	return err
}

func (r Record) narrowed() Record {
	r.Renewals++
	r.Whole = false
	return r
}

// ReleaseAsWhole has Release leave the mark, if the tenure has no other lease by then. The tenure takes none afterwards.
// Any other release takes the mark off, since the holder may go on in other cells, above the ceiling that it leaves.
func (l *Lease) ReleaseAsWhole() { l.leaveWhole.Store(true) }

// SetClean says whether the cell's log has all that it will ever have from this holder and the earlier ones.
func (l *Lease) SetClean(clean bool) { l.clean.Store(clean) }

// closedCleanly is true too of a cell that has never had a writer.
func (r Record) closedCleanly() bool { return r.State == Released && (r.Clean || r.Generation == 0) }

// settled returns a timestamp at or above all that the lease's earlier holders have used.
func (r Record) settled() hlc.Timestamp {
	if r.State == Released {
		return r.Ceiling
	}
	return r.Floor
}

// FinalUnder is Final, given the first cell's lease as it was before this one was read.
// A cell that has been left alone is complete as far as the whole database has been held since.
func (r Record) FinalUnder(first Record) hlc.Timestamp {
	if first.Whole && r.closedCleanly() {
		return max(r.Final(), first.settled())
	}
	return r.Final()
}

// Alone reports whether every other tenure has ended. It ends those that have run out.
func (l *Lease) Alone(ctx context.Context) (bool, error) {
	h := l.tenure.holder
	entries, err := h.Bucket.ListAll(ctx, TenurePrefix)
	if err != nil {
		return false, err
	}
	for _, entry := range entries {
		if _, named := ParseName(entry.Key); !named || entry.Key == l.tenure.key {
			continue
		}
		_, remaining, err := h.outlast(ctx, entry.Key)
		if err != nil && !errors.Is(err, codec.ErrMissing) || remaining > 0 {
			return false, err
		}
	}
	return true, nil
}

// An entrance is what a tenure knows of its right to take cells other than the first.
type entrance struct {
	passed atomic.Bool

	turn *semaphore.Weighted // lets one caller at a time ask the bucket, and guards what follows
	// refusal is the last answer. Until stale, a monotonic time, it does for every cell that is wanted.
	refusal error
	stale   time.Duration
}

// Enter comes before the tenure takes any cell but the first. It returns a *HeldError while another embedded writer holds
// that one. Once it has succeeded it makes no more requests. firstKey reads from the store which cell is the first now.
func (t *Tenure) Enter(ctx context.Context, firstKey func(context.Context) (string, error)) error {
	e, clock := &t.entrance, t.holder.Clock
	if e.passed.Load() {
		return nil
	}
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer e.turn.Release(1)
	switch {
	case e.passed.Load():
		return nil
	case clock.Monotonic() < e.stale:
		return e.refusal
	}
	key, err := firstKey(ctx)
	if err == nil {
		err = t.enter(ctx, key)
	}
	if _, held := errors.AsType[*HeldError](err); held {
		e.refusal = err
		e.stale = clock.Monotonic() + leastVerdictLife
	}
	e.passed.Store(err == nil)
	return err
}

func (t *Tenure) enter(ctx context.Context, key string) error {
	stored, err := bucket.UpdateText(ctx, t.holder.Bucket, key, Read, func(current bucket.Text[Record]) (Record, error) {
		return t.admit(ctx, key, current)
	})
	if err != nil && !errors.Is(err, errSettled) {
		return err
	}
	// A cell that an embedded writer never loaded has an older ceiling: see TestTrapANodeWithASlowClockTakesACellThatWasNeverLoaded.
	first := stored.Value
	if err := t.holder.checkSkew(first.settled(), first.Node); err != nil {
		return err
	}
	return t.holder.Clock.WaitPast(ctx, first.settled())
}

// admit returns the first cell's lease as it has to be before the tenure enters, with errSettled if it is so already.
func (t *Tenure) admit(ctx context.Context, key string, current bucket.Text[Record]) (Record, error) {
	r := current.Value
	switch {
	case r.State == Released && r.Whole:
		return r.narrowed(), nil
	case r.State == Released, r.Address != "", r.Tenure == "", r.Tenure == t.key:
		return r, errSettled
	}
	ceiling, err := t.holder.inherit(ctx, key, current)
	if err != nil {
		return r, err
	}
	// Its holder is gone, but a release of its own may be on the way, with the mark: see TestTrapAMarkLandsAfterANodeHasEntered.
	r.Complete = max(r.Complete, 1) // Final takes 0 for a clean stop
	return r.released(ceiling), nil
}
