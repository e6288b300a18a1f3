package cell

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/wal"
)

const (
	// A batch goes at once if no PUT is in flight. Otherwise PUTs start putGap apart.
	putGap = 10 * time.Millisecond
	// With replicas, batches that overlap start replicaGap apart, since each costs every member a sync.
	replicaGap = 3 * time.Millisecond
	// linger is how long records that nobody is in a hurry for wait for company.
	linger = 50 * time.Millisecond

	batchBytes  = 4 << 20
	flightSlots = 16
	flightBytes = 16 << 20
	// With replicas, one batch is sent while the last is applied.
	flightBatches = 2
)

// A batch is records that become durable together.
type batch struct {
	records     codec.Encoder
	effects     *pebble.Batch
	first, last hlc.Timestamp // of its records
	opened      time.Time     // when the first came
	crowded     bool          // a record came while another batch was in flight
	urgent      atomic.Bool
	reveals     hlc.Timestamp

	// For recent, under Cell.mu:
	keys    []string
	ids     []kernel.ID
	pins    int
	applied bool

	sent bool
	// resume is the first slot that may have records which come after it.
	resume wal.Position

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

// runPipeline sends batches and slots until the cell stops, and finishes every one.
func (c *Cell) runPipeline() {
	batches, slots := make(chan *batch, flightSlots+1), make(chan *slot, flightSlots+1)
	var following sync.WaitGroup
	following.Go(func() { c.acknowledge(batches) })
	following.Go(func() { c.countSlots(slots) })
	timer := time.NewTimer(0)
	defer timer.Stop()
	for c.life.Err() == nil {
		c.mu.Lock()
		next, ok := c.sendDue(batches, slots)
		c.mu.Unlock()
		if timer.Stop(); ok {
			timer.Reset(time.Until(next))
		}
		select {
		case <-c.flush:
		case <-timer.C:
		case <-c.life.Done():
		}
	}

	// Nothing is sequenced once the cell has stopped, so this batch is the last.
	c.mu.Lock()
	if len(c.open.records) > 0 && errors.Is(context.Cause(c.life), errClosing) {
		batches <- c.cut(false)
	}
	if len(c.uploads.filling.batches) > 0 && c.logErr == nil {
		slots <- c.upload()
	}
	c.open.finish(c.stopped(context.Cause(c.life)))
	c.mu.Unlock()
	close(batches)
	close(slots)
	following.Wait()
}

// sendDue returns when more will be due, if any will. The caller holds mu.
func (c *Cell) sendDue(batches chan<- *batch, slots chan<- *slot) (next time.Time, ok bool) {
	if c.life.Err() != nil {
		return next, false
	}
	now, replicated := time.Now(), c.primary.View() != nil
	if next, ok = c.batchDue(replicated); ok && !next.After(now) {
		batches <- c.cut(replicated)
		ok = false
	}
	switch due, filled := c.slotDue(replicated); {
	case !filled:
	case !due.After(now):
		slots <- c.upload()
	case !ok || due.Before(next):
		return due, true
	}
	return next, ok
}

// batchDue returns when the open batch should go, unless it is empty or too much is in flight.
func (c *Cell) batchDue(replicated bool) (due time.Time, ok bool) {
	// A tail is one batch, or within flightBytes, so it fits the message in which a replica gives it up.
	full := c.uploads.bytes > 0 && c.uploads.bytes+len(c.open.records) > flightBytes
	if len(c.open.records) == 0 || full || max(c.flight, len(c.uploads.sent)) >= flightSlots || replicated && c.flight >= flightBatches {
		return due, false
	}
	if !c.open.urgent.Load() && len(c.open.records) < batchBytes {
		due = c.open.opened.Add(linger)
	}
	if paced := c.uploads.lastSent.Add(putGap); !replicated && c.flight > 0 && paced.After(due) {
		due = paced
	}
	if paced := c.lastCut.Add(replicaGap); replicated && c.open.crowded && paced.After(due) {
		due = paced
	}
	return due, true
}

// cut ends the open batch. Unless it is replicated, the caller uploads its slot at once. The caller holds mu.
func (c *Cell) cut(replicated bool) *batch {
	b := c.open
	if b.sent, b.resume = true, c.uploads.filling.at; !replicated {
		b.resume = b.resume.Next()
	}
	c.open, c.lastCut = newBatch(), time.Now()
	c.flight++
	c.uploads.add(b)
	c.primary.Add(b.last, b.records)
	c.room.Wake()
	return b
}

// acknowledge finishes batches strictly in order, and none after one has failed.
func (c *Cell) acknowledge(batches <-chan *batch) {
	var failure error
	for b := range batches {
		if failure == nil {
			if failure = c.awaitDurable(b); failure == nil {
				failure = c.apply(b)
			}
		}
		if failure != nil {
			c.failLog(failure)
			b.finish(c.stopped(failure))
		} else {
			b.finish(nil)
			c.flush.Raise()
		}
	}
}

// awaitDurable returns once the bucket or a write quorum has b, or the log has failed.
func (c *Cell) awaitDurable(b *batch) error {
	for ; ; <-c.synced {
		c.mu.Lock()
		stored, err := b.last <= c.uploads.stored, c.logErr
		durable := stored || err == nil && b.last <= c.primary.Synced() && b.last <= c.uploads.oldest().first.Add(replica.MaxLag)
		if durable {
			c.durable = b.last
		}
		c.mu.Unlock()
		if durable {
			c.OnDurable(!stored)
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (c *Cell) apply(b *batch) error {
	if err := mark(b.effects, b.resume, b.last); err != nil {
		return err
	}
	if err := c.store.Apply(b.effects); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next = b.resume
	c.flight--
	c.backlog.add(0, len(b.records))
	c.revealed = max(c.revealed, b.reveals)
	c.wakeWatchers(b)
	c.recent.markApplied(b)
	if c.overgrown() {
		c.checkpointDue.Raise()
	}
	return nil
}

// neverSent reports whether b was dropped before it went anywhere.
func (b *batch) neverSent() bool {
	select {
	case <-b.done:
		return !b.sent
	default:
		return false
	}
}
