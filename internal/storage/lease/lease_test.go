package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kv"
)

const testLease = 30 * time.Second

// A stand is a bucket with one lease in it, which is free.
type stand struct {
	t      *testing.T
	ctx    context.Context
	memory bucket.Bucket
	client bucket.Client
}

func run(t *testing.T, scenario func(s stand)) {
	synctest.Test(t, func(t *testing.T) {
		memory := forgiving{new(bucket.Memory)}
		s := stand{t, t.Context(), memory, bucket.NewClient(memory)}
		require.NoError(t, Create(s.ctx, s.client, "lease", 0))
		scenario(s)
	})
}

// forgiving takes the swap of an object that is gone for its creation, as MinIO does.
type forgiving struct{ *bucket.Memory }

func (f forgiving) Put(ctx context.Context, key string, body []byte, cond bucket.Condition) (bucket.Version, error) {
	if _, err := f.Get(ctx, key); errors.Is(err, bucket.ErrNotFound) {
		cond = bucket.Condition{}
	}
	return f.Memory.Put(ctx, key, body, cond)
}

// A process is a holder with its own way to the bucket, and its own clock.
type process struct {
	*Holder
	way    *fault.Injector
	source *stoppable
}

// stoppable is a clock that can stand still, as one does that has no part in a promise, or be set forward, as by a pause.
type stoppable struct {
	hlc.Runtime
	stopped, lead atomic.Int64
}

func (s *stoppable) Monotonic() time.Duration {
	return cmp.Or(time.Duration(s.stopped.Load()), s.Runtime.Monotonic()) + time.Duration(s.lead.Load())
}

func (s stand) process(id string, change ...func(*Config)) process {
	p := process{way: fault.New(s.memory, nil), source: &stoppable{Runtime: hlc.NewRuntime(30 * 365 * 24 * time.Hour)}}
	clock, err := hlc.New(p.source)
	require.NoError(s.t, err)
	config := Config{
		Node: id, ID: id, Lease: testLease, Format: codec.Format, Bucket: bucket.NewClient(p.way), Clock: clock, Logger: slog.New(slog.DiscardHandler),
	}
	for _, change := range change {
		change(&config)
	}
	p.Holder = NewHolder(config)
	s.t.Cleanup(func() {
		p.way.SetPlan(nil)
		require.NoError(s.t, p.Resign(context.Background()))
	})
	return p
}

func (s stand) acquire(p process) *Lease {
	s.t.Helper()
	l, err := p.Acquire(s.ctx, "lease")
	require.NoError(s.t, err)
	return l
}

func (s stand) stored() Record {
	stored, err := Read(s.ctx, s.client, "lease")
	require.NoError(s.t, err)
	return stored.Value
}

// puts gives the PUTs of some keys a fault.
func puts(prefix string, f fault.Fault) fault.Plan {
	return func(r fault.Request) fault.Fault {
		if r.Kind == bucket.KindPut && strings.HasPrefix(r.Key, prefix) {
			return f
		}
		return fault.Fault{}
	}
}

// machine takes every other holder for dead.
type machine struct{ covered hlc.Timestamp }

func (m *machine) Cover(t hlc.Timestamp) error       { m.covered = max(m.covered, t); return nil }
func (m *machine) Dead(string) (hlc.Timestamp, bool) { return m.covered, true }

func TestTheCeilingBindsTheHolderAndARestartStartsAboveTheShortOne(t *testing.T) {
	run(t, func(s stand) {
		m := new(machine)
		onMachine := func(c *Config) { c.Machine = m }
		first := s.process("first", onMachine)
		held := s.acquire(first)
		used := first.Clock.Now().Add(2 * time.Second)
		require.NoError(t, held.Check(used))
		require.ErrorIs(t, held.Check(used.Add(time.Minute)), ErrLost)
		require.False(t, first.Resigned())

		second := s.process("second", onMachine)
		held = s.acquire(second)
		require.Equal(t, time.Millisecond, second.Clock.Now().Sub(used))
		require.NoError(t, held.Release(s.ctx))
		require.NoError(t, second.Resign(s.ctx))
		require.True(t, second.Resigned())
	})
}

