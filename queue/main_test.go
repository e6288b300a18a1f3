package queue_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/queue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var jobs = queue.New("jobs")

type handler = func(context.Context, *queue.Job) error

const latency = 30 * time.Millisecond

// embedded runs a test on virtual time, on a bucket that takes a while to answer.
func embedded(t *testing.T, borders []string, test func(t *testing.T, db *picket.DB)) {
	rig.Run(t, borders, func(w *rig.World) {
		p := w.Process("writer")
		p.SetPlan(fault.Latency(latency))
		test(w.T, p.DB())
	})
}

// inCluster runs a test on virtual time, with a cluster that has no machine yet.
func inCluster(t *testing.T, seed uint64, borders []string, test func(t *testing.T, c *sim.Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := sim.NewCluster(t.Context(), seed, borders)
		defer c.Close()
		test(t, c)
	})
}

func startJoiners(t *testing.T, c *sim.Cluster, n int) (machines []*sim.Machine) {
	for i := range n {
		m := c.AddJoiner(fmt.Sprint("joiner", i))
		require.NoError(t, m.Start())
		machines = append(machines, m)
	}
	return machines
}

// eachWay runs a test embedded, with the queue's keys in one cell and in several, and then dialled and joined.
func eachWay(t *testing.T, test func(t *testing.T, db *picket.DB)) {
	borders := []string{"queue/", "queue/jobs/ready/", "queue/jobs/schedule/"}
	t.Run("one cell", func(t *testing.T) { embedded(t, nil, test) })
	t.Run("four cells", func(t *testing.T) { embedded(t, borders, test) })
	t.Run("dialled", func(t *testing.T) {
		inCluster(t, 1, borders, func(t *testing.T, c *sim.Cluster) {
			require.NoError(t, c.StartAll("n1", "n2"))
			db, err := c.Dial(t.Context(), "client")
			require.NoError(t, err)
			test(t, db)
		})
	})
	t.Run("joined", func(t *testing.T) {
		inCluster(t, 1, nil, func(t *testing.T, c *sim.Cluster) { test(t, startJoiners(t, c, 2)[1].DB()) })
	})
}

// work runs workers until stop is called, which waits for them.
func work(t *testing.T, db *picket.DB, options queue.Options, h handler) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := rig.Go(func() error { return jobs.Work(ctx, db, options, h) })
	return sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-done)
	})
}

func enqueue(t *testing.T, db *picket.DB, payloads ...string) {
	t.Helper()
	update(t, db, func(tx *picket.Tx) error {
		for _, payload := range payloads {
			if err := jobs.Enqueue(tx, []byte(payload)); err != nil {
				return err
			}
		}
		return nil
	})
}

func numbers(from, n int) (payloads []string) {
	for i := range n {
		payloads = append(payloads, fmt.Sprintf("%05d", from+i))
	}
	return payloads
}

func update(t *testing.T, db *picket.DB, fn func(*picket.Tx) error) {
	t.Helper()
	require.NoError(t, db.Update(t.Context(), fn))
}

// effect counts the job under its payload, in the transaction that finishes it.
func effect(tx *picket.Tx, job *queue.Job) error {
	if err := tx.Add(append([]byte("effect/"), job.Payload...), 1); err != nil {
		return err
	}
	return job.Finish(tx)
}

func withEffect(db *picket.DB, options ...picket.TxOption) handler {
	return func(ctx context.Context, job *queue.Job) error {
		return db.Update(ctx, func(tx *picket.Tx) error { return effect(tx, job) }, options...)
	}
}

// contents returns the keys under a prefix, without it.
func contents(t *testing.T, db *picket.DB, prefix string) rig.Data {
	t.Helper()
	data := rig.Data{}
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) error {
		for item, err := range tx.Scan(picket.Prefix([]byte(prefix))) {
			if err != nil {
				return err
			}
			data[string(item.Key[len(prefix):])] = string(item.Value)
		}
		return nil
	}))
	return data
}

func requireEachOnce(t *testing.T, db *picket.DB, payloads ...string) {
	t.Helper()
	want := rig.Data{}
	for _, payload := range payloads {
		want[payload] = "1"
	}
	require.Equal(t, want, contents(t, db, "effect/"))
}

func length(t *testing.T, db *picket.DB, q queue.Queue) (n int) {
	t.Helper()
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) (err error) {
		n, err = q.Len(tx)
		return err
	}))
	return n
}

// drain waits, on virtual time, until no job is left but the failed ones.
func drain(t *testing.T, db *picket.DB) {
	t.Helper()
	for began := time.Now(); length(t, db, jobs) > 0; time.Sleep(250 * time.Millisecond) {
		require.Less(t, time.Since(began), 10*time.Minute, "the queue is stuck: %v", contents(t, db, "queue/"))
	}
}

func failed(t *testing.T, db *picket.DB) (failures []queue.Failure) {
	t.Helper()
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) error {
		for failure, err := range jobs.Failed(tx) {
			if err != nil {
				return err
			}
			failures = append(failures, failure)
		}
		return nil
	}))
	return failures
}

// A started job is one whose handler waits to be told what to return.
type started struct {
	*queue.Job
	ctx context.Context
	end chan<- error
}

// byHand returns a handler that gives its jobs to the test. It ignores its context, as a worker that hangs does.
func byHand() (handler, <-chan started) {
	taken := make(chan started, 100)
	return func(ctx context.Context, job *queue.Job) error {
		end := make(chan error, 1)
		taken <- started{job, ctx, end}
		return <-end
	}, taken
}
