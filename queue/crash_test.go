package queue_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/queue"
)

var seeds = flag.Uint64("seeds", 3, "how many seeds the tests with crashes run")

// A crew is workers in processes that may die.
type crew struct {
	t       *testing.T
	options queue.Options
	running sync.WaitGroup
	ctx     context.Context
	cancel  context.CancelFunc
}

func newCrew(t *testing.T, options queue.Options) *crew {
	c := &crew{t: t, options: options}
	c.ctx, c.cancel = context.WithCancel(t.Context())
	return c
}

// add works on the queue until the crew stops, or db is closed.
func (c *crew) add(db *picket.DB, h handler) {
	c.running.Go(func() {
		err := jobs.Work(c.ctx, db, c.options, h)
		if err != nil {
			closed := db.View(c.t.Context(), func(*picket.Tx) error { return nil })
			assert.True(c.t, errors.Is(err, picket.ErrClosed) && errors.Is(closed, picket.ErrClosed), "Work has given up: %v", err)
		}
	})
}

func (c *crew) stop() {
	c.cancel()
	c.running.Wait()
}

// unsteady fails a tenth of its attempts, and takes longer than the time limit over another tenth.
func unsteady(db *picket.DB, seed uint64, limit time.Duration) handler {
	return func(ctx context.Context, job *queue.Job) error {
		var n uint64
		_, err := fmt.Sscan("1"+string(job.Payload), &n)
		if err != nil {
			return err
		}
		dice := rand.New(rand.NewPCG(seed, n<<8|uint64(job.Attempt)))
		time.Sleep(time.Duration(dice.Int64N(int64(time.Second))))
		switch dice.IntN(10) {
		case 0:
			return errBroken
		case 1:
			time.Sleep(limit - time.Second + time.Duration(dice.Int64N(int64(2*time.Second))))
			ctx = context.WithoutCancel(ctx)
		}
		if n%2 == 0 {
			return withEffect(db, picket.SnapshotIsolation())(ctx, job)
		}
		return withEffect(db)(ctx, job)
	}
}

var (
	unsteadyOptions = queue.Options{Workers: 4, TimeLimit: 3 * time.Second, Attempts: 100, Backoff: 100 * time.Millisecond}
	splits          = []string{"queue/", "queue/jobs/head", "queue/jobs/ready/", "queue/jobs/schedule/", "queue/jobs/taken/"}
)

// strike splits a cell, and then kills, stops or pauses a machine. It reports whether the machine has a new process.
func strike(t *testing.T, dice *rand.Rand, m *sim.Machine) bool {
	time.Sleep(time.Duration(dice.Int64N(int64(2 * time.Second))))
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(dice.Int64N(int64(time.Second))))
	defer cancel()
	_ = m.Member().Split(ctx, []byte(splits[dice.IntN(len(splits))])) // it may be cut short, or be made already
	switch dice.IntN(4) {
	case 0:
		m.Pause()
		time.Sleep(4 * time.Second)
		m.Resume()
		return false
	case 1:
		<-m.Stop()
	default:
		m.Crash(dice.IntN(2) == 0)
	}
	time.Sleep(3 * time.Second)
	require.NoError(t, m.Start())
	return true
}

func eachSeed(t *testing.T, test func(t *testing.T, c *sim.Cluster, seed uint64)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inCluster(t, seed, nil, func(t *testing.T, c *sim.Cluster) { test(t, c, seed) })
		})
	}
}

const rounds, jobsPerRound = 5, 40

func TestJoinedProcessesLeaveEachEffectOnceThroughCrashesAndSplits(t *testing.T) {
	eachSeed(t, func(t *testing.T, c *sim.Cluster, seed uint64) {
		dice, machines, workers := rand.New(rand.NewPCG(seed, 0)), startJoiners(t, c, 3), newCrew(t, unsteadyOptions)
		defer workers.stop()
		employ := func(m *sim.Machine) { workers.add(m.DB(), unsteady(m.DB(), seed, unsteadyOptions.TimeLimit)) }
		for _, m := range machines {
			employ(m)
		}
		for round := range rounds {
			m := machines[dice.IntN(len(machines))]
			enqueue(t, m.DB(), numbers(round*jobsPerRound, jobsPerRound)...)
			restarted := strike(t, dice, m)
			if restarted {
				employ(m)
			}
		}
		drain(t, machines[0].DB())
		requireEachOnce(t, machines[0].DB(), numbers(0, rounds*jobsPerRound)...)
	})
}

func TestClientsLeaveEachEffectOnceThroughCrashesAndSplits(t *testing.T) {
	eachSeed(t, func(t *testing.T, c *sim.Cluster, seed uint64) {
		require.NoError(t, c.StartAll("n1", "n2", "n3"))
		dice, workers := rand.New(rand.NewPCG(seed, 0)), newCrew(t, unsteadyOptions)
		defer workers.stop()
		var db *picket.DB
		for i := range 3 {
			var err error
			db, err = c.Dial(t.Context(), fmt.Sprint("client", i))
			require.NoError(t, err)
			workers.add(db, unsteady(db, seed, unsteadyOptions.TimeLimit))
		}
		for round := range rounds {
			enqueue(t, db, numbers(round*jobsPerRound, jobsPerRound)...)
			strike(t, dice, c.Machines[dice.IntN(len(c.Machines))])
		}
		drain(t, db)
		requireEachOnce(t, db, numbers(0, rounds*jobsPerRound)...)
	})
}