func TestOneRenewalKeepsAnyNumberOfLeases(t *testing.T) {
	run(t, func(s stand) {
		p := s.process("p")
		var held []*Lease
		for i := range 50 {
			key := fmt.Sprint("lease", i)
			require.NoError(t, Create(s.ctx, s.client, key, 0))
			l, err := p.Acquire(s.ctx, key)
			require.NoError(t, err)
			held = append(held, l)
		}
		p.way.TakeCounts()
		time.Sleep(10*p.Renewal() + time.Second)
		require.Equal(t, map[bucket.Kind]int{bucket.KindPut: 10}, p.way.TakeCounts().Requests)
		for _, l := range held {
			require.NoError(t, l.Check(p.Clock.Now()))
		}
		_, err := s.process("rival").Acquire(s.ctx, "lease7")
		require.ErrorIs(t, err, kv.ErrNotCellWriter)
	})
}

func TestALeaseThatRunsOutNamesWhatKeptItFromBeingRenewed(t *testing.T) {
	run(t, func(s stand) {
		p := s.process("p")
		l := s.acquire(p)
		// The last try meets nothing but the end of the window.
		silentFrom := time.Now().Add(24 * time.Second)
		p.way.SetPlan(func(fault.Request) fault.Fault {
			if time.Now().Before(silentFrom) {
				return fault.Fault{Fate: fault.NeverSend}
			}
			return fault.Fault{Delay: time.Hour}
		})
		<-l.Life().Done()
		require.ErrorIs(t, l.Err(), ErrLost)
		require.EqualError(t, l.Err(), "the lease was lost: the bucket has not let it be renewed for 30s: put "+l.tenure.key+": injected fault")
	})
}

func TestTrapARenewalLandsAfterTheCellHasBeenTaken(t *testing.T) {
	run(t, func(s stand) {
		slow, rival := s.process("slow"), s.process("rival")
		held := s.acquire(slow)
		// Its clock stands still from its renewal on, so that it does not give up by itself.
		time.Sleep(slow.Renewal() - time.Second)
		slow.way.SetPlan(puts(TenurePrefix, fault.Fault{Fate: fault.NeverSend}))
		slow.source.stopped.Store(int64(slow.source.Monotonic()))
		time.Sleep(testLease)
		s.acquire(rival)

		slow.way.SetPlan(nil)
		time.Sleep(5 * time.Second)
		require.ErrorIs(t, held.Check(slow.Clock.Now()), ErrDeposed)
	})
}

func TestTrapADeposedNodeComesBackWhileItsCellIsBeingTaken(t *testing.T) {
	run(t, func(s stand) {
		deposed, rival := s.process("deposed"), s.process("rival")
		old := s.acquire(deposed)
		deposed.way.SetPlan(puts("", fault.Fault{Fate: fault.NeverSend}))
		time.Sleep(testLease + 2*time.Second)
		rival.way.SetPlan(puts("lease", fault.Fault{Delay: 5 * time.Second}))
		taken := make(chan error)
		go func() {
			_, err := rival.Acquire(s.ctx, "lease")
			taken <- err
		}()
		time.Sleep(time.Second)

		deposed.way.SetPlan(nil)
		tenure, err := deposed.Tenure(s.ctx)
		require.NoError(t, err)
		require.NotEqual(t, s.stored().Tenure, tenure.Key(), "the cell's lease is valid again")
		require.NoError(t, <-taken)
		require.ErrorIs(t, old.Check(deposed.Clock.Now()), ErrLost)
	})
}

func TestTrapAPausedHoldersRenewalMakesItsLeaseAgain(t *testing.T) {
	run(t, func(s stand) {
		paused := s.process("paused")
		held := s.acquire(paused)
		// The process pauses with its renewal sent. Its lease is ended and collected meanwhile, and the renewal then lands.
		paused.way.SetPlan(func(fault.Request) fault.Fault {
			paused.way.SetPlan(nil)
			paused.source.lead.Store(int64(testLease / 2))
			assert.NoError(t, s.client.Delete(s.ctx, held.tenure.key))
			return fault.Fault{}
		})
		time.Sleep(paused.Renewal() + time.Second)
		_, err := ReadNode(s.ctx, s.client, held.tenure.key)
		require.NoError(t, err, "the bucket has made it again")
		require.ErrorIs(t, held.Check(paused.Clock.Now()), ErrLost)
	})
}

