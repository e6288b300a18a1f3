package queue

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"
)

// Options change how [Queue.Work] runs jobs. A field that is zero has its default. Any process may deal with
// a job whose worker has died, so give the same Attempts and Backoff to all that work on a queue.
type Options struct {
	// Workers is how many jobs this call runs at once. The default is 8.
	Workers int
	// TimeLimit is how long an attempt may take, unless it calls [Job.Extend]. It is also how long the job of a worker
	// that has died stays where it is. It includes the commit that takes the job. The default is 30 seconds.
	TimeLimit time.Duration
	// Attempts is how many a job gets. The default is 10.
	Attempts int
	// Backoff is the wait after a job's first failure. It doubles with each later one until it is an hour,
	// and up to half as much again is added by chance. The default is a second.
	Backoff time.Duration
	// Grace is how long handlers may go on once Work's context has ended. The default is 5 seconds.
	Grace time.Duration
	// Logger is told of attempts that fail, and of the database's errors. By default nothing is logged.
	Logger *slog.Logger
}

func (o Options) withDefaults() (Options, error) {
	if o.Workers < 0 || o.Attempts < 0 || min(o.TimeLimit, o.Backoff, o.Grace) < 0 {
		return o, fmt.Errorf("none of a queue's options may be negative: %+v", o)
	}
	return Options{
		Workers:   cmp.Or(o.Workers, 8),
		TimeLimit: cmp.Or(o.TimeLimit, 30*time.Second),
		Attempts:  cmp.Or(o.Attempts, 10),
		Backoff:   cmp.Or(o.Backoff, time.Second),
		Grace:     cmp.Or(o.Grace, 5*time.Second),
		Logger:    cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
	}, nil
}

const longestBackoff = time.Hour

// backoff returns the wait after a number of attempts. Chance parts the jobs of a process that has died. If they came back
// together, the one that killed it would use up the attempts of the rest: see TestAJobThatKillsItsProcessFailsAlone.
func (o Options) backoff(attempts int) time.Duration {
	wait := o.Backoff
	for ; attempts > 1 && wait < longestBackoff; attempts-- {
		wait = min(2*wait, longestBackoff)
	}
	return max(wait, wait+rand.N(wait/2+1)) // the sum may overflow
}
