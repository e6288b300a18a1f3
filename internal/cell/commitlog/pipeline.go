package commitlog

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/invariant"
)

const (
	// A batch goes at once if no PUT is in flight. Otherwise PUTs start putGap apart.
	putGap = 10 * time.Millisecond
	// With replicas, batches that overlap start replicaGap apart, since each costs every member a sync.
	replicaGap = 3 * time.Millisecond
	// linger is how long records that nobody is in a hurry for wait for others to share their batch.
	linger = 50 * time.Millisecond

	maxYields = 8

	batchBytes  = 4 << 20
	flightSlots = 16
	flightBytes = 16 << 20
	// With replicas, the bucket may lack tailBytes. That still fits the message in which a replica gives it to a successor.
	tailBytes = 64 << 20
	// With replicas, one batch is sent while the last is applied.
	flightBatches = 2
)

// queues carry what has been sent to the two loops that follow it up. Each has room for all that can be
// in flight and one more, so a send never blocks while the lock is held.
type queues[E any] struct {
	batches chan *Batch[E]
	slots   chan *slot
}

// Run sends batches and slots until the service ends, and returns once every one is finished.
func (l *Log[E]) Run() {
	sent := queues[E]{batches: make(chan *Batch[E], flightSlots+1), slots: make(chan *slot, flightSlots+1)}
	var following sync.WaitGroup
	following.Go(func() { l.acknowledge(sent.batches) })
	following.Go(func() { l.countSlots(sent.slots) })
	timer := time.NewTimer(0)
	defer timer.Stop()
	for !l.env.Service.Halted() {
		l.gather()
		next, ok := l.sendDue(sent)
		timer.Stop()
		if ok {
			timer.Reset(time.Until(next))
		}
		select {
		case <-l.due:
		case <-timer.C:
		case <-l.env.Service.Life().Done():
		}
	}
	l.sendLast(sent)
	close(sent.batches)
	close(sent.slots)
	following.Wait()
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	l.env.Budget.free(l.uploads.bytes)
}

// gather lets the requests that are ready to run join a batch that others have crowded. Each batch costs as much processor time
// as several commits, so on a busy machine this makes all of them quicker. On an idle one it takes no time.
func (l *Log[E]) gather() {
	for size, yields := 0, 0; yields < maxYields; yields++ {
		l.env.Lock.Lock()
		before := size
		size = len(l.open.records)
		worthwhile := l.open.crowded && len(l.flight) == 0
		l.env.Lock.Unlock()
		if !worthwhile || size == before {
			return
		}
		runtime.Gosched()
	}
}

// sendDue returns when more will be due, if any will.
func (l *Log[E]) sendDue(sent queues[E]) (next time.Time, ok bool) {
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	if l.env.Service.Halted() {
		return next, false
	}
	if l.env.Replicas.View() == nil {
		return l.sendToBucket(sent)
	}
	next, ok = l.batchDue(true)
	if ok && !next.After(time.Now()) {
		sent.batches <- l.cut(true)
		ok = false
	}
	due, waits := l.sendSlot(sent)
	if waits && (!ok || due.Before(next)) {
		return due, true
	}
	return next, ok
}

// sendToBucket is sendDue while no replicas acknowledge. The turn comes before the cut, so the batch grows while it waits.
func (l *Log[E]) sendToBucket(sent queues[E]) (next time.Time, ok bool) {
	// A view that has just ended may have left batches in the slot, and its change waits for those.
	_, leftOver := l.uploads.due(false, l.durable)
	next, ok = l.batchDue(false)
	switch {
	case ok && !next.After(time.Now()):
		// A full batch cannot grow, so its wait would save no PUT.
		again, granted := l.takeTurn(leftOver || l.open.exempt || len(l.open.records) >= batchBytes)
		if !granted {
			return again, true
		}
		sent.batches <- l.cut(false)
		sent.slots <- l.upload()
		return next, false
	case leftOver:
		l.skipTurn()
		sent.slots <- l.upload()
	default:
		l.leaveQueue()
	}
	return next, ok
}

// sendSlot uploads the slot in which replicated batches gather, or returns when to try again, if there is such a time.
func (l *Log[E]) sendSlot(sent queues[E]) (next time.Time, ok bool) {
	next, ok = l.uploads.due(true, l.durable)
	if !ok || next.After(time.Now()) {
		l.leaveQueue()
		return next, ok
	}
	again, granted := l.takeTurn(l.uploads.pressing())
	if granted {
		sent.slots <- l.upload()
	}
	return again, !granted
}

