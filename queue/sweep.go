package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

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
	err := p.sweepWithin(ctx, p.sweep)
	if errors.Is(err, context.DeadlineExceeded) {
		err = p.sweepEach(ctx)
	}
	if err != nil {
		return err
	}
	// In the Update, a read of the keys to come would conflict with every take and every finish.
	return p.db.View(ctx, p.setAlarm)
}

// sweepTimeout is how long a sweep waits for a job's keys. A Finish in a stage of package txn may have them locked for days.
const sweepTimeout = 5 * time.Second

func (p *pool) sweepWithin(ctx context.Context, sweep func(*picket.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	return p.db.Update(ctx, sweep)
}

// sweepEach gives each job of a batch a transaction of its own, so that one which is locked holds up no other.
func (p *pool) sweepEach(ctx context.Context) error {
	var due [][]byte
	err := p.db.View(ctx, func(tx *picket.Tx) error {
		return p.eachDue(tx, func(item picket.Item) (int, error) {
			due = append(due, item.Key)
			return 0, nil
		})
	})
	var group errgroup.Group
	for _, key := range due {
		group.Go(func() error {
			return p.sweepWithin(ctx, func(tx *picket.Tx) error {
				items, err := tx.GetMany(key)
				if err == nil && items[0].Value != nil {
					_, err = p.advance(tx, items[0])
				}
				return err
			})
		})
	}
	return errors.Join(err, group.Wait())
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
	return p.eachDue(tx, func(item picket.Item) (int, error) {
		moved, err := p.advance(tx, item)
		return len(moved.payload), err
	})
}

// eachDue visits such a batch. Each visit says how many bytes it has moved.
func (p *pool) eachDue(tx *picket.Tx, visit func(picket.Item) (moved int, err error)) error {
	floor, err := readMark(tx, p.queue.floorKey())
	if err != nil {
		return err
	}
	jobs, size := 0, 0
	for item, err := range tx.Scan(p.queue.scheduled(floor, now(tx))) {
		if err != nil {
			return err
		}
		moved, err := visit(item)
		jobs, size = jobs+1, size+moved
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
