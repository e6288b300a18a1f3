package host

import (
	"context"
	"errors"
	"time"

	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const (
	// tendEvery is how often a served cell's policy is asked about it, and its transactions in doubt are looked at.
	tendEvery = time.Second

	// CloseTimeout bounds a cell's last checkpoint. Without one, the next open replays more.
	CloseTimeout = time.Minute
)

// ErrLeftOpen is a Policy's way to end Hold with the instance still in its LocalCell, for the caller of Hold to close.
var ErrLeftOpen = errors.New("the cell is left open")

// A Policy says when a process takes one cell, and when it gives it up. An embedded writer wants every cell, and a
// member of a cluster those that placement recommends. A wrong answer costs time and never data, since
// the lease admits a writer and the fence enforces that. Only the cell's Hold calls its policy.
type Policy interface {
	// Take gets the cell's lease and opens the cell. It returns nil twice if the process does not want the cell now.
	Take(ctx context.Context) (*cell.Cell, error)
	// Began is told that requests now reach an instance.
	Began(writer *cell.Cell)
	// Keep returns why the instance should be given up, or nil. It makes no request.
	Keep() error
	// Release closes an instance, given any reason from Keep. It returns what requests for the cell are to be told.
	Release(ctx context.Context, writer *cell.Cell, why error) error
	// IsFault reports whether an error from Take or Release calls for a backoff.
	IsFault(err error) bool
	// Rest returns when the cell is worth another try, or ctx ends. The backoff is zero unless err is a fault.
	Rest(ctx context.Context, err error, backoff time.Duration)
}

// Hold takes a cell, serves it and releases it, again and again as its policy says, until ctx ends or the cell splits.
// It starts with the instance that is open, if there is one. A fenced writer waits a heartbeat before it tries again.
func (h *Host) Hold(ctx context.Context, local *LocalCell, policy Policy, heartbeat time.Duration) {
	pacer := newPacer(heartbeat)
	// An open instance is released even if ctx has ended, or it would keep its lease for good.
	for local.isOpen() || ctx.Err() == nil {
		began := time.Now()
		err := h.holdOnce(ctx, local, policy)
		if errors.Is(err, ErrLeftOpen) {
			return
		}
		err = h.FollowSplit(ctx, local.Info, err)
		local.Set(nil, err)
		if h.Retired(local) {
			return
		}

		var backoff time.Duration
		if err != nil && ctx.Err() == nil && policy.IsFault(err) {
			backoff = pacer.after(err, time.Since(began))
			h.Logger.Warn("a cell is out of service", "cell", local.Info.ID, "error", err, "retry_in", backoff)
		}
		policy.Rest(ctx, err, backoff)
	}
}

// holdOnce is the life of one instance.
func (h *Host) holdOnce(ctx context.Context, local *LocalCell, policy Policy) error {
	writer, _ := local.Get()
	if writer == nil {
		var err error
		writer, err = policy.Take(ctx)
		if writer == nil {
			return err
		}
		local.Set(writer, nil)
	}
	policy.Began(writer)
	stopExpiring := h.startExpiring(ctx, local.Info, writer)
	why := h.tend(ctx, local.Info, writer, policy)
	stopExpiring()

	closing, cancel := context.WithTimeout(context.Background(), CloseTimeout)
	defer cancel()
	return policy.Release(closing, writer, why)
}

// tend recovers what a cell has in doubt, until it stops, ctx ends, or there is a reason to give it up.
func (h *Host) tend(ctx context.Context, info catalog.Cell, writer *cell.Cell, policy Policy) (why error) {
	for why == nil {
		lost := h.losses.next.Next()
		h.recover(ctx, info, writer)
		select {
		case <-time.After(h.untilRecovery()):
			why = policy.Keep()
		case <-lost:
		case <-writer.Done():
			return nil
		case <-ctx.Done():
			return nil
		case <-h.Emptied().Done():
			return context.Cause(h.Emptied())
		}
	}
	return why
}
