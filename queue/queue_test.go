package queue_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/queue"
)

var errBroken = errors.New("broken")

func TestJobsAreTakenInOrderAndLeaveNothingBehind(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, "c", "")
		enqueue(t, db, "a\nb")
		var seen []string
		stop := work(t, db, queue.Options{Workers: 1}, func(_ context.Context, job *queue.Job) error {
			seen = append(seen, string(job.Payload))
			return nil
		})
		drain(t, db)
		enqueue(t, db, "later")
		drain(t, db)
		stop()
		require.Equal(t, []string{"c", "", "a\nb", "later"}, seen)
		left := contents(t, db, "queue/jobs/")
		require.Equal(t, rig.Data{"head": left["head"], "floor": left["floor"]}, left)
	})
}

func TestAJobExistsOnlyIfItsTransactionCommits(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		err := db.Update(t.Context(), func(tx *picket.Tx) error { return errors.Join(jobs.Enqueue(tx, nil), errBroken) })
		require.ErrorIs(t, err, errBroken)
		require.ErrorIs(t, db.View(t.Context(), func(tx *picket.Tx) error { return jobs.Enqueue(tx, nil) }), picket.ErrReadOnly)
		require.Zero(t, length(t, db, jobs))

		update(t, db, func(tx *picket.Tx) error { return jobs.Enqueue(tx.Space("mine"), nil) })
		require.Equal(t, 1, length(t, db, jobs))
	})
}

func TestAPayloadThatIsTooLargeStopsTheCommit(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		err := db.Update(t.Context(), func(tx *picket.Tx) error {
			require.ErrorIs(t, jobs.Enqueue(tx, make([]byte, queue.MaxPayloadSize+1)), picket.ErrTooLarge)
			return tx.Put([]byte("order"), nil)
		})
		require.ErrorIs(t, err, picket.ErrRolledBack)
		require.Empty(t, contents(t, db, ""))
	})
}

func TestNamesDoNotCollide(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		names := []string{"", "/", "a", "ab", "a/", "a/ready", "a/ready/0", "a%2Fready", "a%", "a\x00", "\xff"}
		for i, name := range names {
			for range i + 1 {
				update(t, db, func(tx *picket.Tx) error { return queue.New(name).Enqueue(tx, nil) })
			}
		}
		for i, name := range names {
			require.Equal(t, i+1, length(t, db, queue.New(name)), "%q", name)
		}
	})
}

func TestRetriesBackOffAndEndAmongTheFailed(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		h, taken := byHand()
		defer work(t, db, queue.Options{Attempts: 4, Backoff: 2 * time.Second}, h)()
		enqueue(t, db, "job")
		job := <-taken
		id := job.ID
		for attempt, wait := 1, 2*time.Second; attempt < 4; attempt, wait = attempt+1, 2*wait {
			ended := time.Now()
			job.end <- errBroken
			job = <-taken
			require.WithinRange(t, time.Now(), ended.Add(wait), ended.Add(wait*3/2+time.Second))
			require.Equal(t, id, job.ID)
			require.Equal(t, attempt+1, job.Attempt)
		}
		job.end <- errors.New("the last straw")
		drain(t, db)
		require.Equal(t, []queue.Failure{{ID: id, Payload: []byte("job"), Attempts: 4, LastError: "the last straw"}}, failed(t, db))
	})
}

func TestFailedJobsArePutBackOrDiscarded(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, "panics", "rambles")
		stop := work(t, db, queue.Options{Attempts: 1}, func(_ context.Context, job *queue.Job) error {
			if string(job.Payload) == "panics" {
				panic("oh no")
			}
			return errors.New(strings.Repeat("€", 1000))
		})
		drain(t, db)
		stop()
		failures := failed(t, db)
		require.Len(t, failures, 2)
		require.Contains(t, failures[0].LastError, "panic: oh no")
		require.Equal(t, strings.Repeat("€", 1024/3), failures[1].LastError)

		update(t, db, func(tx *picket.Tx) error {
			return errors.Join(jobs.Retry(tx, failures[0].ID), jobs.Discard(tx, failures[1].ID))
		})
		require.Empty(t, failed(t, db))
		update(t, db, func(tx *picket.Tx) error {
			require.ErrorIs(t, jobs.Retry(tx, failures[0].ID), picket.ErrNotFound)
			require.ErrorIs(t, jobs.Discard(tx, ""), picket.ErrNotFound)
			return nil
		})
		require.Equal(t, 1, length(t, db, jobs))

		h, taken := byHand()
		defer work(t, db, queue.Options{}, h)()
		job := <-taken
		job.end <- nil
		require.Equal(t, []any{failures[0].ID, "panics", 1}, []any{job.ID, string(job.Payload), job.Attempt})
	})
}

