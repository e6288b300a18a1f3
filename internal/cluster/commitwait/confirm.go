package commitwait

import (
	"errors"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// own is this node's part in every round: it confirms for all of its cells at once.
type own struct {
	clock  *hlc.Clock
	layout *host.Layout
	// revealed is the node's revealed mark.
	revealed hlc.HighWater
	last     atomic.Pointer[holding]
}

// A holding is the cells that a node has confirmed for. It never changes.
type holding struct {
	held []*pb.Hold
	// digest stands for held in the messages between nodes. It is 0 if an older release has sent the list.
	digest uint64

	// The rest is only for this node's own.

	// changes is the layout's count from before the cells were looked at.
	changes uint64
	// authority answers for all of them. It is nil if each has to be asked.
	authority authority.Authority
	// failure is why the node could not open a cell that it should hold.
	failure error
}

// confirm raises the revealed mark to reveal, and returns it with the cells that have confirmed both it and t.
//
// A node's cells share its clock and its lease. So while they stay the same, one check is as good as one for
// each, and a read costs the same with any number of cells: see TestARoundDoesNotAskEachCell.
func (o *own) confirm(t, reveal hlc.Timestamp) (*holding, hlc.Timestamp) {
	h := o.last.Load()
	if h == nil || h.authority == nil {
		return o.survey(t, reveal)
	}
	// The lease must cover the revealed mark too, or a successor's could start below it.
	revealed := o.revealed.Raise(reveal)
	t = max(t, revealed)
	o.clock.Observe(t)
	// The count comes after the clock has moved. A cell that stops later leaves a ceiling from that clock, and
	// one that has stopped may have a successor below t: see TestTrapANodeThatHasHandedACellOverStillAnswers.
	if h.authority.Check(t) != nil || h.changes != o.layout.Changes() {
		return o.survey(t, reveal)
	}
	return h, revealed
}

// survey is confirm that asks each cell.
func (o *own) survey(t, reveal hlc.Timestamp) (*holding, hlc.Timestamp) {
	h := &holding{changes: o.layout.Changes(), failure: localFailure(o.layout)}
	var (
		writers []*cell.Cell
		ids     []uint64
	)
	for _, local := range o.layout.LocalCells() {
		if writer, _ := local.Get(); writer != nil && !writer.Stopped() {
			writers = append(writers, writer)
			ids = append(ids, local.Info.ID)
		}
	}
	// The mark is read after the list, since each cell raises it as it opens.
	revealed := o.revealed.Raise(reveal)
	h.authority = cell.SharedAuthority(writers)
	for i, writer := range writers {
		if err := writer.Confirm(max(t, revealed)); err != nil {
			h.authority = nil
			continue
		}
		h.held = append(h.held, &pb.Hold{Cell: ids[i], Generation: writer.Generation()})
	}
	h.digest = digestOf(h.held)
	o.last.Store(h)
	return h, revealed
}

func digestOf(held []*pb.Hold) uint64 {
	var e codec.Encoder
	for _, hold := range held {
		e.Uint(hold.GetCell())
		e.Uint(hold.GetGeneration())
	}
	return max(1, xxhash.Sum64(e))
}

// Confirm answers a peer's round. It names the cells that this node holds under a lease that covers the timestamp,
// with the node's revealed mark, which it first raises as the peer asks. The node's clock must have reached both.
func (w *Waiter) Confirm(request *pb.Peer) *pb.Reply {
	h, revealed := w.own.confirm(wire.Timestamp(request.GetConfirm()), wire.Timestamp(request.GetRevealed()))
	reply := new(pb.Reply)
	if h.failure != nil {
		reply = wire.Failure(h.failure)
	}
	reply.HeldDigest = h.digest
	if h.digest != request.GetKnownDigest() {
		reply.Held = h.held
	}
	if len(h.held) > 0 {
		reply.Revision = int64(revealed)
	}
	return reply
}

// Reveal raises the node's revealed mark. A cell calls it before it acknowledges a commit.
func (w *Waiter) Reveal(t hlc.Timestamp) { w.own.revealed.Raise(t) }

// localFailure returns why this node could not open a cell that it should hold, if there is one.
func localFailure(layout *host.Layout) error {
	for _, local := range layout.LocalCells() {
		if _, err := local.Get(); err != nil && !errors.Is(err, kv.ErrNotCellWriter) {
			return err
		}
	}
	return nil
}

// awaitedLease returns which lease keeps this node from a cell that it should hold, and for how long, if one does.
func awaitedLease(layout *host.Layout) error {
	for _, local := range layout.LocalCells() {
		if _, err := local.Get(); err != nil {
			return err
		}
	}
	return nil
}
