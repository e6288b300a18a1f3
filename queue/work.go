package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket"
)

// Work runs the queue's jobs until ctx ends, and then returns nil. Any number of processes may call it at once.
// It waits on a watch, so an idle queue makes no request to the bucket.
//
// A handler that writes to the database calls [Job.Finish] in the same transaction. If it returns nil
// and has not done so, Work finishes the job. If it returns an error or panics, the attempt has failed, unless
// its Finish has committed. Its context ends when the job's time limit does.
//
// Once ctx has ended, no job is taken. The handlers' contexts end after [Options.Grace], and a job that then fails goes
// to the back of the queue without losing an attempt. Work returns when all handlers have.
//
// Work waits out a failover or an outage. It stops with an error if the database is closed, read-only or damaged.
func (q Queue) Work(ctx context.Context, db *picket.DB, options Options, handler func(context.Context, *Job) error) error {
	options, err := options.withDefaults()
	if err != nil {
		return err
	}
	if handler == nil {
		return errors.New("a queue cannot be worked on with a nil handler")
	}
	options.Logger = options.Logger.With("queue", q.escapedName)
	p := &pool{Options: options, queue: q, db: db, handler: handler, alarm: newAlarm(), changed: make(signal, 1), lagging: make(signal, 1)}
	p.front, p.slots = newFront(p.changed), make(chan struct{}, options.Workers)
	p.freeWorkers(options.Workers)
	return p.run(ctx)
}

// A pool is one call of Work. Its loops follow the queue's keys, read the backlog, take jobs, and sweep the schedule.
type pool struct {
	Options
	queue   Queue
	db      *picket.DB
	handler func(context.Context, *Job) error
	workers workers
	front   *front
	alarm   *alarm
	// slots has an element for each job that is running.
	slots chan struct{}
	// prompt is set if the last handler that called Finish returned soon after.
	prompt atomic.Bool
	// changed says that a take may be able to start, and lagging that the marks are to be raised.
	changed, lagging signal

	// These end in this order: the loops, the handlers, and the commits that say what became of the handlers' jobs.
	looping, handling, recording context.Context
	stop                         context.CancelFunc
	running                      sync.WaitGroup

	failOnce sync.Once
	failure  error
}

// recordingGrace bounds the last commits of a pool that is stopping. A job that misses it comes back after its time limit.
const recordingGrace = 5 * time.Second

func (p *pool) run(ctx context.Context) error {
	var stopHandling, stopRecording context.CancelFunc
	p.looping, p.stop = context.WithCancel(ctx)
	p.handling, stopHandling = context.WithCancel(context.WithoutCancel(ctx))
	p.recording, stopRecording = context.WithCancel(context.WithoutCancel(ctx))
	defer p.stop()
	defer stopHandling()
	defer stopRecording()

	p.running.Go(func() { p.persist(p.looping, "watch the queue", p.follow) })
	p.running.Go(p.keepReading)
	p.running.Go(p.keepSweeping)
	p.keepTaking()

	defer time.AfterFunc(p.Grace, stopHandling).Stop()
	defer time.AfterFunc(max(p.Grace, p.Grace+recordingGrace), func() {
		stopRecording()
		if n := len(p.slots); n > 0 {
			p.Logger.Warn("the queue cannot stop until its handlers return, and their contexts have ended", "handlers", n)
		}
	}).Stop()
	p.running.Wait()
	return p.failure
}

// lasting are the errors that no retry mends.
var lasting = []error{picket.ErrClosed, picket.ErrReadOnly, picket.ErrDamaged, picket.ErrNewerFormat, picket.ErrTooLarge, errMalformed}

const firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second

// persist calls try until it succeeds or ctx ends. An error that will last stops the pool.
func (p *pool) persist(ctx context.Context, what string, try func(context.Context) error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := try(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if slices.ContainsFunc(lasting, func(target error) bool { return errors.Is(err, target) }) {
			p.failOnce.Do(func() { p.failure = fmt.Errorf("cannot %s: %w", what, err) })
			p.stop()
			return
		}
		p.Logger.Warn("cannot "+what+", and will try again", "error", err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}
