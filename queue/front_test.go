package queue

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func entriesAt(revision instant, n int) (entries []entry) {
	for i := range n {
		entries = append(entries, entry{ticket: fmt.Sprintf("%s-%012x", revision, i), size: 1})
	}
	return entries
}

func TestAFrontIsBoundedAndReadsWhatItHadNoRoomFor(t *testing.T) {
	f := newFront(make(signal, 1))
	first, second := entriesAt(1, frontSize), entriesAt(2, 1)
	f.announce(1, first)
	f.announce(2, second)
	_, wanted := f.nextGap()
	require.False(t, wanted)

	f.remove(f.draw(frontSize, math.MaxInt), f.resetCount())
	f.announce(3, entriesAt(3, 1))
	require.Empty(t, f.draw(1, math.MaxInt), "a later job has passed the gap")
	g, wanted := f.nextGap()
	require.True(t, wanted)
	require.Equal(t, gap{after: first[frontSize-1].ticket, through: 3, room: frontSize}, g)
}

func TestAFrontIgnoresWhatWasLearnedBeforeAReset(t *testing.T) {
	f, jobs := newFront(make(signal, 1)), entriesAt(1, 1)
	f.reset(1)
	old, _ := f.nextGap()
	f.reset(2)
	f.fill(old, nil, true)
	g, wanted := f.nextGap()
	require.True(t, wanted)
	f.fill(g, jobs, true)
	f.remove([]string{jobs[0].ticket}, old.resets)
	require.Equal(t, []string{jobs[0].ticket}, f.draw(1, 1))
}

func TestTakesLeaveTheFirstJobsOnlyWhileTheyCollide(t *testing.T) {
	f := newFront(make(signal, 1))
	f.announce(1, entriesAt(1, frontSize))
	starts := func() int {
		seen := map[string]bool{}
		for range 100 {
			tickets := f.draw(4, math.MaxInt)
			require.Len(t, tickets, 4)
			seen[tickets[0]] = true
			f.giveBack(tickets)
		}
		return len(seen)
	}
	require.Equal(t, 1, starts())
	for range 10 {
		f.adapt(4, true)
	}
	require.Greater(t, starts(), 10)
	for range 100 {
		f.adapt(4, false)
	}
	require.Equal(t, 1, starts())
}

func TestLongTimesDoNotOverflow(t *testing.T) {
	require.Equal(t, never, instant(1).add(math.MaxInt64))
	require.Positive(t, never.sub(0))
	require.EqualValues(t, math.MaxInt64, Options{Backoff: math.MaxInt64}.backoff(3))
	require.InDelta(t, 1.25, Options{Backoff: time.Second}.backoff(math.MaxInt).Hours(), 0.25)
}
