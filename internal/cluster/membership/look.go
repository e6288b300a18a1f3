package membership

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cluster/witness"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

// keepLooking lists the nodes until ctx ends. The first listing that succeeds puts this one in the membership.
//
// While its peers answer, a node learns nothing from the bucket that they would not
// tell it, so it lists no more often than it renews: see TestIdleCostDoesNotGrowWithTheCells.
func (p *Presence) keepLooking(ctx context.Context, tenure *lease.Tenure) {
	holder := p.Host.Holder
	heartbeat := oldHeartbeat{Presence: p}
	defer heartbeat.remove()
	for ctx.Err() == nil {
		began := time.Now()
		looking, cancel := bucket.WithPagedTimeout(ctx, placement.LiveIntervals*p.Heartbeat)
		err := heartbeat.keep(looking, tenure)
		if err == nil {
			err = p.look(looking, time.Time{})
		}
		cancel()
		switch {
		case err == nil:
			p.include(tenure)
			p.OnListing()
		case ctx.Err() == nil:
			p.Host.Logger.Warn("the other nodes were not listed", "error", err)
		}

		hurried := err != nil || heartbeat.written
		for pause := p.Heartbeat - time.Since(began); ; pause = min(p.Heartbeat, holder.Renewal()-time.Since(began)) {
			asked := p.awaitStale(ctx, pause)
			if asked || hurried || p.Witness.AnySuspect() || time.Since(began) >= holder.Renewal() {
				break
			}
		}
	}
}

// awaitStale reports false if it has waited for all of d.
func (p *Presence) awaitStale(ctx context.Context, d time.Duration) bool {
	select {
	case <-p.Roster.stale:
		return true
	case <-ctx.Done():
		return true
	case <-time.After(d):
		return false
	}
}

// look lists the other nodes, as of a time that the bucket's clock has reached.
func (p *Presence) look(ctx context.Context, now time.Time) error {
	holder := p.Host.Holder
	var found listing
	names, err := placement.Tenures(ctx, holder.Bucket, now)
	if err == nil && holder.KeepsFormat1() {
		// Afterwards such a node could open no cell, and must not be given any: see TestTrapAnOldNodeRejoinsAfterTheFormatIsRaised.
		found.old, err = placement.OldNodes(ctx, holder.Bucket, now)
	}
	if err != nil {
		return err
	}
	last := p.Roster.snapshot().listed
	found.bolt = map[string]string{}
	for _, name := range names {
		key := name.Key()
		// A lease that has been ended looks fresh in a listing, so each is read once.
		var err error
		bolt, examined := last.bolt[key]
		if !examined && key != p.Witness.Tenure() {
			var stored bucket.Text[lease.NodeRecord]
			stored, err = holder.Examine(ctx, key)
			bolt = stored.Value.Bolt
		}
		switch {
		case errors.Is(err, codec.ErrMissing):
			continue
		case errors.Is(err, codec.ErrDamaged):
			// That keeps only its own cells from being taken.
			p.Host.Logger.Warn("a node's lease cannot be read", "error", err)
		case err != nil:
			return err
		}
		found.bolt[key] = bolt
		if key != p.Witness.Tenure() {
			found.tenures = append(found.tenures, name)
		}
	}
	p.Roster.update(func(k *knowledge) { k.listed = found })
	p.revise()
	return nil
}

// lookLast lists the others once more as the node leaves, since one that has only just come must
// be told of the free cells too: see TestANodeThatHasOnlyJustStartedTakesTheCellsOfOneThatStops.
func (p *Presence) lookLast() {
	ctx, cancel := context.WithTimeout(p.Tasks.Context(), peerTimeout)
	defer cancel()
	if err := p.look(ctx, time.Time{}); err != nil {
		p.Host.Logger.Debug("the other nodes were not listed", "error", err)
	}
}

// Follow keeps the membership up with what is heard of the peers, until the scope of its tasks ends.
func (p *Presence) Follow() {
	for wait.For(p.Tasks.Context(), p.Roster.changed) == nil {
		p.revise()
	}
}

// revise works the membership out, from the last listing and from what has been heard since.
func (p *Presence) revise() {
	p.revising.Lock()
	defer p.revising.Unlock()
	known := p.Roster.snapshot()
	lasting := slices.DeleteFunc(slices.Clone(known.listed.tenures), func(name lease.Name) bool { return p.Host.Holder.HasEnded(name.Key()) })
	p.Witness.Watch(lasting)
	seen := known.listed.old.With(p.Roster.self)
	members, regulars := seen, seen
	bolt := []string{p.Host.Holder.Bolt}
	if known.standby {
		regulars = known.listed.old
	}
	for _, name := range lasting {
		seen = seen.With(placement.NodeOf(name))
		standing := p.Witness.Standing(name.Key())
		if standing == witness.Member || standing == witness.Standby {
			members = members.With(placement.NodeOf(name))
		}
		if standing == witness.Member {
			regulars = regulars.With(placement.NodeOf(name))
			bolt = append(bolt, known.listed.bolt[name.Key()])
		}
	}
	slices.Sort(bolt)
	bolt = slices.DeleteFunc(slices.Compact(bolt), func(address string) bool { return address == "" })
	p.Roster.update(func(k *knowledge) {
		k.seen = seen
		k.members = members
		k.regulars = regulars
		k.bolt = bolt
	})
	p.SetPeers(seen.Servers().Addresses())
	if known.excluded == nil && !slices.Equal(known.members, members) {
		p.Host.Logger.Info("the cluster has changed", "nodes", members)
	}
	p.Roster.revised.Wake()
}

// include puts the node in the membership, unless it is there.
func (p *Presence) include(tenure *lease.Tenure) {
	known := p.Roster.snapshot()
	if known.excluded == nil {
		return
	}
	p.Roster.update(func(k *knowledge) {
		k.excluded = nil
		k.tenure = tenure
	})
	p.Witness.SetMember(true)
	p.Roster.revised.Wake()
	p.Host.Logger.Info("this node is in the cluster", "nodes", known.members)
	p.Tasks.Go(func() { p.Greeter.tellAll(p.Tasks.Context(), true) })
}

func (p *Presence) exclude(why error) {
	p.Roster.update(func(k *knowledge) { k.excluded = why })
	p.Witness.SetMember(false)
}
