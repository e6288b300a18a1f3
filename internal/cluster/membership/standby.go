package membership

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
)

const (
	// A joined process takes its share of the cells after settledBeats heartbeats. One
	// that is gone by then has cost no hand-over: see TestAProcessThatComesAndGoesMovesNoCell.
	settledBeats = 6
	// joinedResidues are those that joined processes may take. The rest stay free for nodes, which cannot run without one.
	joinedResidues = 16
)

// runJoined is HoldCells for a joined process, which is a standby until it has a residue. It returns that, or the zero Residue.
func (p *Presence) runJoined(staying, holding context.Context, tenure *lease.Tenure, leave context.CancelCauseFunc) cell.Residue {
	residue := p.awaitResidue(staying, tenure)
	if residue.Lease == nil {
		return residue
	}
	defer context.AfterFunc(residue.Lease.Life(), func() { leave(context.Cause(residue.Lease.Life())) })()
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { p.HoldCells(holding, tenure, residue) })
	for staying.Err() == nil {
		revised := p.Roster.NextRevision()
		// It has no replicas, so beside nodes that do, its cells would be the slow ones, and stop with the bucket.
		p.setStandby(p.Roster.snapshot().replicated)
		_ = wait.For(staying, revised) // the loop looks at it
	}
	return residue
}

// awaitResidue takes one once the process wants it. Meanwhile the process routes requests, and may be a witness.
func (p *Presence) awaitResidue(ctx context.Context, tenure *lease.Tenure) cell.Residue {
	backoff := wait.Backoff{First: p.Heartbeat / 10, Longest: settledBeats * p.Heartbeat}
	for ctx.Err() == nil {
		revised := p.Roster.NextRevision()
		if !p.wantsResidue() {
			_ = wait.For(ctx, revised) // the loop looks at ctx
			continue
		}
		residue, err := p.tryResidue(ctx, tenure)
		if err == nil {
			return residue
		}
		if backoff.Sleep(ctx) == nil {
			p.Host.Logger.Warn("this process routes requests, and takes no cell yet", "why", err)
		}
	}
	return cell.Residue{}
}

func (p *Presence) tryResidue(ctx context.Context, tenure *lease.Tenure) (cell.Residue, error) {
	if len(p.Roster.snapshot().regulars) == 0 {
		residue, err := acquireResidue(ctx, p.Host.Holder, tenure, joinedResidues)
		if errors.Is(err, errNoResidue) {
			return acquireResidue(ctx, p.Host.Holder, tenure, leasedResidues) // the first ones are those of the dead
		}
		return residue, err
	}
	// When it joined, there may have been no peer to tell it.
	if err := p.Greeter.RequireAddress(ctx); err != nil {
		return cell.Residue{}, err
	}
	return acquireResidue(ctx, p.Host.Holder, tenure, joinedResidues)
}

// wantsResidue reports whether the process has settled and there is room for it, or a cell has nobody else to go to.
func (p *Presence) wantsResidue() bool {
	candidates, known := p.Roster.Candidates(), p.Roster.snapshot()
	switch {
	case len(candidates) == 0:
		return false
	case p.Host.Holder.KeepsFormat1():
		return true // that format's nodes know of no standby
	case len(known.regulars) == 0:
		return slices.ContainsFunc(p.Host.Cells(), func(info catalog.Cell) bool { return candidates.Candidate(info.ID) == p.Roster.self })
	}
	return time.Since(p.born) >= settledBeats*p.Heartbeat && len(known.regulars) < joinedResidues && !known.replicated
}

func (p *Presence) setStandby(standby bool) {
	p.Witness.SetStandby(standby)
	if p.Roster.snapshot().standby != standby {
		p.Roster.update(func(k *knowledge) { k.standby = standby })
		p.revise()
	}
}
