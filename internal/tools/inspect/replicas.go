package inspect

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/stream"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const askTimeout = time.Second

// askLags fills in what the primaries say of the bucket's lag.
func askLags(ctx context.Context, config node.Config, cells []CellStatus) (err error) {
	byPrimary := map[string][]*CellStatus{}
	for i, c := range cells {
		if c.View != nil && !c.Orphaned() {
			byPrimary[c.Lease.Address] = append(byPrimary[c.Lease.Address], &cells[i])
		}
	}
	if len(byPrimary) == 0 {
		return nil
	}
	nodes, err := FindNodes(ctx, config)
	if nodes.TLS == nil {
		return err
	}
	network := peer.NewClient(stream.Open, nodes.TLS)
	defer func() { err = errors.Join(err, network.Close()) }()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var group errgroup.Group
	for address, held := range byPrimary {
		group.Go(func() error {
			hello := &pb.Request{Body: &pb.Request_Peer{Peer: &pb.Peer{Body: &pb.Peer_Hello{Hello: new(pb.Hello)}}}}
			reply, err := wire.Call(ctx, network, address, peer.Urgent, hello)
			for _, hold := range reply.GetHello().GetHeld() {
				if i := slices.IndexFunc(held, func(c *CellStatus) bool { return c.ID == hold.GetCell() }); i >= 0 {
					held[i].Lag = new(time.Duration(hold.GetLagNanoseconds()))
				}
			}
			return err
		})
	}
	return group.Wait()
}

// AcceptLoss shows choose the cells, and lets those that it returns go on without the replicas that are out of reach.
func AcceptLoss(ctx context.Context, config node.Config, choose func([]CellStatus) ([]CellStatus, error)) (err error) {
	config.ReadOnly = true // it must not make a database
	store, err := node.OpenStore(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	cells, err := ReadCells(ctx, store.Bucket, store.Catalog.Cells, time.Now())
	if err != nil {
		return store.Named(err)
	}
	if cells, err = choose(cells); err != nil {
		return err
	}
	for _, c := range cells {
		if err := wal.New(store.Bucket, c.Folder()).AcceptLoss(ctx, c.View.ID); err != nil {
			return store.Named(host.CellError(c.Cell, err))
		}
	}
	return nil
}