func TestASlowWorkerCannotFinish(t *testing.T) {
	for name, options := range map[string][]picket.TxOption{"serializable": nil, "snapshot isolation": {picket.SnapshotIsolation()}} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, db *picket.DB) {
				h, taken := byHand()
				defer work(t, db, queue.Options{TimeLimit: 5 * time.Second}, h)()
				enqueue(t, db, "job")
				slow := <-taken
				defer close(slow.end)
				early, err := db.Begin(t.Context(), options...)
				require.NoError(t, err)
				require.NoError(t, effect(early, slow.Job))

				second := <-taken
				defer close(second.end)
				require.ErrorContains(t, context.Cause(slow.ctx), "time limit")
				require.ErrorIs(t, early.Commit(), picket.ErrConflict)
				require.ErrorIs(t, withEffect(db, options...)(t.Context(), slow.Job), queue.ErrLost)
				require.ErrorIs(t, slow.Extend(t.Context(), time.Minute), queue.ErrLost)
				careless := db.Update(t.Context(), func(tx *picket.Tx) error {
					require.ErrorIs(t, effect(tx, slow.Job), queue.ErrLost)
					return nil
				}, options...)
				require.ErrorIs(t, careless, picket.ErrRolledBack)

				require.NoError(t, withEffect(db, options...)(t.Context(), second.Job))
				require.ErrorIs(t, withEffect(db, options...)(t.Context(), second.Job), queue.ErrLost)
				requireEachOnce(t, db, "job")
			})
		})
	}
}

func TestASlowWorkersOutcomeDoesNotTouchTheNextAttempt(t *testing.T) {
	for _, outcome := range []error{nil, errBroken} {
		embedded(t, nil, func(t *testing.T, db *picket.DB) {
			h, taken := byHand()
			defer work(t, db, queue.Options{}, h)()
			enqueue(t, db, "job")
			slow, second := <-taken, <-taken
			defer close(second.end)
			before := contents(t, db, "queue/jobs/taken/")
			slow.end <- outcome
			time.Sleep(time.Second)
			require.Len(t, before, 1)
			require.Equal(t, before, contents(t, db, "queue/jobs/taken/"))
		})
	}
}

func TestOnlyAFinishThatCommitsCounts(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, "rolls back and fails", "rolls back and succeeds", "commits and fails")
		var calls atomic.Int64
		defer work(t, db, queue.Options{Attempts: 1}, func(ctx context.Context, job *queue.Job) error {
			calls.Add(1)
			outcomes := map[string]error{"rolls back": errBroken, "fails": errBroken}
			inside, after, _ := strings.Cut(string(job.Payload), " and ")
			_ = db.Update(ctx, func(tx *picket.Tx) error { return errors.Join(effect(tx, job), outcomes[inside]) }) // the effects tell
			return outcomes[after]
		})()
		drain(t, db)
		require.EqualValues(t, 3, calls.Load())
		requireEachOnce(t, db, "commits and fails")
		failures := failed(t, db)
		require.Len(t, failures, 1)
		require.Equal(t, "rolls back and fails", string(failures[0].Payload))
	})
}

func TestALongJobExtendsItsTime(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		h, taken := byHand()
		defer work(t, db, queue.Options{TimeLimit: 3 * time.Second}, h)()
		enqueue(t, db, "job")
		job := <-taken
		defer close(job.end)
		require.Error(t, job.Extend(t.Context(), 0))
		var extended time.Time
		for range 4 {
			extended = time.Now()
			require.NoError(t, job.Extend(job.ctx, 4*time.Second))
			require.NoError(t, job.Extend(job.ctx, time.Millisecond))
			time.Sleep(2 * time.Second)
		}
		require.Empty(t, taken)
		require.Len(t, contents(t, db, "queue/jobs/schedule/"), 1)

		<-job.ctx.Done()
		require.Equal(t, 4*time.Second, time.Since(extended))
		second := <-taken
		second.end <- nil
		require.Equal(t, 2, second.Attempt)
	})
}

