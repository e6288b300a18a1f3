package cell

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// A verdict is the sequencer's answer to a request. It is given once the log has caught up with it.
type verdict struct {
	record  *record       // to log, if any
	at      hlc.Timestamp // of a success
	err     error         // of a failure
	waitFor *lock         // before it is judged again
}

func refuse(cause error) verdict { return verdict{err: kernel.RolledBack(cause)} }

// Commit validates r and decides it, at a revision above the proposal's prepare timestamps.
// A refusal is a kernel.ErrRolledBack. Any other error but ErrNotLogged leaves the outcome in doubt.
func (c *Cell) Commit(ctx context.Context, r kv.Request, p kernel.Proposal) (hlc.Timestamp, error) {
	c.clock.Observe(hlc.Timestamp(p.Prepared))
	return c.submit(ctx, r, true, func(l loaded, now hlc.Timestamp) verdict {
		// The decision comes before any refusal: a commit that is sent twice has committed.
		switch decision := c.decided(r.ID, l.decision); decision.Outcome {
		case kernel.Committed:
			return verdict{at: hlc.Timestamp(decision.Revision)}
		case kernel.Aborted:
			return refuse(kv.ErrAborted)
		case kernel.Forgotten:
			return verdict{err: fmt.Errorf("the transaction is %w to be decided", kv.ErrTooOld)}
		}
		v, ok := c.admit(r, l, len(p.Participants) > 0)
		if ok {
			v = verdict{at: now, record: &record{kind: commitRecord, id: r.ID, changes: l.changes, participants: p.Participants, internal: r.Internal}}
		} else if errors.As(v.err, new(*kv.BusyError)) {
			// This refusal would not last by itself, and the stages are about to be discarded.
			v.record = &record{kind: abortRecord, id: r.ID}
		}
		return v
	})
}

// Stage validates r, locks what it reads and writes, logs it, and returns its prepare timestamp.
func (c *Cell) Stage(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	return c.submit(ctx, r, false, func(l loaded, now hlc.Timestamp) verdict {
		if staged := c.state.stages[r.ID]; staged != nil {
			return verdict{at: staged.at}
		}
		v, ok := c.admit(r, l, true)
		if ok {
			v = verdict{at: now, record: &record{kind: stageRecord, id: r.ID, changes: l.changes, reads: r.Reads, age: r.Age}}
		}
		return v
	})
}

// admit reports whether r may go ahead, and if not, what becomes of it.
func (c *Cell) admit(r kv.Request, l loaded, holdsLocks bool) (verdict, bool) {
	if err := c.validate(r, l); err != nil {
		return refuse(err), false
	}
	switch obstacle := c.obstacle(r, l.changes); {
	case obstacle == nil:
		// This holds for good, since the key is read too: with no stage on it, its next change is above the snapshot.
		if i := slices.IndexFunc(l.changes, func(change mvcc.Change) bool { return !change.Expected() }); i >= 0 {
			return refuse(conflictOn(l.changes[i].Key)), false
		}
		c.unclaim(r.Age)
		return verdict{}, true
	case holdsLocks && obstacle.age <= r.Age:
		return refuse(&kv.BusyError{Released: obstacle.released}), false
	default:
		return verdict{waitFor: obstacle}, false
	}
}

type judge func(l loaded, now hlc.Timestamp) verdict

func (c *Cell) submit(ctx context.Context, r kv.Request, deciding bool, judge judge) (hlc.Timestamp, error) {
	c.clock.Observe(r.Snapshot)
	if err := c.follow(ctx, r); err != nil {
		return 0, kv.NotLogged(err)
	}
	v, b, err := c.judge(ctx, r, deciding, judge)
	if err == nil && v.waitFor != nil {
		v, b, err = c.queue(ctx, r, deciding, judge, v.waitFor)
	}
	if err != nil {
		return 0, kv.NotLogged(err)
	}
	if r.Speculative && errors.Is(v.err, kv.ErrConflict) {
		return 0, v.err
	}
	if deciding && v.err == nil {
		c.OnMint(v.at)
	}
	if err := c.hurry(ctx, b); err != nil {
		// Once a batch has been sent anywhere, no failure says that it is not in the log.
		if v.err != nil || v.record != nil && b.neverSent() {
			err = kv.NotLogged(err)
		}
		return 0, err
	}
	return v.at, v.err
}

// queue judges r again as each lock goes. Meanwhile r has a claim, or read locks that overlap could keep it out for ever.
func (c *Cell) queue(ctx context.Context, r kv.Request, deciding bool, judge judge, obstacle *lock) (v verdict, b *batch, err error) {
	claimed := c.claim(r)
	defer c.withdraw(claimed)
	for ; err == nil && obstacle != nil; obstacle = v.waitFor {
		if err = c.block(ctx, obstacle.released); err == nil {
			v, b, err = c.judge(ctx, r, deciding, judge)
		}
	}
	return v, b, err
}

func (c *Cell) judge(ctx context.Context, r kv.Request, deciding bool, judge judge) (v verdict, b *batch, err error) {
	if ctx.Err() != nil {
		return v, nil, context.Cause(ctx)
	}
	defer c.pin()()
	l, err := c.load(ctx, r, deciding)
	if err != nil {
		return v, nil, err
	}
	b, err = c.order(ctx, func(now hlc.Timestamp) *record {
		c.traffic.note(r.Extent)
		v = judge(l, now)
		return v.record
	})
	return v, b, err
}
