package txn_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/picketdb/picket/txn"
)

func TestMain(m *testing.M) {
	// Every run draws the same cases, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const timeout = 30 * time.Second

var errFault = errors.New("a fault")

// A hook stands in front of a call, and may hold it, fail it or repeat it.
type hook func(ctx context.Context, op string, call func() error) error

type hooked struct{ current atomic.Pointer[hook] }

func (h *hooked) through(ctx context.Context, op string, call func() error) error {
	if current := h.current.Load(); current != nil {
		return (*current)(ctx, op, call)
	}
	return call()
}

func (h *hooked) on(op string, f func(ctx context.Context, call func() error) error) {
	h.current.Store(new(hook(func(ctx context.Context, called string, call func() error) error {
		if op != "" && called != op {
			return call()
		}
		return f(ctx, call)
	})))
}

// fail fails every call of op, or with no op every call.
func (h *hooked) fail(op string) {
	h.on(op, func(context.Context, func() error) error { return errFault })
}

func (h *hooked) heal() { h.current.Store(nil) }

// hold stops the calls of op until release.
func (h *hooked) hold(op string) (release func()) {
	gate := make(chan struct{})
	h.on(op, func(ctx context.Context, call func() error) error {
		select {
		case <-gate:
			return call()
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return func() { close(gate) }
}

// A mapStore is one client's way to a store in memory.
type mapStore struct {
	hooked
	mu     *sync.Mutex
	values map[string][]byte
}

func newStore() *mapStore { return &mapStore{mu: new(sync.Mutex), values: map[string][]byte{}} }

func (s *mapStore) client() *mapStore { return &mapStore{mu: s.mu, values: s.values} }

func (s *mapStore) locked(ctx context.Context, op string, f func()) error {
	return s.through(ctx, op, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		f()
		return nil
	})
}

func (s *mapStore) Get(ctx context.Context, keys ...string) (values [][]byte, err error) {
	err = s.locked(ctx, "get", func() {
		for _, key := range keys {
			values = append(values, s.values[key])
		}
	})
	return values, err
}

func (s *mapStore) List(ctx context.Context, start, end string, limit int) (pairs []txn.Pair, err error) {
	err = s.locked(ctx, "list", func() {
		for _, key := range slices.Sorted(maps.Keys(s.values)) {
			if start <= key && key < end && len(pairs) < limit {
				pairs = append(pairs, txn.Pair{Key: key, Value: s.values[key]})
			}
		}
	})
	return pairs, err
}

func (s *mapStore) Swap(ctx context.Context, expect, write []txn.Pair) (swapped bool, err error) {
	err = s.locked(ctx, "swap", func() {
		for _, pair := range expect {
			if value, ok := s.values[pair.Key]; ok != (pair.Value != nil) || !bytes.Equal(value, pair.Value) {
				return
			}
		}
		for _, pair := range write {
			s.values[pair.Key] = pair.Value
			if pair.Value == nil {
				delete(s.values, pair.Key)
			}
		}
		swapped = true
	})
	return swapped, err
}

// A counter is a participant that outlives the domains of a test.
type counter struct {
	txn.Resource[*txn.Effects]
	hooked
	value, reserved atomic.Int64
}

func newCounter(name string) *counter { return &counter{Resource: txn.InProcess(name)} }

func (c *counter) Stage(ctx context.Context, id txn.ID, work func(context.Context, *txn.Effects) error) error {
	return c.through(ctx, "stage", func() error { return c.Resource.Stage(ctx, id, work) })
}

func (c *counter) Nest(ctx context.Context, e *txn.Effects, work func(context.Context, *txn.Effects) error) error {
	return c.through(ctx, "nest", func() error { return c.Resource.(txn.Nester[*txn.Effects]).Nest(ctx, e, work) })
}

func (c *counter) Confirm(ctx context.Context, id txn.ID) error {
	return c.through(ctx, "confirm", func() error { return c.Resource.Confirm(ctx, id) })
}

func (c *counter) Abort(ctx context.Context, id txn.ID) error {
	return c.through(ctx, "abort", func() error { return c.Resource.Abort(ctx, id) })
}

func (c *counter) Staged(ctx context.Context) (ids []txn.ID, err error) {
	err = c.through(ctx, "staged", func() (err error) { ids, err = c.Resource.Staged(ctx); return err })
	return ids, err
}

// add stages work that adds n, and then returns result.
func (c *counter) add(tx *txn.Tx, n int64, result error) error {
	return txn.Stage(tx, c, func(_ context.Context, e *txn.Effects) error {
		c.reserved.Add(n)
		e.OnAbort(func() { c.reserved.Add(-n) })
		e.OnConfirm(func(context.Context) error { c.reserved.Add(-n); c.value.Add(n); return nil })
		return result
	})
}

// A world is two counters, and a domain over them, on virtual time.
type world struct {
	*testing.T
	*txn.Domain
	a, b  *counter
	store *mapStore
	log   txn.Log
}

func onTiers(t *testing.T, tiers []txn.Tier, test func(*world)) {
	for _, tier := range tiers {
		t.Run(tier.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &world{T: t, a: newCounter("a"), b: newCounter("b"), store: newStore()}
				w.log = map[txn.Tier]txn.Log{
					txn.Memory:     txn.MemoryLog("shop", txn.DropTail),
					txn.Record:     txn.RecordLog(filepath.Join(t.TempDir(), "log")),
					txn.Replicated: txn.ReplicatedLog(w.store, "shop", "one"),
				}[tier]
				w.Domain = w.open(w.log)
				test(w)
			})
		})
	}
}

