package cell

import (
	"context"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/wal"
)

const (
	// While replicas acknowledge batches, a slot gathers them for slotGap.
	slotGap = 500 * time.Millisecond
	// A batch that replicas have not acknowledged in replicaPatience is sent to the bucket, which may be sooner.
	replicaPatience = 200 * time.Millisecond
)

// A slot is one object of the log: one batch, or with replicas several.
type slot struct {
	at          wal.Position
	batches     [][]byte
	bytes       int
	first, last hlc.Timestamp
	// opened and grown are when it took its first batch and its last.
	opened, grown time.Time
	put           chan error
}

// uploads is the log on its way to the bucket. It is under Cell.mu.
type uploads struct {
	filling  *slot
	sent     []*slot // in order, from the first that the bucket is not known to have
	lastSent time.Time
	bytes    int // in all of those

	// The bucket has the log up to the timestamp stored, which is the slots before reached.
	stored  hlc.Timestamp
	reached wal.Position
	// promised is a timestamp at or below which no writer will make another record.
	promised hlc.Timestamp
	// wanted is how far someone who is in a hurry needs it to go.
	wanted hlc.Timestamp
	moved  wait.Broadcast
}

func (u *uploads) add(b *batch) {
	s, now := u.filling, time.Now()
	if len(s.batches) == 0 {
		s.first, s.opened = b.first, now
	}
	s.batches, s.bytes, s.last, s.grown = append(s.batches, b.records), s.bytes+len(b.records), b.last, now
	u.bytes += len(b.records)
}

// oldest returns the first slot that the bucket lacks, which may be empty.
func (u *uploads) oldest() *slot {
	if len(u.sent) > 0 {
		return u.sent[0]
	}
	return u.filling
}

// slotDue returns when the slot that is filling should go, unless it is empty or too many are in flight.
func (c *Cell) slotDue(replicated bool) (due time.Time, ok bool) {
	s := c.uploads.filling
	switch {
	case len(s.batches) == 0 || len(c.uploads.sent) >= flightSlots:
		return due, false
	case !replicated || s.bytes >= batchBytes || c.uploads.wanted >= s.first:
		return due, true
	}
	due = s.opened.Add(slotGap)
	if overdue := s.grown.Add(replicaPatience); c.durable < s.last && overdue.Before(due) {
		due = overdue
	}
	return due, true
}

// upload starts the PUT of the slot that is filling. The caller holds mu.
func (c *Cell) upload() *slot {
	u := &c.uploads
	s, durable := u.filling, u.reached.Slot
	s.put = make(chan error, 1)
	u.filling, u.sent, u.lastSent = &slot{at: s.at.Next()}, append(u.sent, s), time.Now()
	go func() { s.put <- c.log.Append(c.io, s.at, c.Holder.ID, durable, s.batches...) }()
	return s
}

// countSlots takes slots as stored strictly in order, and none after one has failed.
// That is why a seal stops this writer however many of its PUTs are in flight.
func (c *Cell) countSlots(sent <-chan *slot) {
	for s := range sent {
		if err := <-s.put; err != nil {
			c.failLog(err)
		}
		c.mu.Lock()
		if u := &c.uploads; c.logErr == nil {
			u.sent[0], u.sent = nil, u.sent[1:]
			u.stored, u.reached, u.bytes = s.last, s.at.Next(), u.bytes-s.bytes
			c.backlog.add(1, 0)
			c.primary.Trim(s.last)
		}
		c.mu.Unlock()
		c.uploads.moved.Wake()
		c.synced.Raise()
		c.flush.Raise()
	}
}

func (c *Cell) failLog(err error) {
	c.mu.Lock()
	if c.logErr == nil {
		c.logErr = err
	}
	c.mu.Unlock()
	c.halt(err)
	c.abortIO(err)
	c.uploads.moved.Wake()
}

// awaitStored returns once the bucket has the log up to t, which is durable.
func (c *Cell) awaitStored(ctx context.Context, t hlc.Timestamp) error {
	for {
		moved := c.uploads.moved.Next()
		c.mu.Lock()
		stored, err := c.uploads.stored, c.logErr
		c.mu.Unlock()
		if stored >= t {
			return nil
		} else if err != nil {
			return c.stopped(err)
		} else if err := wait.For(ctx, moved); err != nil {
			return err
		}
	}
}

// flushLog returns once the bucket has all that was durable before the call.
func (c *Cell) flushLog(ctx context.Context) error {
	c.mu.Lock()
	durable := c.durable
	c.uploads.wanted = durable
	c.mu.Unlock()
	c.flush.Raise()
	return c.awaitStored(ctx, durable)
}

// Complete returns a timestamp up to which the bucket has every record that the cell will ever have.
func (c *Cell) Complete() hlc.Timestamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A successor starts above only those timestamps that this writer was allowed to use.
	if now := c.clock.Now(); c.serving(now) == nil {
		c.uploads.promised = now
	}
	complete := c.uploads.promised
	if oldest := c.uploads.oldest(); len(oldest.batches) > 0 {
		complete = min(complete, oldest.first-1)
	} else if len(c.open.records) > 0 {
		complete = min(complete, c.open.first-1)
	}
	return max(complete, c.uploads.stored)
}
