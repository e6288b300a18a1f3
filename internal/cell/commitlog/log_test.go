package commitlog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/wal"
)

type record struct {
	at   hlc.Timestamp
	text string
}

func (r record) At() hlc.Timestamp { return r.at }

func (r record) Encode(e *codec.Encoder) { *e = append(*e, r.text...) }

// replicas sync when the test says so.
type replicas struct {
	view   *wal.View
	synced atomic.Int64
}

func (r *replicas) View() *wal.View           { return r.view }
func (r *replicas) Synced() hlc.Timestamp     { return hlc.Timestamp(r.synced.Load()) }
func (r *replicas) Add(hlc.Timestamp, []byte) {}
func (r *replicas) Trim(hlc.Timestamp)        {}

// A put is a slot on its way, which ends when the test says so.
type put struct {
	batches []string
	durable uint64
	result  chan error
}

// A world is a log whose records are words, and whose effects are those words again.
type world struct {
	*Log[string]
	t        *testing.T
	service  *service.Service
	replicas replicas
	now      hlc.Timestamp

	mu      sync.Mutex
	puts    map[uint64]*put // by slot
	applied []string
}

const testBacklog = 10

func inWorld(t *testing.T, view *wal.View, test func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, startWorld(t, view, nil)) })
}

// startWorld runs a log until the test ends.
func startWorld(t *testing.T, view *wal.View, pacer *Pacer) *world {
	w := &world{t: t, service: service.Start(1, authority.All{}, func() {}), puts: map[uint64]*put{}, now: 100}
	w.replicas.view = view
	w.Log = New(Env[string]{
		Lock:          &w.mu,
		Service:       w.service,
		Put:           w.put,
		Replicas:      &w.replicas,
		OnDurable:     func(bool) {},
		Apply:         func(*string, wal.Position) error { return nil },
		AppliedLocked: func(effects *string, _ Backlog) { w.applied = append(w.applied, *effects) },
		MaxBacklog:    testBacklog,
		Budget:        NewBudget(1 << 30),
		Pacer:         pacer,
	}, Start{Next: wal.First, Last: w.now})
	var running sync.WaitGroup
	running.Go(w.Run)
	t.Cleanup(func() {
		w.service.Halt(context.Canceled)
		w.service.AbortIO(context.Canceled)
		running.Wait()
	})
	return w
}

func (w *world) put(ctx context.Context, at wal.Position, durable uint64, batches ...[]byte) error {
	p := &put{durable: durable, result: make(chan error)}
	for _, b := range batches {
		p.batches = append(p.batches, string(b))
	}
	w.mu.Lock()
	w.puts[at.Slot] = p
	w.mu.Unlock()
	select {
	case err := <-p.result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// locked runs fn once the log has done all that it can without more time.
func (w *world) locked(fn func()) {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	fn()
}

func (w *world) add(text string) (b *Batch[string]) {
	w.locked(func() {
		w.now++
		*w.EffectsLocked() += text
		w.AppendLocked(record{w.now, text})
		b = w.NewestLocked()
	})
	return b
}

// send adds a record that someone is waiting for, and lets the longest gap between batches pass.
func (w *world) send(text string) *Batch[string] {
	b := w.hurry(text)
	time.Sleep(putGap)
	return b
}

func (w *world) hurry(text string) *Batch[string] {
	b := w.add(text)
	go func() { _ = w.Hurry(w.t.Context(), b) }() // the test looks at b
	return b
}

func (w *world) slot(number uint64) (p *put) {
	w.locked(func() { p = w.puts[number] })
	return p
}

func (w *world) answer(number uint64, err error) {
	w.slot(number).result <- err
	synctest.Wait()
}

func (w *world) sync(t hlc.Timestamp) {
	w.replicas.synced.Store(int64(t))
	w.ReplicasChanged()
	synctest.Wait()
}

func (w *world) requireApplied(want ...string) {
	w.t.Helper()
	w.locked(func() { require.Equal(w.t, want, w.applied) })
}

func TestRecordsShareAPutWhileOneIsInFlight(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, w *world) {
		w.hurry("a")
		require.Equal(t, []string{"a"}, w.slot(0).batches, "the first goes at once")
		require.Same(t, w.hurry("b"), w.hurry("c"))
		require.Nil(t, w.slot(1))
		time.Sleep(putGap)
		require.Equal(t, []string{"bc"}, w.slot(1).batches)
	})
}

func TestARecordThatNobodyWaitsForLingers(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, w *world) {
		w.add("a")
		time.Sleep(linger - time.Nanosecond)
		require.Nil(t, w.slot(0))
		time.Sleep(time.Nanosecond)
		require.NotNil(t, w.slot(0))
	})
}

func TestBatchesBecomeDurableInOrder(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, w *world) {
		w.send("a")
		second := w.send("b")
		w.answer(1, nil)
		require.False(t, second.finished())
		w.requireApplied()
		w.send("c")
		require.Zero(t, w.slot(2).durable)

		w.answer(0, nil)
		require.NoError(t, second.Await(t.Context()))
		w.requireApplied("a", "b")
		w.send("d")
		require.EqualValues(t, 2, w.slot(3).durable)
	})
}

