package witness

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/lease"
)

const (
	// maxWitnesses lets a node be deposed though one of its witnesses has died with it.
	maxWitnesses = 4
	// addGap is the least time from one change of witnesses to the next that only adds some. Each costs a PUT.
	addGap = time.Second
	// A node that has lost most of its witnesses at once is more likely cut off than they are all dead.
	// It waits for minorityWait before it drops them, so that they can take its cells.
	minorityWait = time.Second
)

// ErrLapsed reports that a node must not serve for now. It will again, or it will lose its lease.
var ErrLapsed error = authority.LapseError("too few of the node's witnesses have answered it lately")

// grants are what one tenure has been granted. They are its authority.Authority, while its lease may name witnesses.
type grants struct {
	node   *Node
	tenure *lease.Tenure
	// changed has the witnesses looked at again, and named wakes once the lease has others.
	changed wait.Signal
	named   wait.Broadcast

	// window is what a quorum of each binding set has granted. It is nil while none binds.
	window atomic.Pointer[authority.Window]
	lapsed atomic.Bool

	mu       sync.Mutex
	byHolder map[string]authority.Window
	// binding has the witnesses that the lease may name: those that it is known to, and any that are being written.
	binding []lease.Witnesses
}

func newGrants(n *Node, tenure *lease.Tenure) *grants {
	return &grants{node: n, tenure: tenure, changed: wait.NewSignal(), byHolder: map[string]authority.Window{}}
}

// Check implements authority.Authority. The node lease outlasts a fast failover, so on that alone a node that was cut
// off would serve old values after its successor had committed: see TestTrapANodeThatIsCutOffServesOnItsLongLease.
func (g *grants) Check(t hlc.Timestamp) error {
	if g.covers(t) {
		return nil
	}
	// It looks again once the flag is up, or a grant in between would wake no one.
	first := !g.lapsed.Swap(true)
	if g.covers(t) {
		return nil
	}
	if first {
		g.node.hurry.Raise()
	}
	return ErrLapsed
}

func (g *grants) covers(t hlc.Timestamp) bool {
	w := g.window.Load()
	return w == nil || w.Covers(t, g.node.Holder.Clock.Monotonic())
}

// take counts a grant. It is for the process that has answered, and not for whichever was expected at that address.
func (g *grants) take(holder string, granted authority.Window) {
	g.change(func() {
		old := g.byHolder[holder]
		g.byHolder[holder] = authority.Window{Until: max(old.Until, granted.Until), Ceiling: max(old.Ceiling, granted.Ceiling)}
	})
}

func (g *grants) change(edit func()) {
	g.mu.Lock()
	edit()
	g.window.Store(g.combined())
	g.mu.Unlock()
	if g.lapsed.Load() && g.covers(g.node.Holder.Clock.Last()) && g.lapsed.Swap(false) {
		g.node.OnResume()
	}
}

// combined is called with mu held.
func (g *grants) combined() (all *authority.Window) {
	for _, set := range g.binding {
		if len(set.Members) == 0 {
			continue
		}
		var (
			untils   []time.Duration
			ceilings []hlc.Timestamp
		)
		for _, member := range set.Members {
			untils = append(untils, g.byHolder[member.Holder].Until)
			ceilings = append(ceilings, g.byHolder[member.Holder].Ceiling)
		}
		w := authority.Window{Until: reachedBy(set.Quorum, untils), Ceiling: reachedBy(set.Quorum, ceilings)}
		if all != nil {
			w = authority.Window{Until: min(w.Until, all.Until), Ceiling: min(w.Ceiling, all.Ceiling)}
		}
		all = &w
	}
	return all
}

// reachedBy returns the highest value that a quorum of values has reached.
func reachedBy[T cmp.Ordered](quorum int, values []T) T {
	slices.Sort(values)
	return values[len(values)-quorum]
}

