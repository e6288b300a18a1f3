package commitlog

import (
	"context"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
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

func (s *slot) empty() bool { return len(s.batches) == 0 }

// uploads is the log on its way to the bucket.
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
	// wanted is how far someone who is in a hurry needs the bucket to have the log.
	wanted hlc.Timestamp
	// moved wakes when stored has risen, or never will.
	moved wait.Broadcast
}

func (u *uploads) add(first, last hlc.Timestamp, records []byte) {
	s := u.filling
	s.grown = time.Now()
	if s.empty() {
		s.first = first
		s.opened = s.grown
	}
	s.batches = append(s.batches, records)
	s.last = last
	s.bytes += len(records)
	u.bytes += len(records)
}

// oldest returns the first slot that the bucket lacks, which may be empty.
func (u *uploads) oldest() *slot {
	if len(u.sent) > 0 {
		return u.sent[0]
	}
	return u.filling
}

// due returns when the slot that is filling should go, unless it is empty or too many are in flight.
func (u *uploads) due(replicated bool, durable hlc.Timestamp) (due time.Time, ok bool) {
	s := u.filling
	switch {
	case s.empty() || len(u.sent) >= flightSlots:
		return due, false
	case !replicated || u.pressing():
		return due, true
	}
	due = s.opened.Add(slotGap)
	if overdue := s.grown.Add(replicaPatience); durable < s.last && overdue.Before(due) {
		due = overdue
	}
	return due, true
}

// pressing reports whether the slot that is filling should wait for nothing: it is full, or a Flush needs it.
func (u *uploads) pressing() bool {
	return u.filling.bytes >= batchBytes || u.wanted >= u.filling.first
}

// send ends the slot that is filling.
func (u *uploads) send() *slot {
	s := u.filling
	s.put = make(chan error, 1)
	u.filling = &slot{at: s.at.Next()}
	u.sent = append(u.sent, s)
	u.lastSent = time.Now()
	return s
}

// store notes that the bucket has the oldest slot.
func (u *uploads) store(s *slot) {
	if invariant.Enabled {
		invariant.Check(s == u.sent[0] && s.at == u.reached, "slot %v counts as stored while the log reaches %v", s.at, u.reached)
		invariant.Check(s.first > u.stored, "slot %v starts at %d, and the one before ends at %d", s.at, s.first, u.stored)
	}
	u.sent[0] = nil
	u.sent = u.sent[1:]
	u.stored = s.last
	u.reached = s.at.Next()
	u.bytes -= s.bytes
}

// upload starts the PUT of the slot that is filling. The caller holds the lock, and has taken or skipped a turn.
func (l *Log[E]) upload() *slot {
	s := l.uploads.send()
	durable := l.uploads.reached.Slot
	go func() {
		wait.GrowStack()
		err := l.env.Put(l.env.Service.IO(), s.at, durable, s.batches...)
		l.env.Pacer.finish()
		s.put <- err
	}()
	return s
}

// countSlots takes slots as stored strictly in order, and none after one has failed. A successor seals the first empty
// slot, and the PUTs of later slots still succeed. If those counted, this writer would acknowledge records that no
// replay reads: see TestNothingIsAcknowledgedBeyondASlotThatFailed.
func (l *Log[E]) countSlots(sent <-chan *slot) {
	for s := range sent {
		if err := <-s.put; err != nil {
			l.fail(err)
		}
		l.env.Lock.Lock()
		if l.err == nil {
			l.uploads.store(s)
			l.env.Budget.free(s.bytes)
			l.backlog.Slots++
			l.env.Replicas.Trim(s.last)
		}
		l.env.Lock.Unlock()
		l.uploads.moved.Wake()
		l.progress.Raise()
		l.due.Raise()
	}
}

// AwaitStored returns once the bucket has the log up to t, which is durable.
func (l *Log[E]) AwaitStored(ctx context.Context, t hlc.Timestamp) error {
	for {
		moved := l.uploads.moved.Next()
		l.env.Lock.Lock()
		stored := l.uploads.stored
		err := l.err
		l.env.Lock.Unlock()
		if stored >= t {
			return nil
		}
		if err != nil {
			return l.env.Service.Refusal(err)
		}
		if err := wait.For(ctx, moved); err != nil {
			return err
		}
	}
}

// Flush returns once the bucket has all that was durable before the call.
func (l *Log[E]) Flush(ctx context.Context) error {
	l.env.Lock.Lock()
	durable := l.durable
	l.uploads.wanted = durable
	l.env.Lock.Unlock()
	l.due.Raise()
	return l.AwaitStored(ctx, durable)
}

// Reached returns the first slot that the bucket is not known to have.
func (l *Log[E]) Reached() wal.Position {
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	return l.uploads.reached
}

// PromiseLocked notes that neither this writer nor a later one will make another record at or below t.
func (l *Log[E]) PromiseLocked(t hlc.Timestamp) { l.uploads.promised = t }

// CompleteLocked returns a timestamp up to which the bucket has every record that the log will ever have.
// It stays below all that is on its way, or a reader of the bucket would show a moment that lacks a commit.
func (l *Log[E]) CompleteLocked() hlc.Timestamp {
	complete := l.uploads.promised
	if oldest := l.uploads.oldest(); !oldest.empty() {
		complete = min(complete, oldest.first-1)
	} else if len(l.open.records) > 0 {
		complete = min(complete, l.open.first-1)
	}
	return max(complete, l.uploads.stored)
}

// Lag returns the age of the oldest batch that has been sent and that the bucket lacks, or 0.
func (l *Log[E]) Lag() time.Duration {
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	if oldest := l.uploads.oldest(); !oldest.empty() {
		return time.Since(oldest.opened)
	}
	return 0
}
