package commitlog

import "time"

// A place is a log's standing with the pacer.
type place struct {
	queued bool
	// resumed is the end of the last wait in which the log had no PUT in flight, and so waited for the pacer alone.
	resumed time.Time
}

// ExemptLocked lets the batch that takes the next record go without a turn. It is for a record that is rare.
func (l *Log[E]) ExemptLocked() {
	l.open.exempt = true
	l.due.Raise()
}

// takeTurn reports whether the log may start a PUT, which it then must. If not, it says when to ask again.
// The caller holds the lock.
func (l *Log[E]) takeTurn(exempt bool) (again time.Time, granted bool) {
	// A writer's first PUT is the end of its takeover, and hundreds of cells may be taken over at once.
	first := l.uploads.lastSent.IsZero()
	if exempt || first {
		l.skipTurn()
		return again, true
	}
	again, granted = l.env.Pacer.ask(l.due)
	l.setQueued(!granted)
	return again, granted
}

// skipTurn comes before a PUT that does not wait. The caller holds the lock.
func (l *Log[E]) skipTurn() {
	l.env.Pacer.skip()
	l.leaveQueue()
}

// leaveQueue is for a log that has no use for a turn now. At the head of the queue, it
// would keep the next from going while no PUT is in flight. The caller holds the lock.
func (l *Log[E]) leaveQueue() {
	if l.place.queued {
		l.env.Pacer.leave(l.due)
		l.setQueued(false)
	}
}

func (l *Log[E]) setQueued(queued bool) {
	if l.waitsOnlyForTurn() {
		l.place.resumed = time.Now()
	}
	l.place.queued = queued
}

func (l *Log[E]) waitsOnlyForTurn() bool { return l.place.queued && len(l.uploads.sent) == 0 }
