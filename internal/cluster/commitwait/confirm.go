package commitwait

import (
	"errors"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// Confirm answers a peer's round. It lists the cells that this node holds under a lease that covers t, with the
// highest of their revealed marks, which it first raises to reveal. The node's clock must have reached both.
func Confirm(layout *host.Layout, t, reveal hlc.Timestamp) *pb.Reply {
	reply := new(pb.Reply)
	if err := localFailure(layout); err != nil {
		reply = wire.Failure(err)
	}
	for _, local := range layout.LocalCells() {
		own, ok := confirmLocal(local, t, reveal)
		if ok {
			reply.Held = append(reply.Held, &pb.Hold{Cell: local.Info.ID, Generation: own.generation})
			reply.Revision = max(reply.GetRevision(), int64(own.revealed))
		}
	}
	return reply
}

// A confirmation is what the writer of one cell says in a round.
type confirmation struct {
	generation uint64 // of its lease
	revealed   hlc.Timestamp
}

// confirmLocal has a cell's writer, if it is in this process, raise its revealed mark and confirm t.
func confirmLocal(local *host.LocalCell, t, reveal hlc.Timestamp) (_ confirmation, ok bool) {
	writer, _ := local.Get()
	if writer == nil {
		return confirmation{}, false
	}
	revealed := writer.Reveal(reveal)
	// The lease must cover the revealed mark too, or a successor's could start below it.
	if err := writer.Confirm(max(t, revealed)); err != nil {
		return confirmation{}, false
	}
	return confirmation{generation: writer.Generation(), revealed: revealed}, true
}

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
