package cell

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// Resolve returns the decision of a transaction whose home is this cell. Where there
// is none it logs an abort, which queues with any late commit: the first one stands.
func (c *Cell) Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	decision, newest, err := c.resolve(ctx, id)
	if err == nil {
		err = c.log.Hurry(ctx, newest)
	}
	if err != nil {
		return kernel.Decision{}, err
	}
	return decision, nil
}

func (c *Cell) resolve(ctx context.Context, id kernel.ID) (decision kernel.Decision, newest *batch, err error) {
	bookmark := c.sequencer.bookmark()
	defer c.sequencer.release(bookmark)
	stored, err := readLSM(ctx, c.lsm, func(db *pebble.DB) (kernel.Decision, error) {
		return machine.LoadDecision(mvcc.Rows{DB: db}, id)
	})
	if err != nil {
		return decision, nil, err
	}
	newest, err = c.sequencer.order(ctx, func(m *machine.Machine, _ hlc.Timestamp) (abort *machine.Record) {
		decision, abort = m.Resolve(id, stored)
		return abort
	})
	return decision, newest, err
}

const (
	// A commit's first Apply waits until the bucket is firstDelivery behind, and no longer. Otherwise an outage of
	// the bucket would use up the calls that free locks: see TestTransfersGoOnWhileTheBucketIsAway.
	firstDelivery = 2 * time.Second
	// Recovery delivers it again, with more patience, unless the bucket is laterDelivery behind.
	laterDelivery = 5 * time.Second
)

func (c *Cell) lagging() bool { return c.log.Lag() > laterDelivery }

// Apply ends a stage as its home decided. Its locks go at once, and the record waits for others to share its batch.
// It is logged even if there is no such stage: only a write shows that this is no deposed writer, unaware of a stage
// that its successor holds.
func (c *Cell) Apply(ctx context.Context, id kernel.ID, decision kernel.Decision) error {
	r := machine.ApplyRecord(id, decision)
	c.clock.Observe(r.Commits())
	repeated := !c.hasStage(id)
	if repeated && c.lagging() {
		return kernel.ErrPostponed // a commit that is delivered again and again would fill the tail
	}
	b, err := c.sequencer.order(ctx, func(*machine.Machine, hlc.Timestamp) *machine.Record { return r })
	if err == nil {
		err = b.Await(ctx)
	}
	if err != nil || r.Commits() == 0 {
		return err
	}
	// The home keeps a commit as undelivered until this returns, which tells readers of
	// the bucket to look for its stages: see TestTrapTheBucketHasPartOfACommit.
	if repeated {
		return c.log.AwaitStored(ctx, r.At())
	}
	ctx, cancel := context.WithTimeoutCause(ctx, firstDelivery-c.log.Lag(), kernel.ErrPostponed)
	defer cancel()
	return c.log.AwaitStored(ctx, r.At())
}

func (c *Cell) hasStage(id kernel.ID) (has bool) {
	c.sequencer.locked(func(m *machine.Machine) { has = m.State().IsStaged(id) })
	return has
}

// Delivered notes that participants have applied a commit. It does not wait
// for the log, since losing the note only has the commit delivered again.
func (c *Cell) Delivered(ctx context.Context, id kernel.ID, participants []string) error {
	_, err := c.sequencer.order(ctx, func(m *machine.Machine, _ hlc.Timestamp) *machine.Record { return m.Delivered(id, participants) })
	return err
}

// Guard refuses, from now on, new stages and new decisions from a coordinator's epochs below epoch.
func (c *Cell) Guard(ctx context.Context, coordinator string, epoch uint32) error {
	b, err := c.sequencer.order(ctx, func(m *machine.Machine, _ hlc.Timestamp) *machine.Record {
		r := m.Guard(coordinator, epoch)
		if r != nil {
			// A guard goes to every cell at once, and a crashed run's locks wait for it: see TestAGuardWaitsForNoTurn.
			c.log.ExemptLocked()
		}
		return r
	})
	if err != nil {
		return err
	}
	return c.log.Hurry(ctx, b)
}

// Guarded returns the lowest epoch of a coordinator that the cell lets in.
func (c *Cell) Guarded(coordinator string) (epoch uint32) {
	c.sequencer.locked(func(m *machine.Machine) { epoch = m.State().Guard(coordinator) })
	return epoch
}

// Unfinished is a transaction that a cell has not seen to its end.
type Unfinished = machine.Unfinished

// Unfinished returns the cell's stages and undelivered commits, once they are
// durable: those from before a time, and those whose coordinator has been replaced. While the bucket lags, it leaves out the commits.
func (c *Cell) Unfinished(ctx context.Context, before hlc.Timestamp) ([]Unfinished, error) {
	withCommits := !c.lagging()
	var (
		overdue []Unfinished
		newest  *batch
	)
	c.sequencer.locked(func(m *machine.Machine) {
		overdue = m.State().Overdue(before, withCommits)
		newest = c.log.NewestLocked()
	})
	if len(overdue) == 0 {
		return nil, nil
	}
	if err := newest.Await(ctx); err != nil {
		return nil, err
	}
	return overdue, nil
}

// Stages returns those that the cell holds, durable or not.
func (c *Cell) Stages() (staged []Unfinished) {
	c.sequencer.locked(func(m *machine.Machine) { staged = m.State().Staged() })
	return staged
}
