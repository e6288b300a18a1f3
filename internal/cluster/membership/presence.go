package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// maxStoreOffset is how far a node's clock may be from the bucket's.
const maxStoreOffset = 30 * time.Second

// Config is what a Presence depends on.
type Config struct {
	Store     *node.Store
	Holder    *lease.Holder
	Layout    *host.Layout
	Network   peer.Network
	Roster    *Roster
	ClockSync *ClockSync
	// Tasks outlasts Run, since a node that leaves still has things to tell the bucket and its peers.
	Tasks *wait.Scope
	// HoldCells contends for cells until ctx ends, and returns once it has given them all up.
	HoldCells func(ctx context.Context, residue cell.Residue)
	// Learn is told which cells a peer says that it serves.
	Learn func(address string, held []*pb.Hold)
	// OnBeat is called after each heartbeat, and must not block.
	OnBeat func()
}

// A Presence keeps a node in the membership whenever it is fit to be there.
//
// While it is in, a node has three things: a lease on a residue, a heartbeat, and cells. When it loses the
// residue or its clock goes astray, it gives up all three, and tries to enter again a heartbeat later.
type Presence struct {
	Config
	Admission *Admission
	Greeter   *Greeter
	Announcer *Announcer
}

// New makes no request. The node answers hellos at once, as one that is not ready.
func New(config Config) *Presence {
	admission := &Admission{roster: config.Roster}
	greeter := &Greeter{
		holderID:  config.Holder.ID,
		maxOffset: config.ClockSync.maxOffset,
		clock:     config.Store.Clock(),
		logger:    config.Store.Logger,
		network:   config.Network,
		roster:    config.Roster,
		admission: admission,
		layout:    config.Layout,
		learn:     config.Learn,
	}
	announcer := &Announcer{greeter: greeter, tasks: config.Tasks, due: wait.NewSignal()}
	return &Presence{Config: config, Admission: admission, Greeter: greeter, Announcer: announcer}
}

func (p *Presence) interval() time.Duration { return p.Roster.self.Interval }

// CheckFit returns nil if a node that is not in the membership may enter it.
func (p *Presence) CheckFit(ctx context.Context) error {
	now, err := p.Store.Bucket.Now(ctx)
	if err != nil {
		return err
	}
	ahead := p.Store.Clock().Read().Physical.Sub(now)
	if err := p.look(ctx, now); err != nil {
		return err
	}
	if err := p.compareWithPeers(ctx, true); err != nil {
		return err
	}
	// No peer may have answered, and a lease taken by a clock that is far ahead would keep every later
	// writer waiting for as long: see TestAClockFarFromTheStoresIsRefusedThoughNoPeerAnswers.
	if ahead.Abs() > maxStoreOffset {
		return fmt.Errorf("the clock is %s the store's, and the limit is %s: set the one that is wrong", describeOffset(ahead), maxStoreOffset)
	}
	return nil
}

// Run is for a node that has passed CheckFit. It returns, with the node out of the
// membership, when ctx ends or the database has gone from the store.
func (p *Presence) Run(ctx context.Context) {
	err := p.participate(ctx)
	for ctx.Err() == nil {
		p.Roster.exclude(err)
		if p.Store.Emptied().Err() != nil {
			return
		}
		p.Store.Logger.Warn("this node is out of the cluster", "error", err)
		if err := wait.Sleep(ctx, p.interval()); err != nil {
			return
		}
		err = p.CheckFit(ctx)
		if err == nil {
			err = p.participate(ctx)
		}
	}
}

// participate enters the membership, and stays for as long as it can. It has left again when it returns why.
func (p *Presence) participate(ctx context.Context) error {
	residue, err := acquireResidue(ctx, p.Holder)
	if err != nil {
		return err
	}
	staying, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	emptied := p.Store.Emptied()
	defer context.AfterFunc(emptied, func() { leave(context.Cause(emptied)) })()

	// The cells go only after the heartbeat has. Otherwise this node would still be their
	// candidate when they came free, and no other would contend for them.
	holding, stopHolding := context.WithCancel(context.WithoutCancel(staying))
	var group sync.WaitGroup
	group.Go(func() { p.HoldCells(holding, residue) })
	group.Go(func() { leave(p.watchPeers(staying)) })
	group.Go(func() {
		if wait.For(staying, residue.Lease.Done()) == nil {
			leave(fmt.Errorf("its share of the revisions: %w", residue.Lease.Err()))
		}
	})
	p.keepBeating(staying)

	why := context.Cause(staying)
	p.Roster.exclude(why)
	p.removeHeartbeat()
	stopHolding()
	group.Wait()
	p.Greeter.tellAll(p.Tasks.Context(), true)
	if err := residue.Lease.Release(p.Tasks.Context()); err != nil {
		p.Store.Logger.Warn("the lease on its share of the revisions is left to run out", "error", err)
	}
	return why
}