func TestNoMoreJobsRunThanThereAreWorkers(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, numbers(0, 10)...)
		h, taken := byHand()
		defer work(t, db, queue.Options{Workers: 4}, h)()
		for _, want := range []int{4, 4, 2} {
			time.Sleep(3 * time.Second)
			require.Len(t, contents(t, db, "queue/jobs/taken/"), want)
			require.Len(t, taken, want)
			for range want {
				close((<-taken).end)
			}
		}
	})
}

func TestAJobDoesNotWaitBehindAHandlerThatLingers(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, "prompt", "lingers", "next")
		h, taken := byHand()
		defer work(t, db, queue.Options{Workers: 1, Attempts: 1}, h)()
		prompt := <-taken
		prompt.end <- withEffect(db)(prompt.ctx, prompt.Job)
		lingers := <-taken
		require.NoError(t, withEffect(db)(lingers.ctx, lingers.Job))
		time.Sleep(2 * latency)
		require.Len(t, contents(t, db, "queue/jobs/taken/"), 1)

		time.Sleep(2 * time.Second)
		ready := contents(t, db, "queue/jobs/ready/")
		require.Len(t, ready, 1)
		time.Sleep(time.Minute)
		require.Equal(t, ready, contents(t, db, "queue/jobs/ready/"))
		require.Empty(t, taken)

		close(lingers.end)
		next := <-taken
		close(next.end)
		require.Equal(t, 1, next.Attempt)
	})
}

func TestStoppingLetsJobsFinishAndGivesTheRestBack(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, "quick", "slow", "not taken")
		h, taken := byHand()
		stop := work(t, db, queue.Options{Workers: 2, Attempts: 1}, h)
		quick, slow := <-taken, <-taken
		if string(quick.Payload) != "quick" {
			quick, slow = slow, quick
		}
		began := time.Now()
		stopped := rig.Go(func() bool { stop(); return true })
		time.Sleep(time.Second)
		quick.end <- withEffect(db)(quick.ctx, quick.Job)
		<-slow.ctx.Done()
		require.Equal(t, 5*time.Second, time.Since(began))
		require.True(t, rig.Pending(stopped))
		slow.end <- slow.ctx.Err()
		<-stopped
		require.Empty(t, taken)
		require.Len(t, contents(t, db, "queue/jobs/ready/"), 2)

		defer work(t, db, queue.Options{}, func(ctx context.Context, job *queue.Job) error {
			if job.Attempt != 1 {
				return fmt.Errorf("attempt %d", job.Attempt)
			}
			return withEffect(db)(ctx, job)
		})()
		drain(t, db)
		requireEachOnce(t, db, "quick", "slow", "not taken")
	})
}

func TestWorkRefusesWhatCannotWork(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, db := w.T, w.Process("writer").DB()
		h := withEffect(db)
		require.ErrorContains(t, jobs.Work(w.Ctx, db, queue.Options{Workers: -1}, h), "negative")
		require.ErrorContains(t, jobs.Work(w.Ctx, db, queue.Options{Backoff: -1}, h), "negative")
		require.ErrorContains(t, jobs.Work(w.Ctx, db, queue.Options{}, nil), "nil handler")

		enqueue(t, db, "job")
		require.ErrorIs(t, jobs.Work(w.Ctx, w.Process("reader", picket.ReadOnly()).DB(), queue.Options{}, h), picket.ErrReadOnly)

		require.NoError(t, rig.Put(w.Ctx, db, rig.Data{"queue/jobs/ready/0000000000000001": "by hand"}))
		require.ErrorContains(t, jobs.Work(w.Ctx, db, queue.Options{}, h), `delete the key "queue/jobs/ready/0000000000000001"`)
	})
}

func TestWorkEndsWhenTheDatabaseIsClosed(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		done := rig.Go(func() error { return jobs.Work(t.Context(), db, queue.Options{}, withEffect(db)) })
		time.Sleep(time.Second)
		require.NoError(t, db.Close())
		require.ErrorIs(t, <-done, picket.ErrClosed)
	})
}
