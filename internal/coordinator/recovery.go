package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const parallelRecoveries = 1024

// Outcome returns a transaction's decision. Where there is none yet, it logs an abort:
// otherwise a commit that is still on its way could land after the caller had been told that there was none.
func (c *Coordinator) Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return cellLog{c.router}.Resolve(ctx, id)
}

// ForceAbort raises the guard against the coordinator's earlier epochs in every
// cell. What they have not had decided by then, they never will. So the locks of a
// run that has crashed can be freed at once, and one that had only paused can commit nothing when it wakes.
func (c *Coordinator) ForceAbort(ctx context.Context) error {
	return callAll(ctx, c.router, span.Span{}, func(_ catalog.Cell, writer Cell) error { return writer.Guard(ctx, c.name, c.Epoch()) })
}

// Recover finishes what a cell has left unfinished, as the decision log says. It
// leaves alone what this coordinator is still seeing through.
func (c *Coordinator) Recover(ctx context.Context, info catalog.Cell, unfinished []cell.Unfinished) error {
	var guardErr error
	if slices.ContainsFunc(unfinished, c.orphaned) {
		// A cell that is out of reach must leave time for the rest, which needs no guard.
		guarding := ctx
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			guarding, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
			defer cancel()
		}
		guardErr = c.ForceAbort(guarding)
	}
	var group errgroup.Group
	group.SetLimit(parallelRecoveries)
	var postponed atomic.Bool
	for _, u := range unfinished {
		switch {
		case c.domain.Running(u.ID):
			// Asking the home would abort it.
		case u.Participants == nil:
			// A stage, of which only its home knows the outcome.
			group.Go(func() error { return c.domain.Recover(ctx, participantName(info), u.ID) })
		case postponed.Load():
			// The bucket is behind, and the rest would fare no better.
		default:
			// A commit in this cell's own log, which its participants may not have heard of.
			decision := kernel.Decision{Outcome: kernel.Committed, Revision: int64(u.At)}
			group.Go(func() error {
				err := c.domain.Deliver(ctx, u.ID, decision, u.Participants)
				if errors.Is(err, kernel.ErrPostponed) {
					postponed.Store(true)
				}
				return err
			})
		}
	}
	return errors.Join(guardErr, group.Wait())
}

// orphaned reports whether u is a stage of one of this coordinator's earlier epochs.
func (c *Coordinator) orphaned(u cell.Unfinished) bool {
	return u.Participants == nil && u.ID.Coordinator == c.name && u.ID.Epoch < c.Epoch()
}