func TestTrapAReleaseLeavesTheNodesCeiling(t *testing.T) {
	run(t, func(s stand) {
		p := s.process("p")
		held := s.acquire(p)
		time.Sleep(2 * testLease)
		served := p.Clock.Now().Add(time.Second)
		p.Clock.Observe(served)
		require.NoError(t, held.Check(served))
		require.NoError(t, held.Release(s.ctx))

		successor, began := s.process("successor"), time.Now()
		s.acquire(successor)
		require.Greater(t, successor.Clock.Now(), served)
		require.Less(t, time.Since(began), 2*time.Second)
	})
}

func TestTrapAReleaseFails(t *testing.T) {
	run(t, func(s stand) {
		p := s.process("p")
		held := s.acquire(p)
		p.way.SetPlan(puts("lease", fault.Fault{Fate: fault.NeverSend}))
		require.Error(t, held.Release(s.ctx))
		time.Sleep(2 * testLease)
		p.way.SetPlan(nil)
		time.Sleep(5 * time.Second)
		s.acquire(s.process("successor"))
	})
}

func TestTrapACancelledTakeoverLandsLate(t *testing.T) {
	for _, late := range []time.Duration{0, time.Minute} {
		run(t, func(s stand) {
			p := s.process("p")
			p.way.SetPlan(puts("lease", fault.Fault{Fate: fault.LandLate}))
			ctx, cancel := context.WithTimeout(s.ctx, time.Millisecond)
			defer cancel()
			_, err := p.Acquire(ctx, "lease")
			require.Error(t, err)
			p.way.SetPlan(nil)
			time.Sleep(late)
			require.NoError(t, p.way.Land(s.ctx))
			time.Sleep(time.Second)
			s.acquire(s.process("successor"))
		})
	}
}

func TestALeaseThatIsTakenAgainIsNoLongerInDoubt(t *testing.T) {
	run(t, func(s stand) {
		p := s.process("p")
		held := s.acquire(p)
		p.way.SetPlan(puts("lease", fault.Fault{Fate: fault.NeverSend}))
		require.Error(t, held.Release(s.ctx))
		p.way.SetPlan(nil)
		s.acquire(p)
		time.Sleep(time.Minute)
		require.Equal(t, Active, s.stored().State)
	})
}

func TestTrapClosingALeaseRenewsIt(t *testing.T) {
	run(t, func(s stand) {
		dead, rival := s.process("dead"), s.process("rival")
		key := s.acquire(dead).tenure.key
		dead.way.SetPlan(puts("", fault.Fault{Fate: fault.NeverSend}))
		time.Sleep(testLease - time.Second)
		seen, err := rival.Examine(s.ctx, key)
		require.NoError(t, err)
		_, err = rival.CloseTenure(s.ctx, key, seen)
		require.NoError(t, err)
		_, err = rival.Acquire(s.ctx, "lease")
		require.ErrorIs(t, err, kv.ErrNotCellWriter)
		time.Sleep(3 * time.Second)
		s.acquire(rival)
	})
}

func TestATenureThatEndsFreesWhatItHasNotReleased(t *testing.T) {
	run(t, func(s stand) {
		p, began := s.process("p"), time.Now()
		s.acquire(p)
		require.NoError(t, p.Resign(s.ctx))
		successor := s.process("successor")
		held := s.acquire(successor)
		require.Less(t, time.Since(began), time.Second)

		require.NoError(t, held.Release(s.ctx))
		require.NoError(t, successor.Resign(s.ctx))
		_, err := ReadNode(s.ctx, s.client, held.tenure.key)
		require.ErrorIs(t, err, codec.ErrMissing, "no lease names it")
	})
}
