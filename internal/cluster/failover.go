package cluster

import (
	"context"

	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/cluster/witness"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// newHolder returns the process as its leases name it.
func (m *Member) newHolder(store *node.Store) *lease.Holder {
	config := host.LeaseConfig(store)
	config.Address = m.config.Address
	config.Bolt = m.config.Bolt
	config.Reserve = m.config.reserve()
	config.Heartbeat = m.config.Heartbeat
	config.OnEnded = m.onEnded
	config.OnProvenDead = m.onProvenDead
	return lease.NewHolder(config)
}

func (m *Member) newWitness(network peer.Network, roster *membership.Roster) *witness.Node {
	return witness.New(witness.Config{
		Holder: m.Holder,
		// A takeover then needs no more witnesses than replicas.
		LeastQuorum: m.config.Quorum.Writes() - 1,
		Absence:     placement.LiveIntervals * m.config.Heartbeat,
		Call: func(ctx context.Context, address string, request *pb.Witness) (*pb.Testimony, error) {
			reply, err := wire.Call(ctx, network, address, peer.Beat, &pb.Request{Body: &pb.Request_Witness{Witness: request}})
			if err == nil {
				err = wire.Err(reply)
			}
			if tenure, ok := lease.ParseName(reply.GetTestimony().GetPulse().GetTenure()); ok {
				m.Journal.Hear(tenure)
			}
			return reply.GetTestimony(), err
		},
		Hooks: witness.Hooks{OnChange: roster.Revise, OnStranger: roster.LookAgain, OnSilence: m.onSilence, OnDeposed: m.onDeposed, OnResume: m.onResume},
	}, m.tasks)
}

func (m *Member) onSilence(tenure lease.Name) {
	m.router.Suspect(tenure.Address)
	m.NoteLoss()
}

func (m *Member) onDeposed(tenure lease.Name) {
	m.Metrics.takeovers.Inc()
	m.Go(func() { m.presence.Greeter.TellDeposed(m.tasks.Context(), tenure.Key()) })
	m.Journal.Note("deposed the silent node %s", tenure.Node)
	m.Logger.Warn("deposed a silent node", "node", tenure.Node)
}

// onProvenDead counts a death that needed no witnesses, so that an alert does not depend on which machine a node ran on.
func (m *Member) onProvenDead(tenure lease.Name) {
	if tenure.Address != "" {
		m.Metrics.takeovers.Inc()
	}
}

// onEnded hears that all of a tenure's cells are free.
func (m *Member) onEnded(tenure lease.Name) {
	m.presence.Roster.Revise()
	m.NoteLoss()
	if tenure.Address != m.config.Address {
		m.router.Lose(tenure.Address)
	}
}

// onResume wakes the requests that a lapse of the grants has held up, here and at the peers.
func (m *Member) onResume() {
	for _, local := range m.LocalCells() {
		local.Changed.Wake()
	}
	m.presence.Announcer.Announce()
}

const (
	// A node that can be deposed keeps about replaySlots in all its cells' logs, so that its
	// successors can read them in a moment. A cell's share is from leastSlots to mostSlots.
	replaySlots, leastSlots, mostSlots = 512, 32, 128
)

// checkpointSlots is cell.Config's.
func (m *Member) checkpointSlots() int {
	if !m.witness.Witnessed() {
		return m.CheckpointSlots()
	}
	nodes := max(1, len(m.presence.Roster.Candidates()))
	return min(max(replaySlots*nodes/len(m.Cells()), leastSlots), mostSlots)
}
