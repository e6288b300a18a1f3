package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/picketdb/picket"
)

// An alarm says when a pool is to sweep. It runs on this process's timer, and so is only a hint: a sweep goes by the database's clock.
type alarm struct {
	timer *time.Timer

	mu sync.Mutex
	at time.Time // zero if it is not set
}

func newAlarm() *alarm {
	a := &alarm{timer: time.NewTimer(time.Hour)}
	a.timer.Stop()
	return a
}

// set has the alarm ring after d, unless it is to ring sooner.
func (a *alarm) set(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := time.Now().Add(d)
	if a.at.IsZero() || at.Before(a.at) {
		a.at = at
		a.timer.Reset(d)
	}
}

// clear comes before the schedule is read, so that a key which that read misses sets the alarm again.
func (a *alarm) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Time{}
}

func (p *pool) keepSweeping() {
	for {
		select {
		case <-p.alarm.timer.C:
			p.alarm.clear()
			p.persist(p.looping, "sweep the schedule", p.sweepAndSetAlarm)
		case <-p.lagging:
			p.persist(p.looping, "raise the queue's marks", func(ctx context.Context) error { return p.db.Update(ctx, p.raiseMarks) })
		case <-p.looping.Done():
			return
		}
	}
}

func (p *pool) sweepAndSetAlarm(ctx context.Context) error {
	err := p.db.Update(ctx, p.sweep)
	if err != nil {
		return err
	}
	// In the Update, a read of the keys to come would conflict with every take and every finish.
	return p.db.View(ctx, p.setAlarm)
}

// setAlarm sets it for the first key of the schedule.
func (p *pool) setAlarm(tx *picket.Tx) error {
	floor, err := readMark(tx, p.queue.floorKey())
	if err != nil {
		return err
	}
	first, err := firstKey(tx, p.queue.scheduled(floor, never))
	if first == nil {
		return err
	}
	due, ok := p.queue.dueAt(first)
	if !ok {
		return malformed(first)
	}
	p.alarm.set(due.sub(now(tx)) + time.Millisecond)
	return nil
}

// sweep deals with a batch of the schedule keys whose time has come.
func (p *pool) sweep(tx *picket.Tx) error {
	floor, err := readMark(tx, p.queue.floorKey())
	if err != nil {
		return err
	}
	jobs, size := 0, 0
	for item, err := range tx.Scan(p.queue.scheduled(floor, now(tx))) {
		if err != nil {
			return err
		}
		moved, err := p.advance(tx, item)
		jobs, size = jobs+1, size+len(moved.payload)
		if err != nil || jobs == batchJobs || size >= batchBytes {
			return err
		}
	}
	return nil
}

// advance makes a job ready if it has been waiting, and fails its attempt if it has been running.
func (p *pool) advance(tx *picket.Tx, scheduled picket.Item) (record, error) {
	if len(scheduled.Value) > 0 {
		r, err := decode(scheduled.Key, scheduled.Value)
		if err != nil {
			return r, err
		}
		return r, errors.Join(tx.Delete(scheduled.Key), p.queue.makeReady(tx, r))
	}
	ticket := lastPart(scheduled.Key)
	r, err := p.queue.release(tx, ticket)
	switch {
	case errors.Is(err, ErrLost):
		// Someone has deleted the job by hand.
		return r, tx.Delete(scheduled.Key)
	case err != nil:
		return r, err
	}
	return r, p.fail(tx, ticket, r, errTimeLimit, now(tx))
}