// sendLast ends the log. Nothing is appended once the service has ended, so the open batch is the last.
func (l *Log[E]) sendLast(sent queues[E]) {
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	l.leaveQueue()
	if len(l.open.records) > 0 && l.env.Service.Closing() {
		sent.batches <- l.cut(false)
	}
	if !l.uploads.filling.empty() && l.err == nil {
		l.skipTurn() // a split or a successor is waiting
		sent.slots <- l.upload()
	}
	l.env.Budget.free(len(l.open.records))
	l.open.finish(l.env.Service.Stopped())
}

// batchDue returns when the open batch should go, unless it is empty or too much is in flight.
func (l *Log[E]) batchDue(replicated bool) (due time.Time, ok bool) {
	b := l.open
	if len(b.records) == 0 || l.congested(replicated) {
		return due, false
	}
	if !b.urgent.Load() && len(b.records) < batchBytes {
		due = b.opened.Add(linger)
	}
	var paced time.Time
	switch {
	case replicated && b.crowded:
		paced = l.lastCut.Add(replicaGap)
	case !replicated && len(l.flight) > 0:
		paced = l.uploads.lastSent.Add(putGap)
	}
	if paced.After(due) {
		due = paced
	}
	return due, true
}

// congested reports whether the open batch has to wait for what is in flight.
func (l *Log[E]) congested(replicated bool) bool {
	// What the bucket lacks is one batch, or within the limit: see TestATailIsNeverALargeBatchOnTopOfOthers.
	exceeds := func(limit int) bool { return l.uploads.bytes > 0 && l.uploads.bytes+len(l.open.records) > limit }
	if replicated {
		// While all its PUTs are held up, the slot that is filling takes whatever comes.
		return exceeds(tailBytes) || len(l.flight) >= flightBatches
	}
	return exceeds(flightBytes) || len(l.flight) >= flightSlots || len(l.uploads.sent) >= flightSlots
}

// cut ends the open batch. Unless it is replicated, the caller uploads its slot at once. The caller holds the lock.
func (l *Log[E]) cut(replicated bool) *Batch[E] {
	b := l.open
	b.sent = true
	b.next = l.uploads.filling.at
	if !replicated {
		b.next = b.next.Next()
	}
	l.open = newBatch[E]()
	l.lastSize = len(b.records)
	l.lastCut = time.Now()
	l.flight = append(l.flight, b)
	l.uploads.add(b.first, b.last, b.records)
	l.env.Replicas.Add(b.last, b.records)
	l.room.Wake()
	return b
}

// acknowledge finishes batches strictly in order, and none after one has failed. A
// later batch was judged as if the earlier were durable, so it is worth nothing without it.
func (l *Log[E]) acknowledge(batches <-chan *Batch[E]) {
	var failure error
	for b := range batches {
		if failure == nil {
			failure = l.awaitDurable(b)
		}
		if failure == nil {
			failure = l.apply(b)
		}
		if failure != nil {
			l.fail(failure)
			b.finish(l.env.Service.Refusal(failure))
			continue
		}
		b.finish(nil)
		l.due.Raise()
	}
}

// awaitDurable returns once the bucket or a write quorum has b, or the log has failed.
func (l *Log[E]) awaitDurable(b *Batch[E]) error {
	for {
		l.env.Lock.Lock()
		stored := b.last <= l.uploads.stored
		err := l.err
		durable := stored || err == nil && l.replicasAcknowledge(b)
		if durable {
			if invariant.Enabled {
				invariant.Check(l.flight[0] == b && b.first > l.durable, "the batch from %d becomes durable out of turn, after %d", b.first, l.durable)
			}
			l.durable = b.last
		}
		l.env.Lock.Unlock()
		if durable {
			l.env.OnDurable(!stored)
			return nil
		}
		if err != nil {
			return err
		}
		<-l.progress // every slot's PUT ends, and raises it
	}
}

// replicasAcknowledge bounds how far they may run ahead of the bucket, which is all that
// a loss of every replica can cost: see TestReplicasDoNotRunFarAheadOfTheBucket.
func (l *Log[E]) replicasAcknowledge(b *Batch[E]) bool {
	return b.last <= l.env.Replicas.Synced() && b.last <= l.uploads.oldest().first.Add(l.env.Replicas.View().Lag())
}

func (l *Log[E]) apply(b *Batch[E]) error {
	if err := l.env.Apply(&b.effects, b.next); err != nil {
		return err
	}
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	if invariant.Enabled {
		invariant.Check(!b.next.Before(l.replay), "replay goes back from %v to %v", l.replay, b.next)
	}
	l.replay = b.next
	l.flight = slices.Delete(l.flight, 0, 1)
	l.backlog.Bytes += len(b.records)
	l.env.AppliedLocked(&b.effects, l.backlog)
	return nil
}
