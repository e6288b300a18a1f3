package cell

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/codec"
	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/wait"
	"github.com/picketdb/picket/internal/wal"
	"github.com/picketdb/picket/txn"
)

const (
	// A batch goes at once if no PUT is in flight. Otherwise PUTs start putGap apart.
	putGap = 10 * time.Millisecond
	// linger is how long records that nobody is in a hurry for wait for company.
	linger = 50 * time.Millisecond

	batchBytes  = 4 << 20
	flightSlots = 16
	flightBytes = 16 << 20
)

// A batch is the records of one slot.
type batch struct {
	records codec.Encoder
	effects *pebble.Batch
	first   hlc.Timestamp // of its first record
	opened  time.Time     // when that came
	urgent  atomic.Bool
	reveals hlc.Timestamp

	// For recent, under Cell.mu:
	keys    []string
	ids     []txn.ID
	pins    int
	applied bool

	slot wal.Position
	put  chan error // the result of its PUT; nil until it is sent

	done chan struct{}
	err  error // set before done is closed
}

func newBatch() *batch { return &batch{effects: new(pebble.Batch), done: make(chan struct{})} }

func (b *batch) finish(err error) {
	b.records, b.effects, b.err = nil, nil, err
	close(b.done)
}

// await returns once b, which may be nil, is durable and applied.
func (b *batch) await(ctx context.Context) error {
	if b == nil {
		return nil
	}
	if err := wait.For(ctx, b.done); err != nil {
		return err
	}
	return b.err
}

// hurry is await for a caller that should not sit out the linger.
func (c *Cell) hurry(ctx context.Context, b *batch) error {
	if b != nil && !b.urgent.Swap(true) {
		c.flush.Raise()
	}
	return b.await(ctx)
}

// runPipeline sends batches until the cell stops, and finishes every one.
func (c *Cell) runPipeline() {
	sent, acknowledged := make(chan *batch, flightSlots+1), make(chan struct{})
	go func() {
		defer close(acknowledged)
		c.acknowledge(sent)
	}()
	slot, timer := wal.Position{Epoch: c.epoch, Slot: 1}, time.NewTimer(0)
	defer timer.Stop()
	var lastSent time.Time
	for {
		c.mu.Lock()
		stopped := c.life.Err() != nil
		due, ok := c.due(lastSent)
		if stopped && len(c.open.records) > 0 && errors.Is(context.Cause(c.life), errClosing) ||
			!stopped && ok && !due.After(time.Now()) {
			sent <- c.send(slot)
			slot, lastSent, ok = slot.Next(), time.Now(), false
		}
		c.mu.Unlock()
		if stopped {
			break
		}
		if timer.Stop(); ok {
			timer.Reset(time.Until(due))
		}
		select {
		case <-c.flush:
		case <-timer.C:
		case <-c.life.Done():
		}
	}
	// Nothing is sequenced once the cell has stopped, so this batch is the last.
	c.mu.Lock()
	c.open.finish(c.stopped(context.Cause(c.life)))
	c.mu.Unlock()
	close(sent)
	<-acknowledged
}

// due returns when the open batch should go, unless it is empty or too much is in flight.
func (c *Cell) due(lastSent time.Time) (due time.Time, ok bool) {
	if len(c.open.records) == 0 || c.flight.slots >= flightSlots || c.flight.bytes >= flightBytes {
		return due, false
	}
	if !c.open.urgent.Load() && len(c.open.records) < batchBytes {
		due = c.open.opened.Add(linger)
	}
	if paced := lastSent.Add(putGap); c.flight.slots > 0 && paced.After(due) {
		due = paced
	}
	return due, true
}

// send starts the PUT of the open batch. The caller holds mu.
func (c *Cell) send(slot wal.Position) *batch {
	b, durable := c.open, c.next.Slot
	b.slot, b.put = slot, make(chan error, 1)
	c.open = newBatch()
	c.flight.add(1, len(b.records))
	c.room.Wake()
	err := mark(b.effects, slot.Next(), c.state.clock)
	go func() {
		if err == nil {
			err = c.log.Append(c.io, slot, c.Holder.ID, durable, b.records)
		}
		b.put <- err
	}()
	return b
}

// acknowledge finishes batches strictly in order, and none after one has failed.
// That is why a seal stops this writer however many of its PUTs are in flight.
func (c *Cell) acknowledge(sent <-chan *batch) {
	var failure error
	for b := range sent {
		if err := <-b.put; failure == nil {
			if failure = err; err == nil {
				failure = c.store.Apply(b.effects)
			}
		}
		if failure != nil {
			c.logErr = failure
			c.halt(failure)
			c.abortIO(failure)
			b.finish(c.stopped(failure))
			continue
		}
		c.mu.Lock()
		c.next = b.slot.Next()
		c.flight.add(-1, -len(b.records))
		c.backlog.add(1, len(b.records))
		c.revealed = max(c.revealed, b.reveals)
		c.wakeWatchers(b)
		c.recent.markApplied(b)
		if c.overgrown() {
			c.checkpointDue.Raise()
		}
		c.mu.Unlock()
		b.finish(nil)
		c.flush.Raise()
	}
}

// neverSent reports whether b was dropped without a PUT.
func (b *batch) neverSent() bool {
	select {
	case <-b.done:
		return b.put == nil
	default:
		return false
	}
}