func TestNothingIsAcknowledgedBeyondASlotThatFailed(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, w *world) {
		sealed := w.send("a")
		beyond := w.send("b")
		unsent := w.add("c")
		w.answer(1, nil)
		w.answer(0, kv.ErrFenced)
		for _, b := range []*Batch[string]{sealed, beyond, unsent} {
			require.ErrorIs(t, b.Await(t.Context()), kv.ErrFenced)
			require.Equal(t, b == unsent, b.NeverSent())
		}
		w.requireApplied()
		require.ErrorIs(t, w.service.Cause(), kv.ErrFenced)
		require.Equal(t, wal.First, w.Reached())
	})
}

func TestNoMoreThanSoManySlotsAreInFlight(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, w *world) {
		for range flightSlots + 2 {
			w.send("a")
		}
		require.Nil(t, w.slot(flightSlots))
		w.answer(0, nil)
		require.Equal(t, []string{"aa"}, w.slot(flightSlots).batches)
	})
}

func TestOnlyAWriterThatIsClosingSendsItsOpenBatch(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, w *world) {
		b := w.add("a")
		w.service.Halt(service.ErrClosing)
		w.answer(0, nil)
		require.NoError(t, b.Await(t.Context()))
	})
	inWorld(t, nil, func(t *testing.T, w *world) {
		b := w.add("a")
		w.service.Halt(errors.New("the lease was lost"))
		require.ErrorIs(t, b.Await(t.Context()), kv.ErrStopped)
		require.True(t, b.NeverSent())
		require.Nil(t, w.slot(0))
	})
}

func TestABacklogHoldsRecordsBackUntilACheckpoint(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, w *world) {
		w.send("ten bytes.")
		w.answer(0, nil)
		var room <-chan struct{}
		w.locked(func() { room = w.FullLocked() })
		require.NotNil(t, room)

		backlog, replay := w.Backlog()
		require.Equal(t, Backlog{Slots: 1, Bytes: testBacklog}, backlog)
		require.Equal(t, wal.First.Next(), replay)
		w.Checkpointed(backlog)
		<-room
		w.locked(func() { require.Nil(t, w.FullLocked()) })
	})
}

func TestReplicasAcknowledgeAndASlotGathersTheirBatches(t *testing.T) {
	inWorld(t, new(wal.View), func(t *testing.T, w *world) {
		w.send("a")
		w.send("b")
		w.sync(w.now - 1)
		w.requireApplied("a")
		w.sync(w.now)
		w.requireApplied("a", "b")
		_, replay := w.Backlog()
		require.Equal(t, wal.First, replay, "the slot may take more")

		time.Sleep(replicaPatience)
		require.Nil(t, w.slot(0))
		time.Sleep(slotGap - replicaPatience)
		require.Equal(t, []string{"a", "b"}, w.slot(0).batches)
	})
}

func TestTheBucketAcknowledgesWhatReplicasAreSlowToSync(t *testing.T) {
	inWorld(t, new(wal.View), func(t *testing.T, w *world) {
		b := w.hurry("a")
		time.Sleep(replicaPatience)
		w.answer(0, nil)
		require.NoError(t, b.Await(t.Context()))
	})
}

func TestReplicasAcknowledgeNothingFarAheadOfTheBucket(t *testing.T) {
	inWorld(t, new(wal.View), func(_ *testing.T, w *world) {
		w.send("a")
		w.sync(w.now)
		time.Sleep(slotGap)
		w.now = w.now.Add(wal.Format1Lag)
		w.send("b")
		w.sync(w.now)
		w.requireApplied("a")
		w.answer(0, nil)
		w.requireApplied("a", "b")
	})
}

func TestAFlushWaitsForTheBucketToHaveWhatReplicasAcknowledged(t *testing.T) {
	inWorld(t, new(wal.View), func(t *testing.T, w *world) {
		w.send("a")
		w.sync(w.now)
		flushed := make(chan error, 1)
		go func() { flushed <- w.Flush(t.Context()) }()
		require.NotNil(t, w.slot(0), "the slot goes at once")
		require.Empty(t, flushed)
		w.answer(0, nil)
		require.NoError(t, <-flushed)
	})
}

func TestTheLogIsCompleteOnlyBelowWhatTheBucketLacks(t *testing.T) {
	inWorld(t, new(wal.View), func(t *testing.T, w *world) {
		requireComplete := func(want hlc.Timestamp) {
			t.Helper()
			w.locked(func() { require.Equal(t, want, w.CompleteLocked()) })
		}
		w.now = 200
		w.add("a") // at 201
		w.locked(func() { w.PromiseLocked(300) })
		requireComplete(200)
		time.Sleep(linger)
		w.sync(w.now)
		w.requireApplied("a")
		requireComplete(200)
		time.Sleep(slotGap)
		w.answer(0, nil)
		requireComplete(300)
	})
}
