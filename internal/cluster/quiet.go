package cluster

import (
	"context"
	"slices"
	"sync"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// fewCells is how many are simply asked for their history.
const fewCells = 4

// quietCells returns some of the cells that have no write above after, and never will have up to through. It makes
// one call for each node, so a page of a watch costs little for the cells that add nothing to it: see TestAWatchReadsOnlyTheCellsThatHaveChanged.
func (m *Member) quietCells(ctx context.Context, keys span.Span, after, through hlc.Timestamp) map[uint64]bool {
	cells := m.Cells().Within(keys)
	if len(cells) <= fewCells {
		return nil
	}
	quiet := make(map[uint64]bool, len(cells))
	var addresses []string
	for _, info := range cells {
		if writer := writerOf(m.LocalCell(info.ID)); writer != nil {
			quiet[info.ID] = writer.Quiet(after, through)
		} else if address, doubt := m.router.Address(info.ID); doubt == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}

	ctx, cancel := context.WithTimeout(ctx, peer.Silence)
	defer cancel()
	replies := make([]*pb.Reply, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() {
			request := &pb.Peer{Body: &pb.Peer_Quiet{Quiet: &pb.History{After: int64(after), Through: int64(through)}}}
			// After a failure its cells are asked one by one, which finds the cause. So are those of an older release.
			replies[i], _ = m.link.Send(ctx, address, peer.Work, request)
		})
	}
	calls.Wait()
	for _, reply := range replies {
		for _, id := range reply.GetQuietCells() {
			quiet[id] = true
		}
	}
	return quiet
}

// serveQuiet is a peer's end of quietCells.
func (m *Member) serveQuiet(request *pb.History) *pb.Reply {
	reply := new(pb.Reply)
	for _, local := range m.LocalCells() {
		writer := writerOf(local)
		if writer != nil && writer.Quiet(wire.Timestamp(request.GetAfter()), wire.Timestamp(request.GetThrough())) {
			reply.QuietCells = append(reply.QuietCells, local.Info.ID)
		}
	}
	return reply
}

// writerOf returns nil unless the cell is open here.
func writerOf(local *host.LocalCell) *cell.Cell {
	if local == nil {
		return nil
	}
	writer, _ := local.Get()
	return writer
}
