package commitwait

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// Routes say where the cells' writers are, and are told what each round finds out about that.
type Routes interface {
	coordinator.Router
	// Address returns a cell's last known address, and why it is in doubt. It does not wait.
	Address(cell uint64) (address string, doubt error)
	// Version changes whenever Address may have another answer.
	Version() uint64
	// Learn takes a node's own word for what it serves.
	Learn(address string, held []*pb.Hold)
	// Doubt notes that an address did not answer for a cell.
	Doubt(cell uint64, address string, why error)
}

// Peers carry a request to another node, and bring its clock and its mark back with the reply.
type Peers interface {
	Send(ctx context.Context, address string, class peer.Class, request *pb.Peer) (*pb.Reply, error)
}

// Config is what a Waiter depends on.
type Config struct {
	Mark   *Mark
	Layout *host.Layout
	Routes Routes
	Peers  Peers
	// Tasks runs the rounds, which belong to no one request.
	Tasks *wait.Scope
	// Emptied ends if the database has gone from the store, after which no writer will answer.
	Emptied context.Context
}

// A Waiter holds one node's requests back until their timestamps are safe.
type Waiter struct {
	clock   *hlc.Clock
	mark    *Mark
	layout  *host.Layout
	emptied context.Context
	// patience is how long to wait for any writer at all.
	patience time.Duration
	own      *own
	rounds   *rounds
}

var errNoAnswer = errors.New("no cell's writer has answered")

// New makes no request.
func New(config Config) *Waiter {
	o := &own{clock: config.Mark.clock, layout: config.Layout}
	return &Waiter{
		clock:    config.Mark.clock,
		mark:     config.Mark,
		layout:   config.Layout,
		emptied:  config.Emptied,
		patience: config.Routes.Patience(),
		own:      o,
		rounds:   newRounds(config, o),
	}
}

// Begin starts to have t confirmed, and does not wait. A cell calls it as it mints a
// revision, so that the round runs beside the log write and not after it.
func (w *Waiter) Begin(t hlc.Timestamp) {
	w.clock.Observe(t)
	w.rounds.request(t)
}

// Wait returns once t is safe, which is epsilon after t at the latest.
func (w *Waiter) Wait(ctx context.Context, t hlc.Timestamp) error {
	if w.mark.remaining(t) > 0 {
		w.Begin(t)
	}
	for w.mark.remaining(t) > 0 {
		progress := w.mark.progress.Next()
		if err := wait.AtMost(ctx, progress, w.mark.remaining(t)); err != nil {
			return err
		}
	}
	return nil
}

// CatchUp returns once this node's clock is at or above what some writer's was during the call, and so above
// every revision that had been shown before it. Only writers confirm, so a node with no cell has to ask one.
func (w *Waiter) CatchUp(ctx context.Context) error {
	for range w.layout.Served() {
		return nil
	}
	return w.hearFromAnyWriter(ctx)
}

// hearFromAnyWriter returns once some writer has answered a round that began during the call.
func (w *Waiter) hearFromAnyWriter(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, w.patience, errNoAnswer)
	defer cancel()
	began := w.clock.Now()
	for {
		progress := w.mark.progress.Next()
		answered := w.rounds.requestOfAny(began)
		if answered {
			return nil
		}
		if err := context.Cause(w.emptied); err != nil {
			return err
		}
		err := wait.For(ctx, progress)
		if errors.Is(err, errNoAnswer) {
			return fmt.Errorf("%w in %s%s", err, w.patience, w.rounds.explanation())
		}
		if err != nil {
			return err
		}
	}
}

// Latest returns a revision that is safe, and is at or above all that any client had been shown before the call.
// While every writer answers, it is the highest of their revealed marks: that of the last commit, or of the last change of writer.
func (w *Waiter) Latest(ctx context.Context) (hlc.Timestamp, error) {
	if err := w.CatchUp(ctx); err != nil {
		return 0, err
	}
	began := w.clock.Now()
	for {
		progress := w.mark.progress.Next()
		remaining := w.mark.remainingByClock(began)
		revealed, complete := w.rounds.requestOfAll(began, remaining == 0)
		switch {
		case complete:
			return revealed, w.Wait(ctx, revealed)
		case remaining == 0:
			// A later round must not come out below this, so some writer's revealed mark has
			// to be raised to it first: see TestTrapTheRevealedMarkIsLostAtFailover.
			return began, w.hearFromAnyWriter(ctx)
		}
		if err := wait.AtMost(ctx, progress, remaining); err != nil {
			return 0, err
		}
	}
}

// AwaitClock returns once this node's clock has reached a timestamp that a client has brought.
//
// The timestamp never moves the clock itself, or one client could drag the cluster into the future: see
// TestNoClientAndNoBadClockMovesTheClock. If another node gave it out, a round brings that node's clock here.
func (w *Waiter) AwaitClock(ctx context.Context, t hlc.Timestamp) error {
	if t > hlc.Max {
		return kv.FutureError(t)
	}
	for first := true; t > w.clock.Last(); first = false {
		progress := w.mark.progress.Next()
		ahead := t.Sub(w.clock.Physical())
		now := w.clock.Now()
		switch {
		case now >= t:
			return nil
		case ahead > w.mark.epsilon:
			return kv.FutureError(t)
		case first && ahead > time.Millisecond:
			w.Begin(now)
		}
		if err := wait.AtMost(ctx, progress, ahead+time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// CheckWriters returns nil if every cell has a writer that confirms the present before the clock alone makes it safe.
func (w *Waiter) CheckWriters(ctx context.Context) error {
	now := w.clock.Now()
	if err := w.Wait(ctx, now); err != nil {
		return err
	}
	if err := w.rounds.checkConfirmed(now); err != nil {
		return fmt.Errorf("%w%s", err, w.rounds.explanation())
	}
	return nil
}
