package cluster

import (
	"context"

	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cluster/router"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// A Keeper counts down the leases of etcd's clients. It runs wherever the first cell's writer is.
type Keeper interface {
	// Keep returns when ctx ends, which it does when the writer stops.
	Keep(ctx context.Context, writer *cell.Cell)
	// Countdown fails with a kv.ErrStopped if writer has stopped.
	Countdown(ctx context.Context, writer *cell.Cell, request *pb.Countdown) (*pb.TimeLeft, error)
}

// Countdown asks the keeper, on whichever node it is.
func (m *Member) Countdown(ctx context.Context, request *pb.Countdown) (*pb.TimeLeft, error) {
	return coordinator.Call(ctx, m.router, nil, func(_ catalog.Cell, c coordinator.Cell) (*pb.TimeLeft, error) {
		if writer, ok := c.(*cell.Cell); ok {
			return m.Keeper.Countdown(ctx, writer, request)
		}
		reply, err := c.(router.Remote).Call(ctx, peer.Urgent, &pb.Peer{Body: &pb.Peer_Countdown{Countdown: request}})
		return reply.GetTimeLeft(), err
	})
}

func (m *Member) startKeeper(writer *cell.Cell) {
	ctx, stop := context.WithCancel(m.holding.Context())
	writer.AfterStop(stop)
	m.Go(func() { m.Keeper.Keep(ctx, writer) })
}
