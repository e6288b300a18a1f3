package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
)

// The release of format 1 knows no node lease. It judges each cell's lease by that object's own age, and starts above its
// own ceiling. So while a store has format 1, a holder renews each lease as well, and acts only within that window too.
// This file has all of that. Package upgrade says when it ends.

// format2 is the first that has node leases.
const format2 = 2

// KeepsFormat1 reports whether processes of that format's release may still use the store.
func (h *Holder) KeepsFormat1() bool {
	select {
	case <-h.raised:
		return false
	default:
		return true
	}
}

// LeaveFormat1 is called once the store's format has been raised. Each lease is then written one last time.
func (h *Holder) LeaveFormat1() { h.raise() }

// leaseFormat is the Record.Format of a lease that is written now.
func (h *Holder) leaseFormat() int {
	if h.KeepsFormat1() {
		return 0
	}
	return format2
}

// startRenewing takes the monotonic time at which the stored record's PUT was sent.
func (l *Lease) startRenewing(sent time.Duration) {
	l.window.Store(&authority.Window{Until: sent + l.tenure.holder.Lease, Ceiling: l.stored.Value.Ceiling})
	l.renewing.Go(func() {
		if err := l.keepRenewing(); err != nil {
			l.lose(err)
		}
	})
}

// keepRenewing returns nil once the lease needs no more renewals, or else why it is lost.
//
// It stops only when the lease is in an envelope that the old release refuses. A process of that release may have read the
// store's format before it was raised, and would find the lease run out: see TestTrapAnOldProcessWakesAfterTheFormatIsRaised.
func (l *Lease) keepRenewing() error {
	h := l.tenure.holder
	left := func() time.Duration { return l.window.Load().Until - h.Clock.Monotonic() }
	var failure error // the first since a renewal: the last try may have had no time to fail
	for l.stored.Value.Format < format2 {
		err := wait.Sleep(l.life, renewPause)
		if err == nil {
			err = wait.AtMost(l.life, h.raised, left()-(h.Lease-h.Renewal()))
		}
		if err != nil {
			return err
		}
		err = l.renew(left())
		switch {
		case err == nil:
			failure = nil
		case errors.Is(err, ErrLost):
			return err
		case left() <= 0:
			return fmt.Errorf("%w: it could not be renewed: %w", ErrLost, cmp.Or(failure, err))
		default:
			failure = cmp.Or(failure, err)
		}
	}
	l.window.Store(nil)
	return nil
}

func (l *Lease) renew(timeout time.Duration) error {
	h := l.tenure.holder
	// A renewal in flight is not cancelled by a release, which must know the stored version.
	ctx, cancel := context.WithTimeout(bucket.Urgent(context.Background()), timeout)
	defer cancel()
	sent := h.Clock.Monotonic()
	stored, err := updateKnown(ctx, h.Bucket, l.key, l.stored, func(current bucket.Text[Record]) (Record, error) {
		r := current.Value
		if r.Tenure != l.tenure.key || r.Generation != l.generation {
			return r, fmt.Errorf("%w to node %q", ErrLost, r.Node)
		}
		r.Format = h.leaseFormat()
		r.Renewals++
		r.Ceiling = max(r.Ceiling, h.Clock.Now().Add(h.Lease))
		return l.reported(r), nil
	})
	if err != nil {
		return err
	}
	l.stored = stored
	l.window.Store(&authority.Window{Until: sent + h.Lease, Ceiling: stored.Value.Ceiling})
	return nil
}

// inheritFormat1 is inherit for a lease that a process of the old release has taken.
//
// Such a process can take a free lease in the instant before the format is raised, and would then keep its cell for good.
// So its lease is put in an envelope that it refuses, and cannot renew: see TestTrapAnOldProcessSlipsInAsTheFormatIsRaised.
func (h *Holder) inheritFormat1(ctx context.Context, key string, current bucket.Text[Record]) (hlc.Timestamp, error) {
	ceiling, err := h.inheritAlone(ctx, current)
	_, held := errors.AsType[*HeldError](err)
	if !held || h.KeepsFormat1() || current.Value.Format >= format2 {
		return ceiling, err
	}
	barred := current.Value
	barred.Format = format2
	_, swapErr := bucket.SwapText(ctx, h.Bucket, key, barred, current.Version)
	return 0, errors.Join(err, swapErr)
}

// HeldInFormat1 reports whether a process of the old release holds a lease that has not run out.
func (h *Holder) HeldInFormat1(ctx context.Context, key string) (bool, error) {
	current, err := Read(ctx, h.Bucket, key)
	if err != nil || current.Value.State == Released || current.Value.Tenure != "" {
		return false, err
	}
	_, err = h.inheritAlone(ctx, current)
	if _, held := errors.AsType[*HeldError](err); held {
		return true, nil
	}
	return false, err
}
