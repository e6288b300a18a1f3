package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABackoffDoublesUpToItsLongestPause(t *testing.T) {
	backoff := Backoff{First: 2, Longest: 10}
	assert.Equal(t, []time.Duration{2, 4, 8, 10, 10}, []time.Duration{backoff.Next(), backoff.Next(), backoff.Next(), backoff.Next(), backoff.Next()})
	backoff.Reset()
	assert.EqualValues(t, 2, backoff.Next())
}

func TestABackoffSleepsForAtLeastHalfOfItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := Backoff{First: time.Second, Longest: time.Second}
		slept := map[time.Duration]bool{}
		for range 100 {
			began := time.Now()
			require.NoError(t, backoff.Sleep(t.Context()))
			assert.InDelta(t, 750*time.Millisecond, time.Since(began), float64(250*time.Millisecond))
			slept[time.Since(began)] = true
		}
		assert.Greater(t, len(slept), 1, "the pauses differ")

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, backoff.Sleep(ended), context.Canceled)
	})
}
