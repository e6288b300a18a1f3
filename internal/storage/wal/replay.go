package wal

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
)

// A Visitor gets each batch of the log in order, with its position.
type Visitor func(p Position, records []byte) error

// A cursor walks the log.
type cursor struct {
	log   Log
	visit Visitor
	at    Position
	// firstStop is where the walk first met a seal or found nothing. Collection or
	// a late seal can fake either, but only before the manifest's replay start.
	firstStop *Position
	// found is the walk's listing.
	found listing
}

func (c *cursor) stop() {
	if c.firstStop == nil {
		c.firstStop = new(c.at)
	}
}

func (c *cursor) take(s slot) error {
	if s.seal {
		c.stop()
		c.at = Position{Epoch: c.at.Epoch + 1}
		return nil
	}
	p := c.at
	c.at = p.Next()
	return c.visit(p, s.records)
}

// step reads the slot under the cursor, or returns bucket.ErrNotFound.
func (c *cursor) step(ctx context.Context) error {
	s, err := c.log.read(ctx, c.at)
	if err != nil {
		return err
	}
	return c.take(s)
}

// walk reads at least all that was durable when it began, and requires the log to get to reached.
func (c *cursor) walk(ctx context.Context, reached Position) (err error) {
	defer c.stop()
	c.found, err = c.log.list(ctx, c.at, reached == Resumed)
	if err != nil {
		return err
	}
	gap := false
	for f := range c.log.fetch(ctx, c.found.slots) {
		// A listing is no snapshot: it can hold a slot and lack one that landed before it.
		for !gap && c.at.Before(f.at) {
			if err := c.step(ctx); isEmpty(err) {
				gap = true
			} else if err != nil {
				return err
			}
		}
		switch {
		case f.at.Before(c.at): // garbage beyond a seal
		case isEmpty(f.err) && !gap:
			return codec.Missing(c.log.Key(f.at))
		case isEmpty(f.err):
		case f.err != nil:
			return f.err
		case !gap:
			if err := c.take(f.slot); err != nil {
				return err
			}
		case f.at.Epoch > c.at.Epoch || f.slot.seal || f.slot.durable > c.at.Slot:
			// Its writer had seen the slot that is now empty.
			return codec.Missing(c.log.Key(c.at))
		}
	}
	for c.at.Before(reached) {
		if err := c.step(ctx); isEmpty(err) {
			return codec.Missing(c.log.Key(c.at))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func isEmpty(err error) bool {
	return errors.Is(err, bucket.ErrNotFound) && !errors.Is(err, codec.ErrDamaged)
}

// Fence replays the log from a position, and seals every epoch before the term's own,
// the empty ones too. No earlier writer can add to the log after that.
func (t *Term) Fence(ctx context.Context, from Position, visit Visitor) error {
	m := t.Manifest()
	c := cursor{log: t.log, visit: visit, at: from}
	if !t.FollowsClose() {
		if err := c.walk(ctx, m.Reached); err != nil {
			return err
		}
		if err := t.unpack(ctx, c.found); err != nil {
			return err
		}
	}
	for c.at.Epoch < m.Epoch {
		key := t.log.Key(c.at)
		_, err := t.log.bucket.Swap(ctx, key, codec.Frame(key, []byte{sealKind}), bucket.Absent)
		if err == nil {
			err = c.take(slot{seal: true})
		} else if errors.Is(err, bucket.ErrSuperseded) {
			err = c.step(ctx)
		}
		if err != nil {
			return err
		}
	}
	if c.at != (Position{Epoch: m.Epoch}) {
		return fmt.Errorf("%w: epoch %d was sealed before it began", kv.ErrFenced, m.Epoch)
	}
	return nil
}

// ErrCollected reports that the log was collected under a reader, which must start again from the manifest.
var ErrCollected = errors.New("the log was collected while it was read")

// Resumed is what a reader gives as reached when it goes on from where Follow has left it. It is before every slot.
var Resumed = Position{}

// Follow replays the log from a position for a reader that holds no lease. It
// returns where to go on from, and the manifest as it is afterwards.
func (l Log) Follow(ctx context.Context, from, reached Position, visit Visitor) (Position, Manifest, error) {
	c := cursor{log: l, visit: visit, at: from}
	walkErr := c.walk(ctx, reached)
	m, err := l.Manifest(ctx)
	switch {
	case err != nil:
		return c.at, m, err
	case c.firstStop.Before(m.Replay):
		return c.at, m, ErrCollected
	}
	return c.at, m, walkErr
}
