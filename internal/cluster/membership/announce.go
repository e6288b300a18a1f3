package membership

import (
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
)

// announceGap lets cells that move together share an announcement.
const announceGap = 20 * time.Millisecond

// An Announcer tells the peers when this node's cells change, so that they need not wait to read it in the bucket.
// It only saves time: nothing goes wrong if an announcement is lost.
type Announcer struct {
	greeter  *Greeter
	tasks    *wait.Scope
	due      wait.Signal
	released atomic.Bool // a cell, since the last announcement
}

// Announce has the peers told soon which cells this node serves, and which layout it has.
func (a *Announcer) Announce() { a.due.Raise() }

// AnnounceRelease is Announce for a cell that has been given up. It also has the peers look at the
// membership again, so that the cell's candidate knows itself and takes the cell at once.
func (a *Announcer) AnnounceRelease() {
	a.released.Store(true)
	a.due.Raise()
}

// Run returns when the scope of its tasks ends.
func (a *Announcer) Run() {
	ctx := a.tasks.Context()
	for wait.For(ctx, a.due) == nil {
		released := a.released.Swap(false)
		a.tasks.Go(func() { a.greeter.tellAll(ctx, released) })
		_ = wait.Sleep(ctx, announceGap) // the loop looks at ctx
	}
}
