package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
)

// maxSkew is the longest that a successor waits for its clock to pass an inherited ceiling.
const maxSkew = time.Minute

// A Machine is what a holder shares with the others that run on its machine.
type Machine interface {
	// Cover records, durably, a short ceiling at or above t for this holder.
	Cover(t hlc.Timestamp) error
	// Dead returns a holder's short ceiling, if that very holder is proven dead.
	Dead(holder string) (hlc.Timestamp, bool)
}

// A Holder is one run of one node.
type Holder struct {
	Node     string
	ID       string
	Address  string // empty for a holder that serves no one
	Duration time.Duration
	Bucket   bucket.Client
	Clock    *hlc.Clock
	Machine  Machine // may be nil

	unreleased sync.Map // the keys of the leases that may still name it
}

// AllReleased reports whether no lease can be waiting for this holder to go.
func (h *Holder) AllReleased() bool {
	for range h.unreleased.Range {
		return false
	}
	return true
}

// Acquire takes the lease under key and keeps renewing it. It returns once the
// clock has passed every timestamp that an earlier holder can have used.
func (h *Holder) Acquire(ctx context.Context, key string) (*Lease, error) {
	return h.Seize(ctx, key, Deposed{})
}

// Vacant returns a *HeldError if Acquire would. It takes nothing.
func (h *Holder) Vacant(ctx context.Context, key string) error {
	current, err := Read(ctx, h.Bucket, key)
	if err == nil && current.Value.Holder != h.ID {
		_, err = h.inherit(ctx, current, Deposed{})
	}
	return err
}

// Deposed is proof that the holder of one generation serves no more, though its lease may not have run out.
type Deposed struct {
	Generation uint64
	// Ceiling is at or above every timestamp that it has used.
	Ceiling hlc.Timestamp
}

// Seize is Acquire that does not wait for a holder that is deposed.
func (h *Holder) Seize(ctx context.Context, key string, deposed Deposed) (*Lease, error) {
	var sent time.Duration
	stored, err := bucket.UpdateText(ctx, h.Bucket, key, Read, func(current bucket.Text[Record]) (Record, error) {
		next, err := h.succeed(ctx, current, deposed)
		if err == nil {
			h.unreleased.Store(key, struct{}{})
		}
		// The window opens before the PUT is sent, so a slow reply can only shorten it.
		sent = h.Clock.Monotonic()
		return next.renewed(h.Clock.Now()), err
	})
	if err != nil {
		return nil, err
	}
	l := start(h, key, stored, sent)
	// Jumping there instead would let one fast clock drag every later one along.
	if err := h.Clock.WaitPast(ctx, stored.Value.Floor); err != nil {
		return nil, errors.Join(err, l.Release(context.WithoutCancel(ctx)))
	}
	return l, nil
}

// succeed returns the record that passes the lease to h, if it may have it.
func (h *Holder) succeed(ctx context.Context, current bucket.Text[Record], deposed Deposed) (Record, error) {
	old := current.Value
	if old.Holder == h.ID {
		// Proof that its last run of the cell was deposed must say nothing of this one.
		old.Generation++
		return old, nil
	}
	floor, err := h.inherit(ctx, current, deposed)
	if err != nil {
		return Record{}, err
	}
	if behind := floor.Sub(h.Clock.Physical()); behind > maxSkew {
		return Record{}, fmt.Errorf("%w (node %q) by %s: correct the clock that is wrong; reading needs no lease",
			ErrClockBehind, old.Node, behind.Round(time.Second))
	}
	return Record{
		Node: h.Node, Holder: h.ID, Address: h.Address, Generation: old.Generation + 1,
		Duration: codec.Duration(h.Duration), Floor: floor, Ceiling: floor, Complete: old.Complete,
	}, nil
}

// inherit returns the ceiling of a holder that is gone, or says that it is not.
func (h *Holder) inherit(ctx context.Context, current bucket.Text[Record], deposed Deposed) (hlc.Timestamp, error) {
	old := current.Value
	if old.State == Released {
		return old.Ceiling, nil
	}
	if old.Generation == deposed.Generation {
		return old.released(deposed.Ceiling).Ceiling, nil
	}
	if h.Machine != nil {
		if short, dead := h.Machine.Dead(old.Holder); dead {
			return old.released(short).Ceiling, nil
		}
	}
	now, err := h.Bucket.Now(ctx)
	if err != nil {
		return 0, err
	}
	if remaining := old.Remaining(current.Modified, now); remaining > 0 {
		return 0, &HeldError{Node: old.Node, Holder: old.Holder, Address: old.Address, Remaining: remaining}
	}
	return old.Ceiling, nil
}
