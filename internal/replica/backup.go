package replica

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

var errNoDisk, errOtherDisk = errors.New("the node has no replica file"), errors.New("the node has another disk now")

// Serve obeys another node's orders.
func (n *Node) Serve(ctx context.Context, request *pb.Replicate) (*pb.Replicated, error) {
	if n.disk == nil {
		return nil, errNoDisk
	}
	reply := &pb.Replicated{Node: n.Name, Disk: n.diskID}
	last, err := n.obeyAll(request, reply)
	if err != nil || last == nil {
		return reply, err
	}
	select {
	case <-last.done:
		return reply, last.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-n.life.Done():
		return nil, context.Cause(n.life)
	}
}

// obeyAll returns the round that must be synced before the reply leaves, if there is one. A reply that left sooner would
// acknowledge a commit that a power cut can take: see TestABackupAnswersOnlyOnceItHasSynced.
func (n *Node) obeyAll(request *pb.Replicate, reply *pb.Replicated) (last *round, err error) {
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	if err := errors.Join(n.disk.trouble(), context.Cause(n.life)); err != nil {
		return nil, err
	}
	for _, order := range request.GetOrders() {
		answer := new(pb.Answer)
		if r, err := n.obey(order, answer); err != nil {
			answer = &pb.Answer{Refusal: err.Error()}
		} else if r != nil {
			last = r
		}
		reply.Answers = append(reply.Answers, answer)
	}
	return last, nil
}

func (n *Node) obey(order *pb.Order, answer *pb.Answer) (*round, error) {
	if order.GetDisk() != n.diskID {
		return nil, errOtherDisk
	}
	cell, change := order.GetCell(), share{view: viewOf(order), stored: max(0, hlc.Timestamp(order.GetStored()))}
	switch order.GetKind() {
	case pb.Order_BEAT, pb.Order_APPEND:
		change.batches = toTail(order.GetBatches())
		if len(change.batches) == 0 {
			// It only says what the bucket has, which is not worth a sync.
			return nil, n.disk.share(cell).take(change)
		}
		return n.disk.write(cell, change)
	case pb.Order_SURRENDER:
		change.sealed = true
		if n.disk.share(cell).view == change.view {
			answer.Batches = n.disk.share(cell).batches.messages()
		}
		return n.disk.write(cell, change)
	}
	return nil, errors.New("the node does not know that order")
}

// Cells returns those of which the node has a share.
func (n *Node) Cells() []uint64 {
	if n.disk == nil {
		return nil
	}
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	return slices.Collect(maps.Keys(n.disk.shares))
}

// Forget frees the batches of a cell that has been split, which the bucket has. Its views stay refused.
func (n *Node) Forget(cell uint64) {
	if n.disk == nil {
		return
	}
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	if s := n.disk.shares[cell]; s != nil {
		s.end()
	}
}

// A Holding names the batches that a node keeps of one cell.
type Holding struct {
	Cell uint64
	View wal.ViewID
	Last hlc.Timestamp
}

// Holdings returns those that are not empty. Their views have all been in the manifests.
func (n *Node) Holdings() (all []Holding) {
	if n.disk == nil {
		return nil
	}
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	for cell, s := range n.disk.shares {
		if len(s.batches) > 0 {
			all = append(all, Holding{cell, s.view, s.batches.last()})
		}
	}
	return all
}

// Dismiss frees a holding whose view has left the manifest.
func (n *Node) Dismiss(old Holding) {
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	if s := n.disk.share(old.Cell); s.view == old.View {
		s.end()
	}
}
