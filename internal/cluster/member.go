// Package cluster is a node that shares a database's cells with others.
//
// Members find each other through the store, and none is in charge. Placement
// recommends a writer for each cell, the lease admits it, and the fence enforces
// it. Any member takes any request, and passes on what it does not hold.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cluster/commitwait"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/cluster/router"
	"github.com/picketdb/picket/internal/cluster/rpc"
	"github.com/picketdb/picket/internal/cluster/witness"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

// slowStop is how long a node takes to stop before it says why.
const slowStop = 5 * time.Second

// A Member is one node of a cluster. It keeps no state of its own: it wires its parts together, starts them and stops them.
type Member struct {
	*host.Host
	Metrics *Metrics
	Journal *journal.Journal
	Gate    *gate.Gate

	config     Config
	presence   *membership.Presence
	router     *router.Router
	commitWait *commitwait.Waiter
	link       *rpc.Link
	clients    *rpc.ClientServer
	replicas   *replica.Node
	witness    *witness.Node
	layoutSync *layoutSync
	splitter   *splitter
	reporter   *reporter
	expirer    *expiry.Expirer
	// opening bounds the takeovers that run at once, so that the first cells serve before the last have begun.
	opening *semaphore.Weighted

	// holding is the work that has cells. It ends first, since handing those over still needs the tasks.
	holding, tasks *wait.Scope
}

// Start joins the cluster, or says why this node must not. Either way, the caller calls Close.
func (m *Member) Start(ctx context.Context) error {
	m.tasks.Go(m.witness.Run)
	m.tasks.Go(m.presence.Follow)
	if err := m.prepare(ctx); err != nil {
		return m.Named(err)
	}
	life := m.holding.Context()
	m.holding.Go(func() { m.presence.Run(life) })
	m.holding.Go(func() { m.RunCollector(life) })
	m.holding.Go(func() { m.WatchStore(life) })
	m.holding.Go(func() { m.tendReplicas(life) })
	m.tasks.Go(m.presence.Announcer.Run)
	m.tasks.Go(func() { m.layoutSync.run(m.tasks.Context(), m.presence.Announcer.Announce) })
	if !m.joined() {
		m.tasks.Go(func() { m.presence.Greeter.CheckAddress(life) })
		m.holding.Go(func() { m.Gate.Run(life, m.config.Heartbeat, m.AwaitReady) })
	}
	if m.Coordinator().Epoch() > 1 {
		m.tasks.Go(func() { m.forceAbort(life) })
	}
	return nil
}

// prepare checks the node before it changes anything that others rely on.
func (m *Member) prepare(ctx context.Context) error {
	// The database's own retention counts if none was given.
	settings := m.Config
	settings.Retention = cmp.Or(m.Retention, new(time.Duration(m.Catalog.Retention)))
	timing := Config{Heartbeat: m.config.Heartbeat, MaxOffset: m.config.MaxOffset, Quorum: m.replicas.Quorum}
	if err := timing.Validate(settings); err != nil {
		return err
	}
	if err := m.presence.CheckFit(ctx); err != nil {
		return err
	}
	if m.joined() {
		if err := m.presence.Greeter.RequireAddress(ctx); err != nil {
			return err
		}
	}
	if err := forgetSplitCells(ctx, m.replicas, m.layoutSync); err != nil {
		return err
	}
	if err := m.SettleRetention(ctx); err != nil {
		return err
	}
	if err := m.EndGaps(ctx); err != nil {
		return err
	}
	if m.joined() {
		// No other run has its name, so it needs no epoch from the store, and no guard: see TestTrapJoinedProcessesLeaveNothingBehind.
		m.Coordinator().SetEpoch(1)
		return nil
	}
	return m.TakeEpoch(ctx, 0)
}

func (m *Member) joined() bool { return m.presence.Roster.Self().Joined() }

