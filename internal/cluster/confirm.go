package cluster

import (
	"errors"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// confirmSeat has a seat's writer, if it has one, confirm t and raise its revealed mark.
func confirmSeat(s *host.LocalCell, t, revealed hlc.Timestamp) (generation uint64, mark hlc.Timestamp, ok bool) {
	writer, _ := s.Get()
	if writer == nil {
		return 0, 0, false
	}
	mark = writer.Reveal(revealed)
	return writer.Generation(), mark, writer.Confirm(max(t, mark)) == nil
}

// confirm lists the cells that this node holds under a lease that covers t, with the highest of their revealed marks.
func (m *Member) confirm(t, revealed hlc.Timestamp) *pb.Reply {
	reply := new(pb.Reply)
	if err := m.trouble(); err != nil {
		reply = wire.Failure(err)
	}
	for _, s := range m.LocalCells() {
		if generation, mark, ok := confirmSeat(s, t, revealed); ok {
			reply.Held = append(reply.Held, &pb.Hold{Cell: s.Info.ID, Generation: generation})
			reply.Revision = max(reply.GetRevision(), int64(mark))
		}
	}
	return reply
}

// trouble returns why this node could not open a cell that it should hold, if there is one.
func (m *Member) trouble() error {
	for _, s := range m.LocalCells() {
		if _, err := s.Get(); err != nil && !errors.Is(err, kv.ErrNotCellWriter) {
			return err
		}
	}
	return nil
}
