package hlc

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSteeringConvergesWithoutSteppingBackAndLearnsTheDrift(t *testing.T) {
	const fast = 100e-6
	source := &fakeSource{wall: noon.Add(100 * time.Millisecond)}
	c, truth := newClock(t, source), noon
	pass := func(d time.Duration) {
		for range 100 {
			before := c.physical()
			truth, source.monotonic = truth.Add(d/100), source.monotonic+time.Duration(float64(d/100)*(1+fast))
			require.True(t, c.physical().After(before))
		}
	}
	for round := range 100 {
		c.Steer(truth.Sub(c.physical()))
		pass(5 * time.Second)
		if round > 0 {
			require.WithinDuration(t, truth, c.physical(), time.Millisecond)
		}
	}
	// Left alone for an hour, it would otherwise gain 360 ms.
	pass(time.Hour)
	require.WithinDuration(t, truth, c.physical(), 5*time.Millisecond)
}

func TestOffsets(t *testing.T) {
	const ms, limit = time.Millisecond, 250 * time.Millisecond
	require.Equal(t, Offset{95 * ms, -5 * ms, 10 * ms}, Measure(noon, noon.Add(10*ms), Reading{noon.Add(100 * ms), noon}))

	far, slow := Offset{Physical: -2 * time.Second}, Offset{Physical: time.Second, Trip: 2 * time.Second}
	for _, peers := range [][]Offset{nil, {slow}, {far, {}}} {
		_, astray := Astray(peers, limit)
		require.False(t, astray, peers)
	}
	ahead, astray := Astray([]Offset{far, far, {}}, limit)
	require.True(t, astray)
	require.Equal(t, 2*time.Second, ahead)

	require.Equal(t, 10*ms, Median([]Offset{{Wall: time.Hour}, {}, {Wall: 10 * ms}}, limit))
	require.Equal(t, 50*ms, Median([]Offset{{Wall: 100 * ms}, {}}, limit))
	require.Equal(t, ms, Median([]Offset{{Wall: -time.Hour}, {Wall: ms}}, limit))
}