// keepWitnesses names the peers that answer, and drops those that do not, until the tenure is lost.
func (g *grants) keepWitnesses() {
	ctx, cancel := context.WithCancel(g.node.tasks.Context())
	defer cancel()
	defer context.AfterFunc(g.tenure.Life(), cancel)()
	var (
		current lease.Witnesses
		// lastChange is when the lease was last written, and lastCalm when most of its witnesses last answered.
		lastChange, lastCalm time.Time
		// dropped are the witnesses that the last change removed.
		dropped []lease.Witness
	)
	for wait.For(ctx, g.changed) == nil {
		answering, leaving := g.node.volunteers()
		next, kept := choose(current.Members, answering)
		// Links seldom fail at the same instant, so those that have only just been dropped still count.
		if time.Since(lastChange) >= minorityWait {
			dropped = nil
		}
		if !mostAreSilent(slices.Concat(current.Members, dropped), answering, leaving) {
			lastCalm = time.Now()
		} else if time.Since(lastCalm) < minorityWait {
			continue
		}
		if kept == len(current.Members) && (len(next) == kept || time.Since(lastChange) < addGap) {
			continue
		}
		if err := g.pingBucket(ctx); err != nil {
			continue // the lease shows that failure itself, when it is next renewed
		}
		dropped = slices.DeleteFunc(slices.Clone(current.Members), func(w lease.Witness) bool { return slices.Contains(next, w) })
		current = lease.Witnesses{Number: current.Number + 1, Members: next, Quorum: max((len(next)+1)/2, min(len(next), g.node.LeastQuorum))}
		if err := g.name(ctx, current); err != nil {
			return // the tenure is over
		}
		lastChange = time.Now()
	}
}

// mostAreSilent reports whether several witnesses, and more than half, do not answer and have not said that they are leaving.
// One that refuses connections counts too, since a firewall between nodes can look like that.
func mostAreSilent(members, answering []lease.Witness, leaving []string) bool {
	silent := 0
	for _, member := range members {
		if !slices.Contains(answering, member) && !slices.Contains(leaving, member.Holder) {
			silent++
		}
	}
	return silent > 1 && 2*silent > len(members)
}

// pingBucket comes before a change. While the bucket is away, new witnesses would only
// bind the node beside the old ones: see TestAHiccupOfOnePeerDoesNotTieANodeToTheOther.
func (g *grants) pingBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestGrant)
	defer cancel()
	return g.tenure.Ping(ctx)
}

// choose keeps the witnesses that answer, and adds others. It returns how many it has kept.
func choose(current, answering []lease.Witness) (next []lease.Witness, kept int) {
	next = slices.DeleteFunc(slices.Clone(current), func(w lease.Witness) bool { return !slices.Contains(answering, w) })
	kept = len(next)
	for _, w := range answering {
		if len(next) < maxWitnesses && !slices.Contains(next, w) {
			next = append(next, w)
		}
	}
	return next, kept
}

// name replaces the witnesses in the lease. Until that is known to have landed, a deposer
// may go by either set, so both bind: see TestTrapANodeDropsItsWitnessesWhileItIsDeposed.
func (g *grants) name(ctx context.Context, w lease.Witnesses) error {
	g.change(func() { g.binding = append(g.binding, w) })
	// The grants' ceilings say nothing of what was served before they bound: see TestTrapASnapshotWasServedBeforeThereWereWitnesses.
	w.Floor = g.node.Holder.Clock.Now()
	if err := g.tenure.NameWitnesses(ctx, w); err != nil {
		return err
	}
	now := g.node.Holder.Clock.Monotonic()
	g.change(func() {
		g.binding = []lease.Witnesses{w}
		maps.DeleteFunc(g.byHolder, func(_ string, granted authority.Window) bool { return granted.Until < now })
	})
	g.named.Wake()
	g.node.Holder.Logger.Debug("named its witnesses", "witnesses", w.Members, "quorum", w.Quorum)
	return nil
}

// awaitWithout returns once the node's lease no longer names a process as a witness.
func (g *grants) awaitWithout(ctx context.Context, holder string) error {
	for {
		named := g.named.Next()
		g.mu.Lock()
		bound := slices.ContainsFunc(g.binding, func(w lease.Witnesses) bool { return w.Has(holder) })
		g.mu.Unlock()
		if !bound {
			return nil
		}
		g.changed.Raise()
		if err := wait.For(ctx, named); err != nil {
			return err
		}
	}
}
