package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/picketdb/picket"
)

// A worker's next job is taken while its last is being finished, so that it waits for one commit and not for two.
// The next job's time limit is then running. So this is done only while handlers return soon after their Finish,
// and a job that finds no slot in that time is given back: see TestAJobDoesNotWaitBehindAHandlerThatLingers.

// patience is what counts as soon.
func (p *pool) patience() time.Duration { return min(time.Second, p.TimeLimit/10) }

// attempt runs a job that has been taken for a worker, and records the outcome.
func (p *pool) attempt(job *Job) {
	askForNext := sync.OnceFunc(func() { p.freeWorkers(1) })
	defer askForNext()
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
		p.work(job, askForNext)
	case <-time.After(p.patience()):
		p.record(job, givenBack, nil)
		// Until a handler has returned, another job would fare no better.
		p.slots <- struct{}{}
		<-p.slots
	}
}

func (p *pool) work(job *Job, askForNext func()) {
	ctx, stop := job.limit(p.handling, func() {
		p.Logger.Warn("a job has passed its time limit, and keeps its worker until its handler returns",
			"job", job.ID, "attempt", job.Attempt, "busy", len(p.slots), "workers", p.Workers)
	})
	defer stop()
	if p.prompt.Load() {
		job.onFinish = askForNext
	}
	err := p.call(ctx, job)
	called, committed := job.finished()
	if !called.IsZero() {
		p.prompt.Store(time.Since(called) < p.patience())
	}
	switch {
	case committed && err == nil:
	case committed:
		p.Logger.Warn("a handler has failed after finishing its job", "job", job.ID, "error", err)
	case err == nil:
		askForNext()
		p.record(job, succeeded, nil)
	case errors.Is(context.Cause(ctx), context.Canceled):
		p.record(job, givenBack, nil)
	default:
		p.Logger.Warn("an attempt has failed", "job", job.ID, "attempt", job.Attempt, "of", p.Attempts, "error", err)
		p.record(job, failed, err)
	}
}

func (p *pool) call(ctx context.Context, job *Job) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return p.handler(ctx, job)
}

// An outcome is how an attempt has ended.
type outcome int

const (
	succeeded outcome = iota
	failed
	// givenBack is for one that did not get its chance, and does not count.
	givenBack
)

// record commits an outcome. It does nothing if the attempt is over, so a commit whose fate is unknown can be repeated.
func (p *pool) record(job *Job, o outcome, cause error) {
	conclude := func(tx *picket.Tx) error {
		r, err := p.queue.release(tx, job.ticket)
		switch {
		case errors.Is(err, ErrLost):
			return nil
		case err != nil || o == succeeded:
			return err
		case o == givenBack:
			r.Attempts, r.Due = r.Attempts-1, 0
			return p.queue.makeReady(tx, r)
		}
		floor, err := readMark(tx, p.queue.floorKey())
		if err != nil {
			return err
		}
		return p.fail(tx, job.ticket, r, cause, floor)
	}
	p.persist(p.recording, "record the end of an attempt", func(ctx context.Context) error { return p.db.Update(ctx, conclude) })
}

const maxErrorSize = 1 << 10

// fail schedules another attempt at a job that has been released, or puts it among the failed.
func (p *pool) fail(tx *picket.Tx, ticket string, r record, cause error, floor instant) error {
	text := cause.Error()
	r.Due, r.Error = 0, strings.ToValidUTF8(text[:min(len(text), maxErrorSize)], "")
	if r.Attempts >= p.Attempts {
		return tx.Put(p.queue.failedKey(r.ID), r.encode())
	}
	due := max(now(tx).add(p.backoff(r.Attempts)), floor)
	return tx.Put(p.queue.scheduleKey(due, ticket), r.encode())
}
