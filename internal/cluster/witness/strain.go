package witness

import (
	"slices"
	"sync"
	"time"
)

const (
	// A grant lasts for usualGrant, and on a busy machine for up to longestGrant.
	usualGrant, longestGrant = 500 * time.Millisecond, 5 * time.Second
	// A grant is lateFactor times as long as the node's timers have been late.
	lateFactor = 6

	// The worst lateness of the last recentSeconds counts. Of the last strainSeconds,
	// the worst rareSeconds are left out, so that one pause of the process is soon forgotten.
	strainSeconds, recentSeconds, rareSeconds = 30, 3, 2
)

// strain measures how late this process's timers run. A busy node asks for
// longer grants, and is slower to suspect others: see TestABusyMachineRaisesNoFalseAlarm.
type strain struct {
	now func() time.Duration // monotonic

	mu sync.Mutex
	// due is when the timer that is being watched should fire, or 0.
	due time.Duration
	// worst has the worst lateness in each second, up to the one that is called second.
	worst  [strainSeconds]time.Duration
	second int64
	usual  time.Duration // of the seconds before that one
}

func newStrain(now func() time.Duration) *strain {
	return &strain{now: now, second: int64(now() / time.Second)}
}

// expect notes how late the last timer was, if it has fired, and that the next is due after d. With 0, none is.
func (s *strain) expect(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observe()
	s.due = 0
	if d > 0 {
		s.due = s.now() + d
	}
}

// observe counts a timer that has not even fired yet. Otherwise a process that has just woken would take its own pause for a peer's.
func (s *strain) observe() {
	now := s.now()
	if second := int64(now / time.Second); second > s.second {
		passed := int(min(second-s.second, strainSeconds))
		copy(s.worst[passed:], s.worst[:])
		clear(s.worst[:passed])
		s.second = second
		sorted := s.worst
		slices.Sort(sorted[:])
		s.usual = max(sorted[strainSeconds-1-rareSeconds], slices.Max(s.worst[:recentSeconds]))
	}
	if s.due > 0 {
		s.worst[0] = max(s.worst[0], now-s.due)
	}
}

// grant returns how long a grant should be at present.
func (s *strain) grant() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observe()
	return min(max(usualGrant, lateFactor*max(s.usual, s.worst[0])), longestGrant)
}