func TestAnEmbeddedWritersSuccessorFinishesItsJobs(t *testing.T) {
	rig.Run(t, splits[2:3], func(w *rig.World) {
		t, workers := w.T, newCrew(w.T, unsteadyOptions)
		defer workers.stop()
		var db *picket.DB
		for round := range rounds {
			p := w.Process(fmt.Sprint("writer", round), picket.WithLease(2*time.Second))
			p.SetPlan(fault.Latency(latency))
			db = p.DB()
			enqueue(t, db, numbers(round*jobsPerRound, jobsPerRound)...)
			workers.add(db, unsteady(db, 1, unsteadyOptions.TimeLimit))
			if round < rounds-1 {
				time.Sleep(3 * time.Second)
				p.Crash()
				_ = db.Close() // it is cut off
			}
		}
		drain(t, db)
		requireEachOnce(t, db, numbers(0, rounds*jobsPerRound)...)
	})
}

func TestAJobThatKillsItsProcessFailsAlone(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t := w.T
		options := queue.Options{Workers: 8, Attempts: 3, TimeLimit: 10 * time.Second, Backoff: 20 * time.Minute}
		open := func() (*rig.Process, *picket.DB) {
			p := w.Process("writer", picket.WithLease(time.Minute))
			return p, p.DB()
		}
		p, db := open()
		enqueue(t, db, append(numbers(0, 7), "poison")...)
		for range options.Attempts {
			workers, killed := newCrew(t, options), make(chan struct{})
			workers.add(db, func(ctx context.Context, job *queue.Job) error {
				if string(job.Payload) == "poison" {
					p.Crash()
					close(killed)
				}
				time.Sleep(10 * time.Millisecond)
				return withEffect(db)(ctx, job)
			})
			<-killed
			workers.stop()
			_ = db.Close() // it is cut off
			p, db = open()
		}
		defer work(t, db, options, withEffect(db))()
		time.Sleep(time.Hour)
		requireEachOnce(t, db, numbers(0, 7)...)
		failures := failed(t, db)
		require.Len(t, failures, 1)
		require.Equal(t, "poison", string(failures[0].Payload))
		require.Contains(t, failures[0].LastError, "has died")
	})
}

func TestATakeWhoseOutcomeIsUnknownCostsNoAttempt(t *testing.T) {
	for _, fate := range []fault.Fate{fault.NeverSend, fault.LoseReply} {
		rig.Run(t, nil, func(w *rig.World) {
			t, p := w.T, w.Process("writer")
			db := p.DB()
			enqueue(t, db, "job")
			var once sync.Once
			p.SetPlan(func(r fault.Request) (verdict fault.Fault) {
				if rig.Is(bucket.KindPut, "/log/")(r) {
					once.Do(func() { verdict = fault.Fault{Fate: fate, Err: rig.Denied.Err} })
				}
				return verdict
			})
			defer work(t, db, queue.Options{Attempts: 1, TimeLimit: time.Minute}, withEffect(db))()
			time.Sleep(2 * time.Minute)
			requireEachOnce(t, db, "job")
		})
	}
}

func TestWorkWaitsOutAnOutageAndCanBeStoppedDuringOne(t *testing.T) {
	inCluster(t, 1, nil, func(t *testing.T, c *sim.Cluster) {
		m := startJoiners(t, c, 1)[0]
		db := m.DB()
		enqueue(t, db, numbers(0, 20)...)
		slowly := func(ctx context.Context, job *queue.Job) error {
			time.Sleep(time.Second)
			return withEffect(db)(ctx, job)
		}
		stop := work(t, db, queue.Options{}, slowly)
		defer stop()
		time.Sleep(time.Second)
		m.FailBucket(100)
		time.Sleep(2 * time.Minute)
		m.FailBucket(0)
		time.Sleep(time.Minute)
		drain(t, db)
		requireEachOnce(t, db, numbers(0, 20)...)

		enqueue(t, db, numbers(20, 20)...)
		time.Sleep(time.Second)
		m.FailBucket(100)
		stopping := time.Now()
		stop()
		require.LessOrEqual(t, time.Since(stopping), 10*time.Second)
	})
}

func TestManyAbandonedJobsComeBack(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, p := w.T, w.Process("first")
		db, workers := p.DB(), newCrew(w.T, queue.Options{Workers: 300, TimeLimit: 10 * time.Second})
		enqueue(t, db, numbers(0, 300)...)
		workers.add(db, func(ctx context.Context, _ *queue.Job) error {
			<-ctx.Done()
			return ctx.Err()
		})
		time.Sleep(time.Second)
		p.Crash()
		workers.stop()

		db = w.Process("second").DB()
		require.Len(t, contents(t, db, "queue/jobs/taken/"), 300)
		defer work(t, db, workers.options, withEffect(db))()
		drain(t, db)
		requireEachOnce(t, db, numbers(0, 300)...)
	})
}
