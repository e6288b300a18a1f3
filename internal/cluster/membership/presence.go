package membership

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cluster/witness"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// maxStoreOffset is how far a node's clock may be from the bucket's.
const maxStoreOffset = 30 * time.Second

// Config is what a Presence depends on.
type Config struct {
	Host      *host.Host
	Heartbeat time.Duration
	Network   peer.Network
	Roster    *Roster
	ClockSync *ClockSync
	// Replicated is set if the node keeps commits on replicas.
	Replicated bool
	Witness    *witness.Node
	// Tasks outlasts Run, since a node that leaves still has things to tell the bucket and its peers.
	Tasks *wait.Scope
	// HoldCells contends for cells until ctx ends, and returns once it has given them all up.
	HoldCells func(ctx context.Context, tenure *lease.Tenure, residue cell.Residue)
	// Learn is told which cells a peer says that it serves.
	Learn func(address string, held []*pb.Hold)
	// SetPeers gets the addresses of the servers in Roster.LastSeen after each change.
	SetPeers func(addresses []string)
	// OnListing is called after each listing, and OnHeartbeat at each heartbeat. Neither may block for long.
	OnListing, OnHeartbeat func()
}

// A Presence keeps a node in the membership whenever it is fit to be there.
//
// While it is in, a node has a tenure, and in that a residue and cells. When it loses the tenure,
// its clock goes astray or its disk is sick, it gives them all up, and enters again when it can.
type Presence struct {
	Config
	Admission *Admission
	Greeter   *Greeter
	Announcer *Announcer
	Health    *Health

	born     time.Time
	revising sync.Mutex // held while the membership is worked out
}

// New makes no request. The node answers hellos at once, as one that is not ready.
func New(config Config) *Presence {
	admission := &Admission{roster: config.Roster}
	greeter := &Greeter{
		holderID:   config.Host.Holder.ID,
		maxOffset:  config.ClockSync.maxOffset,
		clock:      config.Host.Clock(),
		logger:     config.Host.Logger,
		network:    config.Network,
		roster:     config.Roster,
		admission:  admission,
		layout:     config.Host.Layout,
		learn:      config.Learn,
		replicated: config.Replicated,
		suspect:    config.Witness.Suspect,
	}
	announcer := &Announcer{greeter: greeter, tasks: config.Tasks, due: wait.NewSignal()}
	return &Presence{Config: config, Admission: admission, Greeter: greeter, Announcer: announcer, Health: newHealth(config.Host.Tables), born: time.Now()}
}

// CheckFit returns nil if a node that is not in the membership may enter it.
func (p *Presence) CheckFit(ctx context.Context) error {
	now, err := p.Host.Bucket.Now(ctx)
	if err != nil {
		return err
	}
	ahead := p.Host.Clock().Read().Physical.Sub(now)
	if err := p.look(ctx, now); err != nil {
		return err
	}
	if err := p.compareWithPeers(ctx, true); err != nil {
		return err
	}
	if err := p.Health.check(p.hasReadyPeer()); err != nil {
		return err
	}
	// No peer may have answered, and a lease taken by a clock that is far ahead would keep every later
	// writer waiting for as long: see TestAClockFarFromTheStoresIsRefusedThoughNoPeerAnswers.
	if ahead.Abs() > maxStoreOffset {
		return fmt.Errorf("the clock is %s the store's, and the limit is %s: set the one that is wrong", describeOffset(ahead), maxStoreOffset)
	}
	return nil
}

func (p *Presence) hasReadyPeer() bool { return len(p.Roster.snapshot().answering) > 0 }

// checkInTouch is for a node that has been deposed. If that was for being cut off from the others, it would take
// its cells back, out of their reach: see TestTheMajorityTakesTheCellsOfANodeThatIsCutOff.
func (p *Presence) checkInTouch() error {
	if known := p.Roster.snapshot(); len(known.seen) > 1 && !known.inTouch {
		return errors.New("it has been deposed, and none of the other nodes answers it: check the network between them")
	}
	return nil
}