// forceAbort frees at once the locks that this name's last run left. If it fails, they time out.
func (m *Member) forceAbort(ctx context.Context) {
	if err := m.Coordinator().ForceAbort(ctx); err != nil && ctx.Err() == nil {
		m.Logger.Warn("the last run's transactions are left to time out", "error", err)
	}
}

// holdCells contends for the cells that placement recommends, until ctx ends.
func (m *Member) holdCells(ctx context.Context, tenure *lease.Tenure, residue cell.Residue) {
	m.EachCell(ctx, func(ctx context.Context, local *host.LocalCell) {
		m.Hold(ctx, local, newPolicy(m, local, tenure, residue), m.config.Heartbeat)
		if m.Retired(local) {
			m.replicas.Forget(local.Info.ID)
		}
	})
}

// startBesideWriter starts the work that runs wherever a cell's writer is, and ends when that stops.
func (m *Member) startBesideWriter(info catalog.Cell, writer *cell.Cell) {
	if info.IsFirst() {
		m.startExpirer(writer)
	}
	m.Go(func() { m.splitter.watch(m.holding.Context(), info, writer) })
}

// Membership returns the live nodes that clients can use, or why this one should not act on them.
func (m *Member) Membership() (placement.Membership, error) {
	members, err := m.presence.Roster.Current()
	return members.Servers(), err
}

// BoltAddresses returns those of the live nodes that serve Bolt, in order, or why this one should not name any.
func (m *Member) BoltAddresses() ([]string, error) { return m.presence.Roster.BoltAddresses() }

// Ready returns nil while the member serves clients.
func (m *Member) Ready() error { return m.presence.Admission.Ready() }

// AwaitReady returns nil once it does, or else why not when ctx ends or the member stops.
func (m *Member) AwaitReady(ctx context.Context) error { return m.presence.Admission.AwaitReady(ctx) }

// Patience is how long a request waits for a cell that has no writer. It outlasts a failover.
func (m *Member) Patience() time.Duration { return m.router.Patience() }

// LastSeen returns the nodes whose leases lasted when they were last listed.
func (m *Member) LastSeen() placement.Membership { return m.presence.Roster.LastSeen() }

// InTouch reports whether any peer answered when they were last greeted.
func (m *Member) InTouch() bool { return m.presence.Roster.InTouch() }

// AwaitStart returns at once unless the member is starting.
func (m *Member) AwaitStart(ctx context.Context) { m.presence.Admission.AwaitStart(ctx) }

// BeginClient admits a client's request, unless the member is not ready. It is cancelled if the member stops.
func (m *Member) BeginClient(ctx context.Context) (_ context.Context, done func(), err error) {
	return m.presence.Admission.Begin(ctx)
}

// Reports returns the nodes that this one last saw, itself among them, and the reports of those that answer.
func (m *Member) Reports(ctx context.Context) (placement.Membership, []Report) {
	return m.reporter.gather(ctx)
}

// Go runs f, which must end once the member's cells and clients have gone, and has Close wait for it.
func (m *Member) Go(f func()) { m.tasks.Go(f) }

// Close finishes the commits in progress, and hands the cells to the members that stay.
func (m *Member) Close() error {
	first := m.presence.Admission.Stop()
	if !first {
		return nil
	}
	if cells := waitingCells(m.Layout); len(cells) > 0 {
		m.Logger.Warn("keep this node's cache directory: it may have commits that the store lacks", "cells_waiting", cells)
	}
	slow := time.AfterFunc(slowStop, func() {
		m.Logger.Warn("still stopping: the bucket gets about a minute to take the last commits and the cells, and a second signal stops the node at once")
	})
	defer slow.Stop()
	m.Drain()
	m.holding.Close()
	m.tasks.Close()
	failures := closeFailures(m.Layout)
	if failures != nil && m.config.Quorum.Replicas > 1 {
		failures = fmt.Errorf("not every cell was handed over, so keep this node's cache directory, which may have commits that the store lacks: %w", failures)
	}
	return m.Named(errors.Join(failures, m.replicas.Close(), m.link.Network.Close(), m.Free()))
}
