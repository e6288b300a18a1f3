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
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
)

// Config is what a member needs beside its store.
type Config struct {
	// Address is where other members reach this one.
	Address   string
	Heartbeat time.Duration
	// MaxOffset is how far a clock may be from most others. All members must agree on it.
	MaxOffset time.Duration
	Quorum    replica.Quorum
	Splitting Splitting
	// Journal, if it is set, is the one that the member keeps.
	Journal *journal.Journal
	// Replica is where the replica file is. With no FS, it is on the machine's disk, in the cache directory.
	Replica replica.Folder
}

// Validate refuses settings that cannot keep the promises.
func (c Config) Validate(store node.Config) error {
	var err error
	switch {
	case c.Heartbeat < time.Second:
		err = fmt.Errorf("the heartbeat is %s, and must be at least 1s, which is how finely a bucket tells time", c.Heartbeat)
	case c.MaxOffset < time.Millisecond:
		err = fmt.Errorf("the max offset is %s, and must be at least 1ms", c.MaxOffset)
	case store.Lease < 8*c.MaxOffset:
		// Another node's timestamp must fit under the ceiling until the renewal.
		err = fmt.Errorf("the lease is %s, and must be at least 8 times the max offset of %s", store.Lease, c.MaxOffset)
	case store.Retention != nil && *store.Retention < 4*c.MaxOffset:
		err = fmt.Errorf("the retention is %s, and must be at least 4 times the max offset of %s", *store.Retention, c.MaxOffset)
	default:
		if err = cmp.Or(c.Quorum.Validate(), c.Splitting.validate()); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%w: %w", kv.ErrConfig, err)
}

// A Member is one node of a cluster.
type Member struct {
	*host.Host
	Metrics *Metrics
	Journal *journal.Journal
	// Keeper, if there is one, is set before Start.
	Keeper Keeper

	self    placement.Node
	network peer.Network
	// epsilon is the most by which two healthy clocks differ.
	epsilon   time.Duration
	routes    *routes
	spreader  *spreader
	replicas  *replica.Node
	splitting Splitting
	ahead     atomic.Int64 // of the cluster's median, in nanoseconds

	// The member holds cells while life lasts. What it asks of others ends with reach.
	life, reach    context.Context
	retire, hangUp context.CancelFunc
	holding, tasks wait.Group
	clients        wait.Activity

	lookAgain, announce, outdated wait.Signal
	viewed                        wait.Broadcast

	mu       sync.Mutex // guards what follows
	standing standing
	released bool // a cell, since the last announcement
}

// A standing is what a member knows of its place in the cluster.
type standing struct {
	// unready says why it is out of the view. It is nil while the member is in.
	unready  error
	view     placement.Membership
	viewedAt time.Duration // monotonic
	viewErr  error
	// answering is the addresses of the peers that were ready at the last greeting.
	answering map[string]bool
}

var errStarting, errStopping = errors.New("it is starting"), errors.New("it is stopping")

// New makes no request. The member takes over the store and the network, also if it fails.
// It answers requests at once, as one that is not ready.
func New(store *node.Store, network peer.Network, config Config) (*Member, error) {
	m := &Member{
		network: network, epsilon: 2 * config.MaxOffset,
		self:      placement.Node{Name: store.Name, Address: config.Address, Interval: config.Heartbeat},
		lookAgain: wait.NewSignal(), announce: wait.NewSignal(), outdated: wait.NewSignal(),
		splitting: config.Splitting, Journal: cmp.Or(config.Journal, new(journal.Journal)), standing: standing{unready: errStarting},
	}
	m.Host = host.New(store, config.Address, m)
	if err := m.openReplicas(config); err != nil {
		return nil, errors.Join(err, network.Close(), store.Close())
	}
	m.life, m.retire = context.WithCancel(context.Background())
	m.reach, m.hangUp = context.WithCancel(context.Background())
	m.routes, m.spreader = newRoutes(m), newSpreader(m)
	m.Metrics = newMetrics(m)
	return m, nil
}

// Start joins the cluster, or says why this node must not. Either way, the caller calls Close.
func (m *Member) Start(ctx context.Context) error {
	settings := m.Config
	settings.Retention = cmp.Or(m.Retention, new(time.Duration(m.Catalog.Retention)))
	err := Config{Heartbeat: m.self.Interval, MaxOffset: m.epsilon / 2, Quorum: m.replicas.Quorum}.Validate(settings)
	if err == nil {
		err = m.fit(ctx)
	}
	if err == nil {
		err = m.forgetSplitCells(ctx)
	}
	if err == nil {
		err = m.SettleRetention(ctx)
	}
	if err == nil {
		err = m.EndGaps(ctx)
	}
	if err == nil {
		err = m.TakeEpoch(ctx, 0)
	}
	if err != nil {
		return m.Named(err)
	}
	m.holding.Go(m.run)
	m.holding.Go(func() { m.RunCollector(m.life) })
	m.holding.Go(func() { m.WatchStore(m.life) })
	m.tasks.Go(m.runAnnouncer)
	m.tasks.Go(m.followLayout)
	m.tasks.Go(m.checkAddress)
	if m.Coordinator().Epoch() > 1 {
		m.tasks.Go(m.forceAbort)
	}
	return nil
}

// forceAbort frees at once the locks that this name's last run left. If it fails, they time out.
func (m *Member) forceAbort() {
	if err := m.Coordinator().ForceAbort(m.life); err != nil && m.life.Err() == nil {
		m.Logger.Warn("the last run's transactions are left to time out", "error", err)
	}
}

func (m *Member) update(change func(*standing)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.standing)
	m.replicas.SetPeers(m.standing.view.Addresses())
}

