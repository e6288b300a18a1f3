package cluster

import (
	"context"

	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cluster/router"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// RenewLease gives the lease of one of etcd's clients its whole time again, unless it has ended.
func (m *Member) RenewLease(ctx context.Context, id int64) (expiry.TimeLeft, error) {
	return m.countdown(ctx, &pb.Countdown{Lease: id, Renew: true})
}

// LeaseTimeLeft says how the lease of one of etcd's clients stands.
func (m *Member) LeaseTimeLeft(ctx context.Context, id int64) (expiry.TimeLeft, error) {
	return m.countdown(ctx, &pb.Countdown{Lease: id})
}

// countdown asks the expirer of the first cell's writer, on whichever node that is.
func (m *Member) countdown(ctx context.Context, request *pb.Countdown) (expiry.TimeLeft, error) {
	return coordinator.Call(ctx, m.router, nil, func(_ catalog.Cell, c coordinator.Cell) (expiry.TimeLeft, error) {
		if writer, ok := c.(*cell.Cell); ok {
			return m.expirer.Countdown(ctx, writer, request.GetLease(), request.GetRenew())
		}
		reply, err := c.(router.Remote).Call(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Countdown{Countdown: request}})
		return expiry.TimeLeft{Seconds: reply.GetTimeLeft().GetSeconds(), TTL: reply.GetTimeLeft().GetGranted()}, err
	})
}

// serveCountdown answers another node's countdown.
func serveCountdown(ctx context.Context, expirer *expiry.Expirer, writer *cell.Cell, request *pb.Countdown) (*pb.Reply, error) {
	left, err := expirer.Countdown(ctx, writer, request.GetLease(), request.GetRenew())
	return &pb.Reply{TimeLeft: &pb.TimeLeft{Seconds: left.Seconds, Granted: left.TTL}}, err
}

// startExpirer counts the leases of etcd's clients down for as long as writer has the first cell.
// Every member does, whether or not it serves etcd's protocol: the clients of other nodes depend on it.
func (m *Member) startExpirer(writer *cell.Cell) {
	ctx, stop := context.WithCancel(m.holding.Context())
	writer.AfterStop(stop)
	m.Go(func() { m.expirer.Run(ctx, writer) })
}
