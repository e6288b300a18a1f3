package cell

import (
	"context"
	"errors"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

// Commit validates r and decides it, at a revision above the proposal's prepare timestamps.
// A refusal is a kernel.ErrRolledBack. Any other error but ErrNotLogged leaves the outcome in doubt.
func (c *Cell) Commit(ctx context.Context, r kv.Request, p kernel.Proposal) (hlc.Timestamp, error) {
	c.clock.Observe(hlc.Timestamp(p.Prepared))
	return c.submit(ctx, machine.Submission{Request: r, Decide: true, Participants: p.Participants})
}

// Stage validates r, locks what it reads and writes, logs it, and returns its prepare timestamp.
func (c *Cell) Stage(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	return c.submit(ctx, machine.Submission{Request: r})
}

// submit gets the verdict on s, and gives it out once the log has caught up with it.
func (c *Cell) submit(ctx context.Context, s machine.Submission) (hlc.Timestamp, error) {
	c.clock.Observe(s.Snapshot)
	var onlyHere bool
	onlyHere, s.OtherSource = c.sourcesOf(s.Request)
	v, newest, err := c.attempt(ctx, s)
	if err == nil && v.WaitFor != nil {
		v, newest, err = c.queue(ctx, s, v.WaitFor)
	}
	if err != nil {
		return 0, kv.NotLogged(err)
	}
	// The caller shows this conflict to nobody and runs the transaction again, so it need not wait to be sure of it.
	// If the write that caused it is lost, no copy of the request can commit all the same, since no other writer takes it.
	if onlyHere && v.Record == nil && errors.Is(v.Err, kv.ErrConflict) {
		return 0, v.Err
	}
	if s.Decide && v.Err == nil {
		c.onMint(v.At)
	}
	if err := c.log.Hurry(ctx, newest); err != nil {
		// Once a batch has been sent anywhere, no failure says that it is not in the log.
		if v.Err != nil || v.Record != nil && newest.NeverSent() {
			err = kv.NotLogged(err)
		}
		return 0, err
	}
	return v.At, v.Err
}

// attempt has s judged once. It returns the batch that must be durable before the verdict is given out.
func (c *Cell) attempt(ctx context.Context, s machine.Submission) (v machine.Verdict, newest *batch, err error) {
	if ctx.Err() != nil {
		return v, nil, context.Cause(ctx)
	}
	a := machine.NewAttempt(s)
	bookmark, complete := c.sequencer.recall(&a)
	defer c.sequencer.release(bookmark)
	if !complete {
		a, err = c.lsm.load(ctx, a)
		if err != nil {
			return v, nil, err
		}
	}
	return c.sequencer.judge(ctx, &a)
}

// queue makes another attempt as each lock goes. Meanwhile s has a claim, or read locks
// that overlap could keep it out for ever: see TestAWriterIsNotStarvedByReadLocksThatOverlap.
func (c *Cell) queue(ctx context.Context, s machine.Submission, obstacle *machine.Lock) (v machine.Verdict, newest *batch, err error) {
	claim := machine.NewClaim(s.Request)
	c.sequencer.locked(func(m *machine.Machine) { m.Claim(claim) }) // with no room for the claim, it waits without one
	defer c.sequencer.locked(func(m *machine.Machine) { m.Withdraw(claim) })
	for obstacle != nil && err == nil {
		err = c.service.Await(ctx, obstacle.Released())
		if err == nil {
			v, newest, err = c.attempt(ctx, s)
			obstacle = v.WaitFor
		}
	}
	return v, newest, err
}

// Claim keeps younger transactions away from what r reads and writes. It is how a
// transaction that keeps losing gets its turn. The claim ends when one of r's age
// is admitted or claims again, or after limit. A limit of zero only ends the last.
func (c *Cell) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	claim := machine.NewClaim(r)
	var granted bool
	c.sequencer.locked(func(m *machine.Machine) { granted = m.Claim(claim) })
	if !granted {
		return nil
	}
	// A timer would keep the keys of a claim that has ended.
	go func() {
		_ = wait.AtMost(c.service.Life(), claim.Released(), limit) // it ends either way
		c.sequencer.locked(func(m *machine.Machine) { m.Withdraw(claim) })
	}()
	// A speculative transaction waits here for its turn, since what it read before that would be out of date by then.
	for r.Speculative && limit > 0 {
		var ahead *machine.Lock
		c.sequencer.locked(func(m *machine.Machine) { ahead = m.ClaimAhead(claim) })
		if ahead == nil {
			break
		}
		if err := c.service.Await(ctx, ahead.Released()); err != nil {
			return err
		}
	}
	return nil
}
