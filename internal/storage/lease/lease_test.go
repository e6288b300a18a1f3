package lease

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kv"
)

// machine takes every other holder for dead.
type machine struct{ covered hlc.Timestamp }

func (m *machine) Cover(t hlc.Timestamp) error       { m.covered = max(m.covered, t); return nil }
func (m *machine) Dead(string) (hlc.Timestamp, bool) { return m.covered, true }

func TestTheCeilingBindsTheHolderAndARestartStartsAboveTheShortOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := bucket.NewClient(new(bucket.Memory)), new(machine)
		require.NoError(t, Create(t.Context(), c, "lease", 0))
		acquire := func(id string) (*Holder, *Lease) {
			clock, err := hlc.New(hlc.NewRuntime(30 * 365 * 24 * time.Hour))
			require.NoError(t, err)
			h := &Holder{Node: "n", ID: id, Duration: 30 * time.Second, Bucket: c, Clock: clock, Machine: m}
			l, err := h.Acquire(t.Context(), "lease")
			require.NoError(t, err)
			return h, l
		}

		first, held := acquire("first")
		used := first.Clock.Now().Add(2 * time.Second)
		require.NoError(t, held.Check(used))
		require.ErrorIs(t, held.Check(used.Add(time.Minute)), ErrLost)
		held.Abandon()
		require.False(t, first.AllReleased())

		second, held := acquire("second")
		require.Equal(t, time.Millisecond, second.Clock.Now().Sub(used))
		require.NoError(t, held.Release(t.Context()))
		require.True(t, second.AllReleased())
	})
}

func TestTrapAHolderThatWasDeposedHasTakenTheLeaseAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := bucket.NewClient(new(bucket.Memory))
		require.NoError(t, Create(t.Context(), c, "lease", 0))
		clock, err := hlc.New(hlc.NewRuntime(30 * 365 * 24 * time.Hour))
		require.NoError(t, err)
		primary := &Holder{ID: "primary", Duration: time.Minute, Bucket: c, Clock: clock}
		backup := &Holder{ID: "backup", Duration: time.Minute, Bucket: c, Clock: clock}
		var proofs []Deposed
		for range 2 {
			l, err := primary.Acquire(t.Context(), "lease")
			require.NoError(t, err)
			l.Abandon()
			proofs = append(proofs, Deposed{l.Generation(), clock.Now().Add(time.Second)})
		}

		_, err = backup.Seize(t.Context(), "lease", proofs[0])
		require.ErrorIs(t, err, kv.ErrNotCellWriter)
		began := time.Now()
		l, err := backup.Seize(t.Context(), "lease", proofs[1])
		require.NoError(t, err)
		l.Abandon()
		require.InDelta(t, time.Second, time.Since(began), float64(10*time.Millisecond), "it waits for the short ceiling alone")
	})
}

func TestALeaseThatRunsOutNamesWhatKeptItFromBeingRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		way := fault.New(new(bucket.Memory), nil)
		c := bucket.NewClient(way)
		require.NoError(t, Create(t.Context(), c, "lease", 0))
		clock, err := hlc.New(hlc.NewRuntime(30 * 365 * 24 * time.Hour))
		require.NoError(t, err)
		l, err := (&Holder{ID: "h", Duration: 30 * time.Second, Bucket: c, Clock: clock}).Acquire(t.Context(), "lease")
		require.NoError(t, err)

		// The last try meets nothing but the end of the window.
		silentFrom := time.Now().Add(24 * time.Second)
		way.SetPlan(func(fault.Request) fault.Fault {
			if time.Now().Before(silentFrom) {
				return fault.Fault{Fate: fault.NeverSend}
			}
			return fault.Fault{Delay: time.Hour}
		})
		require.ErrorIs(t, l.Err(), ErrLost)
		require.EqualError(t, l.Err(), "the lease was lost: it could not be renewed: put lease: injected fault")
	})
}
