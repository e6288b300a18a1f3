package commitlog

import (
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
)

// savedTurns is how many unused turns a pacer keeps, so that a lone commit across that many cells waits for none.
const savedTurns = 16

// A Pacer gives all of a process's logs their turns to make a PUT, at a fixed rate and in the order in which they
// asked. Each log spaces its own PUTs too, but those would add up with the cells: see TestLogsTakeTurnsAtOneRate.
//
// A log is known by the signal that wakes it. The nil Pacer lets every PUT go at once.
type Pacer struct {
	gap time.Duration // between two turns

	mu sync.Mutex
	// spent is the moment up to which the turns are used. It is never in the future, so no log pays for earlier PUTs.
	spent    time.Time
	queue    []wait.Signal
	inFlight int
}

// NewPacer returns one that gives perSecond turns a second, which is at least 1.
func NewPacer(perSecond int) *Pacer { return &Pacer{gap: time.Second / time.Duration(perSecond)} }

// ask takes a turn for a log, which then starts a PUT. Or it keeps the log's place
// in the queue, and the log asks again at the time returned, or when it is woken.
func (p *Pacer) ask(log wait.Signal) (again time.Time, granted bool) {
	if p == nil {
		return again, true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if oldest := now.Add(-savedTurns * p.gap); p.spent.Before(oldest) {
		p.spent = oldest
	}
	ahead := slices.Index(p.queue, log)
	if ahead < 0 {
		ahead = len(p.queue)
		p.queue = append(p.queue, log)
	}
	// A turn is kept for each log that is ahead, so one that is slow to take its own holds up no other.
	again = p.spent.Add(time.Duration(ahead+1) * p.gap)
	alone := ahead == 0 && p.inFlight == 0
	if again.After(now) && !alone {
		return again, false
	}
	p.spent = p.spent.Add(min(p.gap, now.Sub(p.spent)))
	p.inFlight++
	p.remove(log)
	return again, true
}

// skip counts a PUT that starts without a turn. It spends none, or a stream of them would starve the queue.
func (p *Pacer) skip() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight++
}

// finish follows the PUT of each turn and of each skip, however that has ended.
func (p *Pacer) finish() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	if p.inFlight == 0 {
		p.wakeFirst()
	}
}

// leave gives up the place of a log that ask has refused.
func (p *Pacer) leave(log wait.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(log)
}

func (p *Pacer) remove(log wait.Signal) {
	p.queue = slices.DeleteFunc(p.queue, func(queued wait.Signal) bool { return queued == log })
	p.wakeFirst()
}

func (p *Pacer) wakeFirst() {
	if len(p.queue) > 0 {
		p.queue[0].Raise()
	}
}
