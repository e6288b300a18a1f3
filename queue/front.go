package queue

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

const (
	// frontSize is how many ready jobs a pool knows of at most. It reads more once half of them have gone.
	frontSize = 2048
	// maxSpread is how far from the first of them a take may start.
	maxSpread = frontSize / 4
)

// An entry stands for a ready job.
type entry struct {
	ticket string
	size   int
}

// A front is what a pool knows of the first ready jobs. It is a hint, which may have jobs that are gone, and a take reads
// each job that it draws. But it must miss none: a job leaves it only once its removal is durable.
//
// Takes that all went for the first jobs would conflict, and commit one at a time. So after a collision a pool's
// takes start at random places, further apart the more often they collide. A pool that is alone takes jobs in order.
type front struct {
	// changed is raised when there may be more to draw, and low when there may be more to read.
	changed, low signal

	mu      sync.Mutex
	entries []entry // in order
	// drawn are the tickets that this pool's takes are trying for.
	drawn map[string]bool
	// Each ready job is among the entries if its ticket is up to last, or its revision up to complete.
	last     string
	complete instant
	// announced is the last revision known to have made a job ready.
	announced instant
	resets    int
	spread    int
}

func newFront(changed signal) *front {
	return &front{changed: changed, low: make(signal, 1), drawn: map[string]bool{}}
}

// reset forgets all, and has the jobs up to a revision read afresh.
func (f *front) reset(revision instant) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.entries, f.last, f.complete, f.announced = nil, "", 0, revision
	f.resets++
	f.low.raise()
}

// announce takes the jobs that a commit has made ready. If there is a backlog before them, they are read later.
func (f *front) announce(revision instant, entries []entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.complete >= f.announced && len(f.entries)+len(entries) <= frontSize {
		f.push(entries)
		f.complete = revision
	}
	f.announced = revision
	f.askForMore()
}

func (f *front) push(entries []entry) {
	if len(entries) > 0 {
		f.entries, f.last = append(f.entries, entries...), entries[len(entries)-1].ticket
		f.changed.raise()
	}
}

func (f *front) wantsMore() bool { return f.complete < f.announced && len(f.entries) < frontSize/2 }

func (f *front) askForMore() {
	if f.wantsMore() {
		f.low.raise()
	}
}

// A gap is the ready jobs after a ticket and up to a revision, of which a front has room for some.
type gap struct {
	after   string
	through instant
	room    int
	resets  int
}

// nextGap returns what to read, if anything.
func (f *front) nextGap() (_ gap, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return gap{after: f.last, through: f.announced, room: frontSize - len(f.entries), resets: f.resets}, f.wantsMore()
}

// fill takes the first jobs of a gap, or all of them.
func (f *front) fill(g gap, entries []entry, all bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if g.resets != f.resets {
		return
	}
	f.push(entries)
	if all {
		f.complete = g.through
	}
	f.askForMore()
}

// resetCount tells one filling of the front from the next.
func (f *front) resetCount() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.resets
}

// remove takes out jobs that are no longer ready. If there has been a reset since that was learned, they may be back.
func (f *front) remove(tickets []string, resets int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if resets != f.resets {
		return
	}
	for _, ticket := range tickets {
		i, found := slices.BinarySearchFunc(f.entries, ticket, func(e entry, t string) int { return strings.Compare(e.ticket, t) })
		if found {
			f.entries = slices.Delete(f.entries, i, i+1)
		}
	}
	f.askForMore()
}

// draw returns up to n tickets that no other take of this pool has, and stops once their jobs come to so many bytes.
func (f *front) draw(n, bytes int) (tickets []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	skip := rand.N(max(1, min(f.spread, len(f.entries)-len(f.drawn)))) / n * n
	for _, e := range f.entries {
		switch {
		case len(tickets) == n || bytes <= 0:
			return tickets
		case f.drawn[e.ticket]:
		case skip > 0:
			skip--
		default:
			f.drawn[e.ticket] = true
			tickets, bytes = append(tickets, e.ticket), bytes-e.size
		}
	}
	return tickets
}

// giveBack undoes draw.
func (f *front) giveBack(tickets []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, ticket := range tickets {
		delete(f.drawn, ticket)
	}
	f.changed.raise()
}

// adapt widens the spread after a take of n jobs that has met another, and narrows it after one that has not.
func (f *front) adapt(n int, collided bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if collided {
		f.spread = min(2*(f.spread+n), maxSpread)
	} else {
		f.spread = f.spread * 15 / 16
	}
}

// start returns a time below which it knows of no ready job.
func (f *front) start() instant {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.entries) > 0 {
		return readySince(f.entries[0].ticket)
	}
	return max(f.complete, readySince(f.last))
}