// Membership returns the live nodes, or why this one should not act on them.
func (m *Member) Membership() (placement.Membership, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch s := m.standing; {
	case m.Emptied().Err() != nil:
		return nil, context.Cause(m.Emptied())
	case s.unready != nil:
		return nil, s.unready
	case m.Clock().Monotonic()-s.viewedAt > placement.LiveIntervals*m.self.Interval:
		return nil, errors.Join(errors.New("its heartbeat is overdue"), s.viewErr)
	default:
		return s.view, nil
	}
}

// Ready returns nil while the member serves clients.
func (m *Member) Ready() error {
	_, err := m.Membership()
	if m.clients.Ended() {
		err = errStopping
	}
	if err != nil {
		return fmt.Errorf("%w: %q: %w", wire.ErrUnready, m.Name, err)
	}
	return nil
}

// startTime is how long a request that cannot go elsewhere waits for a member that is starting.
const startTime = 3 * time.Second

// AwaitStart returns at once unless the member is starting.
func (m *Member) AwaitStart(ctx context.Context) {
	for began := time.Now(); time.Since(began) < startTime; {
		viewed := m.viewed.Next()
		if _, err := m.Membership(); !errors.Is(err, errStarting) || wait.AtMost(ctx, viewed, startTime-time.Since(began)) != nil {
			return
		}
	}
}

// Go runs f, which must end once the member's cells and clients have gone, and has Close wait for it.
func (m *Member) Go(f func()) { m.tasks.Go(f) }

// clientGrace is how long a member that stops lets its clients' requests run. They then go to another.
const clientGrace = 200 * time.Millisecond

// Close finishes the commits in progress, and hands the cells to the members that stay.
func (m *Member) Close() error {
	if !m.clients.End(clientGrace) {
		return nil
	}
	if cells := m.waitingCells(); len(cells) > 0 {
		m.Logger.Warn("keep this node's cache directory: it may have commits that the store lacks", "cells_waiting", cells)
	}
	m.Drain()
	m.retire()
	m.holding.Close()
	m.hangUp()
	m.tasks.Close()
	var err error
	for _, s := range m.LocalCells() {
		if _, failure := s.Get(); errors.As(failure, new(closeError)) {
			err = errors.Join(err, failure)
		}
	}
	return m.Named(errors.Join(err, m.replicas.Close(), m.network.Close(), m.Free()))
}
