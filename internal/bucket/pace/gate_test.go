package pace_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
)

// limited serves 120 requests a second. Those beyond a burst of 12 wait their turn, or are refused.
func limited(refuse bool) fault.Plan {
	const interval = time.Second / 120
	var (
		mu   sync.Mutex
		next time.Time
	)
	return func(fault.Request) fault.Fault {
		mu.Lock()
		defer mu.Unlock()
		queued := max(time.Until(next), -12*interval)
		if refuse && queued > 0 {
			return refusal
		}
		next = time.Now().Add(queued + interval)
		return fault.Fault{Delay: roundTrip + max(queued, 0)}
	}
}

func TestACrowdGetsAllThatALimitedBucketServesAndRenewalsGoFirst(t *testing.T) {
	for name, refuse := range map[string]bool{"queueing": false, "refusing": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.SetPlan(limited(refuse))
				began := time.Now()
				await := w.crowd(1200, 4) // 40 s of work
				var renewals []time.Duration
				for time.Since(began) < 35*time.Second {
					time.Sleep(time.Second)
					renewals = append(renewals, w.put(bucket.Urgent(w.ctx)))
				}
				await()
				require.Less(t, time.Since(began), 45*time.Second)
				require.Less(t, slices.Max(renewals), 3*time.Second)
				require.Less(t, slices.Max(renewals[3:]), 1500*time.Millisecond, "the queue has moved from the bucket to the gate")
			})
		})
	}
}

// fill has the gate's every place taken until d has passed.
func (w *world) fill(d time.Duration) (await func()) {
	w.SetPlan(fault.Latency(d))
	await = w.crowd(256, 1)
	synctest.Wait()
	w.script()
	return await
}

func TestAnUrgentRequestPassesAFullGate(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		defer w.fill(100 * time.Millisecond)()
		require.Equal(t, roundTrip, w.put(bucket.Urgent(w.ctx)))
		require.Equal(t, 100*time.Millisecond, w.put(w.ctx))
	})
}

func TestAWaitAtTheGateEnds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		await := w.fill(time.Minute)
		w.SetPlan(fault.Latency(time.Minute))
		cause := errors.New("the caller has left")
		ctx, cancel := context.WithTimeoutCause(w.ctx, time.Second, cause)
		defer cancel()
		_, err := w.paced.Get(ctx, "k")
		require.ErrorIs(t, err, cause)
		_, err = w.paced.Get(w.ctx, "k")
		require.ErrorIs(t, err, bucket.ErrNoReply)
		require.Zero(t, w.TakeCounts().Requests[bucket.KindGet])
		await()
	})
}

// narrow has the bucket refuse everything for d, which leaves the window at its smallest.
func (w *world) narrow(d time.Duration) {
	w.SetPlan(func(fault.Request) fault.Fault { return refusal })
	ctx, cancel := context.WithTimeout(w.ctx, d)
	defer cancel()
	var running sync.WaitGroup
	for range 256 {
		running.Go(func() { assert.Error(w.t, w.client.WithPatience(d).Put(ctx, "k", nil)) })
	}
	running.Wait()
	w.script()
}

func TestTheWindowShrinksInAnOutageAndSoonGrowsBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.narrow(3 * time.Minute)
		require.Less(t, w.takePuts(), 180*55, "four places, each kept for a round trip and a pause")

		w.crowd(256, 8)()
		began := time.Now()
		w.crowd(256, 1)()
		require.Equal(t, roundTrip, time.Since(began), "all go at once")
	})
}

func TestRequestsPassTheGateInOrder(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.narrow(10 * time.Second)
		var (
			mu      sync.Mutex
			arrived []string
			running sync.WaitGroup
		)
		w.SetPlan(func(r fault.Request) fault.Fault {
			mu.Lock()
			defer mu.Unlock()
			arrived = append(arrived, r.Key)
			// No two end together, so that no two are admitted together.
			return fault.Fault{Delay: roundTrip + time.Duration(len(arrived)), Fate: fault.NeverSend}
		})
		for i := range 20 {
			running.Go(func() { assert.Error(t, w.paced.Delete(w.ctx, fmt.Sprintf("%02d", i))) })
			synctest.Wait()
		}
		running.Wait()
		require.Len(t, arrived, 20)
		require.IsIncreasing(t, arrived)
	})
}

func TestLargeTransfersDoNotFillASmallWindow(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.narrow(10 * time.Second)
		w.SetPlan(fault.Latency(time.Second))
		var uploads sync.WaitGroup
		defer uploads.Wait()
		for range 8 {
			uploads.Go(func() { assert.NoError(t, w.client.Put(w.ctx, "table", make([]byte, 1<<20))) })
		}
		synctest.Wait()
		w.script()
		require.Equal(t, roundTrip, w.put(w.ctx))
	})
}

func TestOthersWaitWhileAnUrgentRequestIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.script(refusal)
		var renewal sync.WaitGroup
		renewal.Go(func() { w.put(bucket.Urgent(w.ctx)) })
		time.Sleep(roundTrip + time.Millisecond)
		took := w.put(w.ctx)
		require.Greater(t, took, 2*roundTrip)
		require.Less(t, took, 200*time.Millisecond, "they go on once it is answered")
		renewal.Wait()

		w.script(refusal)
		require.ErrorIs(t, w.paced.Delete(bucket.Urgent(w.ctx), "k"), bucket.ErrSlowDown)
		require.Equal(t, 500*time.Millisecond+roundTrip, w.put(w.ctx), "or once it is not tried again")
	})
}
