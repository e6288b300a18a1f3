package witness

import (
	"maps"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
)

// keepGrants is how long a witness remembers a tenure after it last heard of it. No node lease lasts as long.
const keepGrants = 3 * time.Hour

// A ledger is what this process has promised, as a witness. It is in memory alone.
type ledger struct {
	clock *hlc.Clock

	mu      sync.Mutex
	tenures map[string]*promise
}

// A promise is all the grants to one tenure.
type promise struct {
	until   time.Duration // monotonic
	ceiling hlc.Timestamp
	stopped bool
}

func newLedger(clock *hlc.Clock) *ledger {
	return &ledger{clock: clock, tenures: map[string]*promise{}}
}

// to is called with mu held.
func (l *ledger) to(tenure string) *promise {
	if p := l.tenures[tenure]; p != nil {
		return p
	}
	now := l.clock.Monotonic()
	maps.DeleteFunc(l.tenures, func(_ string, p *promise) bool { return now-p.until > keepGrants })
	l.tenures[tenure] = &promise{until: now}
	return l.tenures[tenure]
}

// grant reports whether it has given one. A tenure that has been stopped gets none,
// since its deposer waits only for those that it was told of: see TestTrapAStoppedWitnessGrantsAgain.
func (l *ledger) grant(tenure string, length time.Duration, ceiling hlc.Timestamp) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.to(tenure)
	if p.stopped {
		return false
	}
	p.until = max(p.until, l.clock.Monotonic()+length)
	p.ceiling = max(p.ceiling, ceiling)
	return true
}

// stop returns the highest ceiling that a tenure was granted, and how long its grants have to run.
func (l *ledger) stop(tenure string) (ceiling hlc.Timestamp, left time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.to(tenure)
	p.stopped = true
	return p.ceiling, max(0, p.until-l.clock.Monotonic())
}
