// Package rpc is a node's end of the messages: it checks what peers and clients send, and turns that into calls.
package rpc

import (
	"context"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// A Mark is the highest timestamp that this node knows to need no more commit wait.
type Mark interface {
	Load() hlc.Timestamp
	Raise(hlc.Timestamp)
}

// A Layout is the cells that this node knows of.
type Layout interface {
	Version() uint32
	// HearOf takes another node's version.
	HearOf(version uint32)
}

// A Link carries three things on the requests between nodes, and on their replies: the sender's clock, its
// commit-wait mark, and the version of its layout. So all three get around with no messages of their own.
type Link struct {
	// Name is this node's.
	Name    string
	Network peer.Network
	Clock   *hlc.Clock
	// Epsilon is the most by which two healthy clocks differ.
	Epsilon time.Duration
	Mark    Mark
	Layout  Layout
}

// Send returns an error only if no reply came that can be used. The reply itself may hold a failure.
func (l *Link) Send(ctx context.Context, address string, class peer.Class, request *pb.Peer) (*pb.Reply, error) {
	request.Clock, request.Mark = l.times()
	request.Cells = l.Layout.Version()
	reply, err := wire.Call(ctx, l.Network, address, class, &pb.Request{Body: &pb.Request_Peer{Peer: request}})
	l.Layout.HearOf(reply.GetCells())
	if err != nil {
		return nil, err
	}
	if err := l.merge(reply.GetClock(), reply.GetMark()); err != nil {
		return nil, err
	}
	return reply, nil
}

// Receive takes in the times on a peer's request. If it fails, the request must not be served.
func (l *Link) Receive(request *pb.Peer) error {
	if err := l.merge(request.GetClock(), request.GetMark()); err != nil {
		return err
	}
	// Each of these moves the clock, so none may be above the sender's own, which has been checked.
	highest := max(
		request.GetConfirm(),
		request.GetRevealed(),
		request.GetGet().GetAt(),
		request.GetScan().GetAt(),
		request.GetHistory().GetThrough(),
		request.GetQuiet().GetThrough(),
		request.GetStage().GetSnapshot(),
		request.GetDecide().GetPrepared(),
		request.GetDecide().GetWork().GetSnapshot(),
		request.GetApply().GetRevision(),
	)
	if highest > request.GetClock() {
		return fmt.Errorf("%w: a timestamp is above its sender's clock", wire.ErrMalformed)
	}
	return nil
}

// Stamp completes the reply to a peer's request.
func (l *Link) Stamp(reply *pb.Reply) {
	reply.Clock, reply.Mark = l.times()
	reply.Cells = l.Layout.Version()
}

// times reads the mark first, so that it is never above the clock that goes with it.
func (l *Link) times() (clock, mark int64) {
	mark = int64(l.Mark.Load())
	return int64(l.Clock.Now()), mark
}

// merge refuses a sender that is too far ahead to be believed. A clock never goes back, so one bad clock would
// otherwise take all the others with it for good: see TestNoClientAndNoBadClockMovesTheClock.
func (l *Link) merge(clock, mark int64) error {
	t := wire.Timestamp(clock)
	if ahead := t.Sub(l.Clock.Physical()); ahead > l.Epsilon {
		return fmt.Errorf("%w: a message is %s ahead of the clock of node %q", wire.ErrUnready, ahead, l.Name)
	}
	l.Clock.Observe(t)
	l.Mark.Raise(min(t, wire.Timestamp(mark)))
	return nil
}