// Run is for a node that has passed CheckFit. It returns, with the node out of the
// membership, when ctx ends or the database has gone from the store.
func (p *Presence) Run(ctx context.Context) {
	began := time.Now()
	err := p.participate(ctx)
	for deposed := false; ctx.Err() == nil; {
		p.exclude(err)
		if p.Host.Emptied().Err() != nil {
			return
		}
		p.Host.Logger.Warn("this node is out of the cluster", "error", err)
		pause := p.Heartbeat
		deposed = deposed || errors.Is(err, lease.ErrDeposed)
		if errors.Is(err, lease.ErrLost) {
			pause -= time.Since(began) // whatever cost it the lease may be over
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return
		}
		began = time.Now()
		// Its last lease keeps its cells from the others, whether or not it is fit to come back.
		err = p.Host.Holder.Resign(ctx)
		if err == nil {
			err = p.CheckFit(ctx)
		}
		if err == nil && deposed {
			err = p.checkInTouch()
		}
		if err == nil {
			deposed = false
			err = p.participate(ctx)
		}
	}
}

// participate enters the membership, and stays for as long as it can. It has left again when it returns why.
func (p *Presence) participate(ctx context.Context) error {
	holder := p.Host.Holder
	p.upgrade(ctx)
	tenure, err := holder.Tenure(ctx)
	if err != nil {
		return err
	}
	defer p.resign()
	p.Witness.Bind(tenure)
	// A joined process takes one only when it has a use for it.
	var residue cell.Residue
	joined := p.Roster.self.Joined()
	p.setStandby(joined)
	if !joined {
		residue, err = acquireResidue(ctx, holder, tenure, leasedResidues)
	}
	if err != nil {
		return err
	}
	staying, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	lives := []context.Context{p.Host.Emptied(), tenure.Life()}
	if !joined {
		lives = append(lives, residue.Lease.Life())
	}
	for _, life := range lives {
		defer context.AfterFunc(life, func() { leave(context.Cause(life)) })()
	}

	// The cells go only after the peers have been told. Otherwise this node would still be their
	// candidate when they came free, and no other would contend for them.
	holding, stopHolding := context.WithCancel(context.WithoutCancel(staying))
	var group sync.WaitGroup
	group.Go(func() {
		if joined {
			residue = p.runJoined(staying, holding, tenure, leave)
		} else {
			p.HoldCells(holding, tenure, residue)
		}
	})
	group.Go(func() { leave(p.watchPeers(staying, tenure)) })
	group.Go(func() { p.watchBucket(staying, tenure) })
	p.keepLooking(staying, tenure)

	why := context.Cause(staying)
	p.exclude(why)
	p.lookLast()
	stopHolding()
	group.Wait()
	if residue.Lease == nil {
		return why
	}
	if err := residue.Lease.Release(p.Tasks.Context()); err != nil {
		p.Host.Logger.Debug("its share of the revisions was not released", "error", err)
	}
	return why
}

// resign ends the tenure, which frees whatever was not released, and tells the peers.
func (p *Presence) resign() {
	if err := p.Host.Holder.Resign(p.Tasks.Context()); err != nil {
		p.Host.Logger.Warn("the node lease has not been ended", "error", err)
	}
	p.Greeter.tellAll(p.Tasks.Context(), true)
}

// watchPeers returns when ctx ends, or this node is no longer fit to run beside the others. It makes no request to the bucket.
func (p *Presence) watchPeers(ctx context.Context, tenure *lease.Tenure) error {
	for {
		if err := wait.AtMost(ctx, p.Health.faulted, p.Heartbeat); err != nil {
			return err
		}
		// Readers of the bucket wait to hear that the other cells have nothing on its way.
		tenure.Report(p.Witness.Logged())
		p.OnHeartbeat()
		p.Roster.revised.Wake()
		if err := p.compareWithPeers(ctx, false); err != nil {
			return err
		}
		if err := p.Health.check(p.hasReadyPeer()); err != nil {
			return err
		}
	}
}

// compareWithPeers checks this node's settings and clock against the others', and steers the clock.
func (p *Presence) compareWithPeers(ctx context.Context, newcomer bool) error {
	greetings := p.Greeter.greetAll(ctx)
	return errors.Join(p.Greeter.checkPeers(greetings, newcomer), p.ClockSync.steer(greetings))
}
