package cluster

import (
	"cmp"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster/commitwait"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/cluster/router"
	"github.com/picketdb/picket/internal/cluster/rpc"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/peer"
)

// New makes no request. The member takes over the store and the network, also if it fails.
// It answers requests at once, as one that is not ready.
func New(store *node.Store, network peer.Network, config Config) (*Member, error) {
	layout := host.NewLayout(store.Catalog.Cells)
	roster := membership.NewRoster(store.Emptied(), placement.Node{Name: store.Name, Address: config.Address})
	clockSync := membership.NewClockSync(store.Clock(), config.MaxOffset)
	m := &Member{
		Metrics:    newMetrics(layout, store.Tables, clockSync),
		Journal:    cmp.Or(config.Journal, new(journal.Journal)),
		config:     config,
		layoutSync: &layoutSync{Layout: layout, bucket: store.Bucket, logger: store.Logger, timeout: config.Heartbeat, outdated: wait.NewSignal()},
		opening:    semaphore.NewWeighted(parallelOpens),
		holding:    wait.NewScope(),
		tasks:      wait.NewScope(),
	}
	holder := m.newHolder(store)
	var err error
	m.replicas, err = openReplicas(store, holder, network, config)
	if err != nil {
		return nil, errors.Join(err, network.Close(), store.Close())
	}
	m.wireRequests(store, layout, network, roster, holder)
	m.Host = host.New(store, layout, holder, m.router)
	m.witness = m.newWitness(network, roster)
	m.presence = membership.New(membership.Config{
		Host:        m.Host,
		Heartbeat:   config.Heartbeat,
		Network:     network,
		Roster:      roster,
		ClockSync:   clockSync,
		Witness:     m.witness,
		Replicated:  config.Quorum.Replicas > 1,
		Tasks:       m.tasks,
		HoldCells:   m.holdCells,
		Learn:       m.router.Learn,
		SetPeers:    m.replicas.SetPeers,
		OnListing:   m.layoutSync.outdated.Raise,
		OnHeartbeat: m.replicas.Reconsider,
	})
	admission := m.presence.Admission
	m.Gate = gate.New(gate.Config{
		DB:                m,
		Bucket:            store.Bucket,
		InFormat1:         holder.KeepsFormat1,
		Cluster:           m.presence,
		Clock:             store.Clock(),
		Logger:            store.Logger,
		Secret:            config.Secret,
		LocalUntilEnabled: config.LocalUntilLogins,
		OnBadLogin:        m.Metrics.badLogins.Inc,
		Patience:          m.router.Patience(),
	})
	m.clients = &rpc.ClientServer{Store: store, Roster: roster, Admission: admission, Gate: m.Gate, Database: m, Routes: m.router.Describe}
	m.splitter = &splitter{limits: config.Splitting, host: m.Host, router: m.router, layout: m.layoutSync, roster: roster, journal: m.Journal}
	m.expirer = expiry.NewExpirer(expiry.Config{DB: m, Watch: m.Watch, Clock: store.Clock(), Logger: store.Logger})
	m.reporter = &reporter{
		clock:     store.Clock(),
		network:   network,
		layout:    layout,
		roster:    roster,
		admission: admission,
		clockSync: clockSync,
		journal:   m.Journal,
	}
	return m, nil
}

// wireRequests makes the parts that a request passes through. Each depends only on those before it:
// commit wait finds writers by the router, both send by the link, and the link carries the mark.
func (m *Member) wireRequests(store *node.Store, layout *host.Layout, network peer.Network, roster *membership.Roster, holder *lease.Holder) {
	epsilon := 2 * m.config.MaxOffset
	mark := commitwait.NewMark(store.Clock(), epsilon)
	m.link = &rpc.Link{Name: store.Name, Network: network, Clock: store.Clock(), Epsilon: epsilon, Mark: mark, Layout: m.layoutSync}
	m.router = router.New(router.Config{
		Self:      roster.Self(),
		Failover:  max(store.Lease, placement.LiveIntervals*m.config.Heartbeat),
		HasEnded:  holder.HasEnded,
		Bucket:    store.Bucket,
		Layout:    layout,
		Link:      m.link,
		Tasks:     m.tasks,
		Candidate: roster.Candidate,
		OnLookup:  m.Metrics.refreshes.Inc,
	})
	m.commitWait = commitwait.New(commitwait.Config{
		Mark:    mark,
		Layout:  layout,
		Routes:  m.router,
		Peers:   m.link,
		Tasks:   m.tasks,
		Emptied: store.Emptied(),
	})
}
