package lease

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kv"
)

func inFormat1(c *Config) { c.Format = 0 }

// takeAsOld does what the release of format 1 does with a lease: it refuses a later envelope, and goes by the object's own age.
func (s stand) takeAsOld() error {
	object, err := s.client.Get(s.ctx, "lease")
	require.NoError(s.t, err)
	var envelope struct {
		Format int
		Data   Record
	}
	require.NoError(s.t, json.Unmarshal(object.Body, &envelope))
	old := envelope.Data
	switch {
	case envelope.Format > 1:
		return codec.ErrNewerFormat
	case old.State == Active && old.Holder != "old" && time.Now().Before(expiry(object.Modified, old.Duration)):
		return kv.ErrNotCellWriter
	}
	next := Record{Holder: "old", Generation: old.Generation + 1, Duration: codec.Duration(testLease), State: Active}
	_, err = bucket.SwapText(s.ctx, s.client, "lease", next, object.Version)
	return err
}

func TestInFormat1EachLeaseIsRenewedAndBindsItsHolder(t *testing.T) {
	run(t, func(s stand) {
		p := s.process("p", inFormat1)
		held := s.acquire(p)
		time.Sleep(3 * testLease)
		require.ErrorIs(t, s.takeAsOld(), kv.ErrNotCellWriter)
		require.GreaterOrEqual(t, s.stored().Ceiling, p.Clock.Now())

		// The node lease alone would let it go on.
		p.way.SetPlan(puts("lease", fault.Fault{Fate: fault.NeverSend}))
		time.Sleep(testLease + 2*time.Second)
		require.NoError(t, s.takeAsOld())
		require.ErrorIs(t, held.Check(p.Clock.Now()), ErrLost)
	})
}

func TestTrapAnOldProcessWakesAfterTheFormatIsRaised(t *testing.T) {
	run(t, func(s stand) {
		p := s.process("p", inFormat1)
		held := s.acquire(p)
		p.LeaveFormat1()
		time.Sleep(time.Second)
		renewals := s.stored().Renewals
		time.Sleep(3 * testLease)
		require.ErrorIs(t, s.takeAsOld(), codec.ErrNewerFormat)
		require.NoError(t, held.Check(p.Clock.Now()))
		require.Equal(t, renewals, s.stored().Renewals)
	})
}

func TestTrapAnOldProcessSlipsInAsTheFormatIsRaised(t *testing.T) {
	run(t, func(s stand) {
		require.NoError(t, s.takeAsOld())
		p := s.process("p")
		_, err := p.Acquire(s.ctx, "lease")
		require.ErrorIs(t, err, kv.ErrNotCellWriter)
		require.ErrorIs(t, s.takeAsOld(), codec.ErrNewerFormat, "it can renew its lease")
		time.Sleep(testLease + 2*time.Second)
		s.acquire(p)
	})
}
