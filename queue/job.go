package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket"
)

// ErrLost reports that a job is no longer this attempt's. Its time limit has passed and it has been taken away, or it is finished already.
var ErrLost = errors.New("the job has been taken away or finished")

var errTimeLimit = errors.New("the time limit passed: the worker was too slow, or has died")

// A Job is one attempt at a job. Its methods are safe for concurrent use.
type Job struct {
	// ID is the same in each attempt, and no other job of the queue has it. Give it to a service that can drop repeated requests.
	ID      string
	Payload []byte
	// Attempt counts from 1.
	Attempt int

	queue Queue
	db    *picket.DB
	// ticket belongs to this attempt alone. The attempt lasts for as long as the taken key of that ticket does.
	ticket string
	// onFinish, if it is set, is told of each call of Finish that succeeds.
	onFinish func()

	mu sync.Mutex
	// deadline is the end of the time limit by this process's timer, and expiry then ends the handler's context.
	deadline time.Time
	expiry   *time.Timer
	// finishing is the last transaction that called Finish, snapshot is the revision that it read at, and called is when.
	finishing *picket.Tx
	snapshot  int64
	called    time.Time
}

// Finish removes the job if tx commits. It returns [ErrLost] if the attempt is over, and if that comes about before
// the commit, the commit conflicts. Both hold under [picket.SnapshotIsolation] too. After an error, tx cannot commit.
func (j *Job) Finish(tx *picket.Tx) error {
	_, err := j.queue.release(ordinary(tx), j.ticket)
	if err != nil {
		return refuse(tx, err)
	}
	if j.onFinish != nil {
		j.onFinish()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.finishing, j.snapshot, j.called = tx, tx.Revision(), time.Now()
	return nil
}

// finished says when the handler, which has returned, last called Finish, and whether that is known to have
// committed. A commit raises a Tx's revision.
func (j *Job) finished() (called time.Time, committed bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.called, j.finishing != nil && j.finishing.Revision() > j.snapshot
}

// Extend moves the end of the time limit to d from now, unless it is later already. It commits
// a transaction of its own, so do not call it inside one. It returns [ErrLost] if the attempt is over.
func (j *Job) Extend(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("a job cannot be extended by %s: the time must be above zero", d)
	}
	deadline := time.Now().Add(d)
	err := j.db.Update(ctx, func(tx *picket.Tx) error {
		floor, err := readMark(tx, j.queue.floorKey())
		if err != nil {
			return err
		}
		r, err := j.queue.release(tx, j.ticket)
		if err != nil {
			return err
		}
		r.Due = max(r.Due, now(tx).add(d), floor)
		return j.queue.hold(tx, j.ticket, r)
	})
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if deadline.After(j.deadline) && j.expiry != nil {
		j.deadline = deadline
		j.expiry.Reset(time.Until(deadline))
	}
	return nil
}

// limit returns a context that ends with the job's time limit, or when stop is called. It calls passed at that limit.
func (j *Job) limit(ctx context.Context, passed func()) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	j.expiry = time.AfterFunc(time.Until(j.deadline), func() {
		passed()
		cancel(errTimeLimit)
	})
	return ctx, func() {
		cancel(nil)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.expiry.Stop()
		j.expiry = nil
	}
}

// hold gives a job to the worker with a ticket, until r.Due.
func (q Queue) hold(tx *picket.Tx, ticket string, r record) error {
	return errors.Join(tx.Put(q.takenKey(ticket), r.encode()), tx.Put(q.scheduleKey(r.Due, ticket), nil))
}

// release undoes hold, and returns the job. Each way to end an attempt comes through here and deletes
// the taken key, so no two of them can commit, whatever their isolation: see TestASlowWorkerCannotFinish.
func (q Queue) release(tx *picket.Tx, ticket string) (record, error) {
	r, err := read(tx, q.takenKey(ticket))
	switch {
	case errors.Is(err, picket.ErrNotFound):
		return r, ErrLost
	case err != nil:
		return r, err
	}
	err = errors.Join(tx.Delete(q.takenKey(ticket)), tx.Delete(q.scheduleKey(r.Due, ticket)))
	return r, err
}
