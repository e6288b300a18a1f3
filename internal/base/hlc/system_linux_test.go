package hlc

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestTheMonotonicClockCountsASuspendAndNoStepOfWallTime(t *testing.T) {
	var (
		known           atomic.Pointer[suspension]
		running, asleep time.Duration
		stepped         time.Duration
		calls           int
	)
	read := func() time.Duration {
		running += time.Second
		return suspendProof(&known, running, running+asleep+stepped, func() time.Duration { calls++; return asleep })
	}
	require.Equal(t, []time.Duration{time.Second, 2 * time.Second}, []time.Duration{read(), read()})
	require.Equal(t, 1, calls)
	asleep = time.Hour
	require.Equal(t, time.Hour+3*time.Second, read())
	stepped = -time.Minute
	require.Equal(t, time.Hour+4*time.Second, read())
	require.LessOrEqual(t, System().Monotonic(), readClock(unix.CLOCK_BOOTTIME))
}