// watchPeers returns when ctx ends, or this node is no longer fit to run beside the others.
func (p *Presence) watchPeers(ctx context.Context) error {
	for {
		if err := wait.Sleep(ctx, p.interval()); err != nil {
			return err
		}
		if err := p.compareWithPeers(ctx, false); err != nil {
			return err
		}
	}
}

// compareWithPeers checks this node's settings and clock against the others', and steers the clock.
func (p *Presence) compareWithPeers(ctx context.Context, newcomer bool) error {
	greetings := p.Greeter.greetAll(ctx)
	return errors.Join(p.Greeter.checkPeers(greetings, newcomer), p.ClockSync.steer(greetings))
}

// keepBeating keeps the heartbeat and the roster fresh until ctx ends.
func (p *Presence) keepBeating(ctx context.Context) {
	// A heartbeat in flight is seen through, or it could land after the request that removes it.
	lingering, stop := wait.Linger(ctx, p.interval())
	defer stop()
	clock, logger := p.Store.Clock(), p.Store.Logger
	for ctx.Err() == nil {
		began := clock.Monotonic()
		members, err := p.beat(lingering)
		before, excluded := p.Roster.Current()
		p.Roster.recordBeat(began, members, err)
		switch {
		case err != nil && ctx.Err() == nil:
			logger.Warn("a heartbeat failed", "error", err)
		case err == nil && excluded != nil:
			logger.Info("this node is in the cluster", "nodes", members)
			p.Tasks.Go(func() { p.Greeter.tellAll(p.Tasks.Context(), true) })
		case err == nil && !slices.Equal(before, members):
			logger.Info("the cluster has changed", "nodes", members)
		}
		p.Roster.beaten.Wake()
		p.OnBeat()
		_ = wait.AtMost(ctx, p.Roster.stale, began+p.interval()-clock.Monotonic()) // the loop looks at ctx
	}
}

// beat writes one heartbeat, which says how far the logs of this node's cells are complete.
// Their leases say that too, but too seldom for a reader to wait for.
func (p *Presence) beat(ctx context.Context) (placement.Membership, error) {
	ctx, cancel := context.WithTimeout(ctx, placement.LiveIntervals*p.interval())
	defer cancel()
	complete := placement.Completeness{}
	for _, local := range p.Layout.LocalCells() {
		if writer, _ := local.Get(); writer != nil {
			complete[local.Info.ID] = writer.Complete()
		}
	}
	return p.Roster.self.Beat(ctx, p.Store.Bucket, complete)
}

// removeHeartbeat also lists the others once more, since a node that has only just come must be told
// of the free cells too: see TestANodeThatHasOnlyJustStartedTakesTheCellsOfOneThatStops.
func (p *Presence) removeHeartbeat() {
	ctx, cancel := context.WithTimeout(p.Tasks.Context(), p.interval())
	defer cancel()
	leaveErr := p.Roster.self.Leave(ctx, p.Store.Bucket)
	// By the earliest time that the bucket's clock can show, no live node looks dead.
	lookErr := p.look(ctx, p.Store.Clock().Read().Physical.Add(-maxStoreOffset))
	if err := errors.Join(leaveErr, lookErr); err != nil {
		p.Store.Logger.Warn("the heartbeat is left to run out", "error", err)
	}
}

// look refreshes the roster of a node that has no heartbeat, as of a time by the bucket's clock.
func (p *Presence) look(ctx context.Context, now time.Time) error {
	members, err := placement.Look(ctx, p.Store.Bucket, now)
	if err != nil {
		return err
	}
	p.Roster.update(func(k *knowledge) { k.members = members })
	return nil
}
