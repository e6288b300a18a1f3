package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket"
)

// One transaction moves at most so many jobs, and stops once they have come to so many bytes.
const batchJobs, batchBytes = 256, 4 << 20

// A signal wakes one loop, and never blocks its sender.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// workers counts those that want a job, and those reserved by a take that is under way. Only keepTaking lowers the first count.
type workers struct{ idle, reserved atomic.Int64 }

// wanting returns how many workers to take jobs for now. A take for each would cost a commit for each, and one take
// at a time would keep those who just miss it waiting. So another starts once they are a fair part of those being served.
func (w *workers) wanting() int {
	idle := w.idle.Load()
	if 4*idle < w.reserved.Load() {
		return 0
	}
	return int(min(idle, batchJobs))
}

func (p *pool) freeWorkers(n int) {
	p.workers.idle.Add(int64(n))
	p.changed.raise()
}

func (p *pool) keepTaking() {
	for p.looping.Err() == nil {
		var tickets []string
		if n := p.workers.wanting(); n > 0 {
			tickets = p.front.draw(n, batchBytes)
		}
		if len(tickets) > 0 {
			p.workers.idle.Add(-int64(len(tickets)))
			p.workers.reserved.Add(int64(len(tickets)))
			t := &take{pool: p, wanted: len(tickets), drawn: tickets}
			p.running.Go(t.serve)
			continue
		}
		select {
		case <-p.changed:
		case <-p.looping.Done():
		}
	}
}

// A take is one transaction that gets jobs for some workers.
type take struct {
	pool   *pool
	wanted int
	runs   int
	// The rest is from its latest run. It has read all that it has drawn.
	drawn     []string
	jobs      []*Job
	size      int
	floorLags bool
}

// serve commits the take, and starts its jobs.
func (t *take) serve() {
	p, resets := t.pool, t.pool.front.resetCount()
	var err error
	p.persist(p.looping, "take jobs", func(context.Context) error {
		// A commit that was cut short might land, and leave its jobs with no worker until their time limit.
		err = t.commit(p.handling)
		return err
	})
	if err != nil {
		t.jobs = nil
	} else {
		p.front.remove(t.drawn, resets)
		p.front.adapt(t.wanted, t.runs > 1 || len(t.jobs) < len(t.drawn))
	}
	p.front.giveBack(t.drawn)
	p.workers.reserved.Add(-int64(t.wanted))
	p.freeWorkers(t.wanted - len(t.jobs))
	for _, job := range t.jobs {
		p.running.Go(func() { p.attempt(job) })
	}
	if t.floorLags {
		p.lagging.raise()
	}
}

func (t *take) commit(ctx context.Context) error {
	err := t.pool.db.Update(ctx, t.run)
	if unknown, ok := errors.AsType[*picket.UnknownError](err); ok {
		t.pool.persist(ctx, "learn whether jobs were taken", func(ctx context.Context) error {
			_, err = t.pool.db.Outcome(ctx, unknown.ID)
			if errors.Is(err, picket.ErrRolledBack) || errors.Is(err, picket.ErrTooOld) {
				return nil
			}
			return err
		})
	}
	return err
}

// redraws is how often a run draws again, in place of jobs that it finds gone.
const redraws = 2

// run reads each job by its key. A scan would wait for the other takes to be durable, and conflict with enqueues.
func (t *take) run(tx *picket.Tx) error {
	front := t.pool.front
	t.runs++
	if t.runs > 1 {
		front.giveBack(t.drawn)
		t.drawn = front.draw(t.wanted, batchBytes)
	}
	t.jobs, t.size = nil, 0
	err := t.hold(tx, t.drawn)
	for i := 0; i < redraws && err == nil && len(t.jobs) < min(t.wanted, len(t.drawn)); i++ {
		more := front.draw(t.wanted-len(t.jobs), batchBytes-t.size)
		t.drawn = slices.Concat(t.drawn, more)
		err = t.hold(tx, more)
	}
	return err
}

// hold takes those of some jobs that are still ready.
func (t *take) hold(tx *picket.Tx, tickets []string) error {
	if len(tickets) == 0 {
		return nil
	}
	p, q := t.pool, t.pool.queue
	deadline, keys := time.Now().Add(p.TimeLimit), [][]byte{q.floorKey()}
	for _, ticket := range tickets {
		keys = append(keys, q.readyKey(ticket))
	}
	items, err := tx.GetMany(keys...)
	if err != nil {
		return err
	}
	floor, err := parseMark(items[0])
	if err != nil {
		return err
	}
	for i, item := range items[1:] {
		if item.Value == nil {
			continue
		}
		r, err := decode(item.Key, item.Value)
		if err != nil {
			return err
		}
		ticket := tickets[i]
		r.ID, r.Attempts, r.Due = cmp.Or(r.ID, ticket), r.Attempts+1, max(now(tx).add(p.TimeLimit), floor)
		err = errors.Join(tx.Delete(item.Key), q.hold(tx, ticket, r))
		if err != nil {
			return err
		}
		t.jobs = append(t.jobs, &Job{ID: r.ID, Payload: r.payload, Attempt: r.Attempts, queue: q, db: p.db, ticket: ticket, deadline: deadline})
		t.size, t.floorLags = t.size+len(item.Value), now(tx).sub(floor) > markLag
	}
	return nil
}
