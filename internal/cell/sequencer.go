package cell

import (
	"context"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
)

// backlogLimit is how many checkpoints' worth of log may pile up before writes wait.
const backlogLimit = 4

// order runs step under the lock, with a fresh timestamp, and logs the record that
// it returns, if any. The batch that order returns, which may be nil, holds the
// newest record: once that is durable, so is all that step saw. After an error
// nothing was logged.
func (c *Cell) order(ctx context.Context, step func(now hlc.Timestamp) *record) (*batch, error) {
	if err := c.clock.Pace(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.open.records) >= batchBytes || c.backlog.bytes >= backlogLimit*c.CheckpointBytes {
		room := c.room.Next()
		c.mu.Unlock()
		err := c.block(ctx, room)
		c.mu.Lock()
		if err != nil {
			return nil, err
		}
	}
	now := c.clock.Mint(c.Residue.Number)
	if err := c.serving(now); err != nil {
		return nil, err
	}
	if r := step(now); r != nil {
		r.at = now
		if err := c.append(r); err != nil {
			c.halt(err)
			return nil, c.stopped(err)
		}
	}
	return c.last, nil
}

func (c *Cell) append(r *record) error {
	b := c.open
	changes, revision, err := c.state.step(r, b.effects)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if change.Effective() {
			c.recent.addWrite(b, change, revision, r.kind == applyRecord)
		}
	}
	if r.kind == commitRecord || r.kind == abortRecord {
		c.recent.addDecision(b, r.id, decisionAt(revision))
	}
	// The latest revision must stay readable, so it keeps above the horizon.
	if b.reveals = max(b.reveals, r.horizon.versions); r.kind == commitRecord && !r.internal {
		b.reveals = r.at
	}
	first := len(b.records) == 0
	b.crowded = b.crowded || c.flight > 0
	r.encode(&b.records)
	if b.last = r.at; first {
		b.first, b.opened, c.last = r.at, time.Now(), b
	}
	if first || len(b.records) >= batchBytes {
		c.flush.Raise()
	}
	return nil
}

// pin lets the caller read Pebble without the lock, and miss nothing: see recent.
func (c *Cell) pin() (unpin func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.recent.pin()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.recent.unpin(b)
	}
}
