package hlc

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type fakeSource struct {
	wall      time.Time
	monotonic time.Duration
}

func (s *fakeSource) Wall() time.Time          { return s.wall }
func (s *fakeSource) Monotonic() time.Duration { return s.monotonic }

func newClock(t *testing.T, source Source) *Clock {
	c, err := New(source)
	require.NoError(t, err)
	return c
}

var noon = time.Date(2030, time.June, 1, 12, 0, 0, 0, time.UTC)

func TestOrderIsKeptWhenTheCounterOverflows(t *testing.T) {
	source := &fakeSource{wall: noon}
	c := newClock(t, source)
	last := c.Now()
	for range 3 << counterBits {
		next := c.Now()
		require.Greater(t, next, last)
		last = next
	}
	require.Equal(t, noon.Add(3*time.Millisecond), last.Time())

	source.monotonic = 2 * time.Millisecond
	require.Equal(t, last+1, c.Now())
	source.monotonic = 4 * time.Millisecond
	require.Equal(t, At(noon.Add(4*time.Millisecond)), c.Now(), "the counter starts again")
}

func TestOrderIsKeptWhenWallTimeSteps(t *testing.T) {
	source := &fakeSource{wall: noon}
	c := newClock(t, source)
	for _, step := range []time.Duration{-time.Hour, 48 * time.Hour, -time.Millisecond} {
		before := c.Now()
		source.wall, source.monotonic = source.wall.Add(step), source.monotonic+time.Second
		require.Equal(t, time.Second, c.Now().Sub(before))
	}
}

func TestWhatIsObservedIsPassed(t *testing.T) {
	c := newClock(t, &fakeSource{wall: noon})
	ahead := At(noon.Add(time.Second))
	c.Observe(ahead)
	c.Observe(At(noon))
	require.Equal(t, ahead+1, c.Now())
}

func TestPaceStallsAClockThatIsFarAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClock(t, NewRuntime(time.Until(noon)))
		c.Observe(c.Now().Add(10 * time.Second))
		require.NoError(t, c.Pace(t.Context()))
		require.InDelta(t, maxLead, c.Now().Sub(c.Physical()), float64(2*time.Millisecond))
	})
}

func TestTimestampsFitADoubleUntil2060(t *testing.T) {
	require.Equal(t, 2060, Max.Time().Year())
	require.Equal(t, Max, Timestamp(float64(Max)))
	for _, year := range []int{1970, 2061} {
		_, err := New(&fakeSource{wall: time.Date(year, time.June, 1, 0, 0, 0, 0, time.UTC)})
		require.ErrorContains(t, err, "the system clock reads")
	}
}