var (
	allTiers     = []txn.Tier{txn.Memory, txn.Record, txn.Replicated}
	durableTiers = allTiers[1:]
	replicated   = allTiers[2:]
)

func open(t *testing.T, log txn.Log, participants []txn.Participant, options ...txn.Option) *txn.Domain {
	d, err := txn.Open(t.Context(), log, participants, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func (w *world) open(log txn.Log, options ...txn.Option) *txn.Domain {
	return open(w.T, log, []txn.Participant{w.a, w.b}, options...)
}

func (w *world) restart() {
	require.NoError(w, w.Close())
	w.a.heal()
	w.b.heal()
	w.Domain = w.open(w.log)
}

// both begins a transaction that adds 1 to each counter.
func (w *world) both(ctx context.Context) *txn.Tx {
	tx, err := w.Begin(ctx)
	require.NoError(w, err)
	require.NoError(w, errors.Join(w.a.add(tx, 1, nil), w.b.add(tx, 1, nil)))
	return tx
}

// commitSoon returns once the commit has got as far as it can.
func commitSoon(tx *txn.Tx) <-chan error {
	result := make(chan error, 1)
	go func() { result <- tx.Commit() }()
	synctest.Wait()
	return result
}

// holds checks each counter's value, and then what each has reserved for its stages.
func (w *world) holds(want ...int64) {
	w.Helper()
	synctest.Wait()
	require.Equal(w, want, []int64{w.a.value.Load(), w.b.value.Load(), w.a.reserved.Load(), w.b.reserved.Load()})
}

func (w *world) resolves(d *txn.Domain, id txn.ID, want txn.Outcome, told bool) {
	w.Helper()
	outcome, err := d.Resolve(w.Context(), id)
	require.Equal(w, want, outcome)
	require.Equal(w, told, err == nil, "the error is %v", err)
}

// is requires that err is that one of the three verdicts, and wraps the causes.
func is(t require.TestingT, err, verdict error, causes ...error) {
	for _, other := range []error{txn.ErrRolledBack, txn.ErrUndelivered, txn.ErrUnknown} {
		require.Equal(t, errors.Is(verdict, other), errors.Is(err, other), "is %q a %q?", err, other)
	}
	for _, cause := range causes {
		require.ErrorIs(t, err, cause)
	}
}
