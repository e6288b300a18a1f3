package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// A spreader makes real time agree with the order of revisions.
//
// A timestamp has spread once no writer, now or later, has a clock below it: each
// cell's writer has confirmed it under a valid lease, or this node's physical time has
// passed it by epsilon. Nothing is shown to a client before its revision has spread,
// and snapshots come from a writer's clock. So whatever starts later is above it.
type spreader struct {
	m *Member
	// mark has spread. That holds for every node, so messages carry it.
	mark    atomic.Int64
	changed wait.Broadcast

	mu      sync.Mutex
	want    hlc.Timestamp
	wantAny hlc.Timestamp // of any one writer, even if it has spread
	wantAll hlc.Timestamp // of every writer, even if it has spread
	// revealed is the highest of the cells' marks that this node has heard of.
	revealed hlc.Timestamp
	// shown is what the marks must be raised to. It is no part of revealed before a writer has it.
	shown     hlc.Timestamp
	confirmed map[uint64]hlc.Timestamp // by cell
	asking    map[string]bool          // one round at a time with each peer, which is what batches them
	finding   map[uint64]bool
	troubles  map[string]error // by address, as of its last round
}

func newSpreader(m *Member) *spreader {
	return &spreader{
		m: m, confirmed: map[uint64]hlc.Timestamp{}, asking: map[string]bool{}, finding: map[uint64]bool{}, troubles: map[string]error{},
	}
}

// byAll and byAny return what every cell has confirmed, and what some cell has. The caller holds mu.
// A cell that has been split confirms nothing more, so it does no harm to count one that is not known to be.
func (s *spreader) byAll() hlc.Timestamp {
	least := hlc.Max
	for _, info := range s.m.Cells() {
		least = min(least, s.confirmed[info.ID])
	}
	return least
}

func (s *spreader) byAny() (most hlc.Timestamp) {
	for _, t := range s.confirmed {
		most = max(most, t)
	}
	return most
}

func (s *spreader) raise(t hlc.Timestamp) {
	for mark := s.mark.Load(); int64(t) > mark; mark = s.mark.Load() {
		if s.mark.CompareAndSwap(mark, int64(t)) {
			s.changed.Wake()
		}
	}
}

// left returns how long t would take to spread by time alone, or 0 if it has spread.
func (s *spreader) left(t hlc.Timestamp) time.Duration {
	if int64(t) <= s.mark.Load() {
		return 0
	}
	return s.byTime(t)
}

func (s *spreader) byTime(t hlc.Timestamp) time.Duration {
	return max(0, t.Add(s.m.epsilon).Sub(s.m.Clock().Physical())+time.Millisecond)
}

// begin starts t on its way.
func (s *spreader) begin(t hlc.Timestamp) {
	s.m.Clock().Observe(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	if t > s.want {
		s.want = t
		s.advance()
	}
}

// spread returns once t has spread, which takes epsilon at most beyond t.
func (s *spreader) spread(ctx context.Context, t hlc.Timestamp) error {
	if s.left(t) > 0 {
		s.begin(t)
	}
	for s.left(t) > 0 {
		changed := s.changed.Next()
		if err := wait.AtMost(ctx, changed, s.left(t)); err != nil {
			return err
		}
	}
	return nil
}

// touch returns once this node's clock is at or above what some writer's was during the call.
func (s *spreader) touch(ctx context.Context) error {
	if slices.ContainsFunc(s.m.LocalCells(), func(seat *host.LocalCell) bool { _, err := seat.Serving(); return err == nil }) {
		return nil
	}
	return s.askAny(ctx)
}

// askAny returns once some writer has answered a round that began during the call.
func (s *spreader) askAny(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.m.Patience(), errNoAnswer)
	defer cancel()
	for began := s.m.Clock().Now(); ; {
		changed := s.changed.Next()
		s.mu.Lock()
		s.want, s.wantAny = max(s.want, began), max(s.wantAny, began)
		s.advance()
		answered := s.byAny() >= began
		s.mu.Unlock()
		if answered {
			return nil
		} else if err := context.Cause(s.m.Emptied()); err != nil {
			return err
		}
		if err := wait.For(ctx, changed); errors.Is(err, errNoAnswer) {
			return fmt.Errorf("%w in %s%s", err, s.m.Patience(), s.why())
		} else if err != nil {
			return err
		}
	}
}

var errNoAnswer = errors.New("no cell's writer has answered")

// why is the end of a message about cells that do not answer. It is empty if no node has said.
func (s *spreader) why() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, trouble := range slices.Concat([]error{s.m.trouble()}, slices.Collect(maps.Values(s.troubles))) {
		if trouble != nil {
			return ": " + trouble.Error()
		}
	}
	return ""
}

// latest returns a revision that has spread, and is at or above all that any client had been shown before the call.
// While every writer answers, it is that of the last commit, or of the last change of writer.
func (s *spreader) latest(ctx context.Context) (hlc.Timestamp, error) {
	if err := s.touch(ctx); err != nil {
		return 0, err
	}
	began := s.m.Clock().Now()
	for {
		changed, left := s.changed.Next(), s.byTime(began)
		s.mu.Lock()
		s.want, s.wantAll = max(s.want, began), max(s.wantAll, began)
		s.advance()
		complete := s.byAll() >= began
		if !complete && left == 0 {
			s.shown = max(s.shown, began)
		}
		revealed := s.revealed
		s.mu.Unlock()
		switch {
		case complete:
			return revealed, s.spread(ctx, revealed)
		case left == 0:
			// A later round must not come out below this, so some writer has to have it first.
			return began, s.askAny(ctx)
		}
		if err := wait.AtMost(ctx, changed, left); err != nil {
			return 0, err
		}
	}
}

// advance asks each cell that has not confirmed what is wanted. The caller holds mu.
func (s *spreader) advance() {
	if s.left(s.want) == 0 && s.byAny() >= s.wantAny && (s.byAll() >= s.wantAll || s.byTime(s.wantAll) == 0) {
		return
	}
	for _, seat := range s.m.LocalCells() {
		if s.confirmed[seat.Info.ID] >= s.want {
			continue
		}
		if _, revealed, ok := confirmSeat(seat, s.want, s.shown); ok {
			s.confirmed[seat.Info.ID], s.revealed = s.want, max(s.revealed, revealed)
		} else if address, doubt := s.m.routes.peek(seat.Info.ID); doubt == nil {
			s.ask(address, s.want)
		} else {
			s.find(seat.Info)
		}
	}
	s.raise(s.byAll())
}

// then runs work in the background, and what it returns under mu.
func (s *spreader) then(work func(context.Context) (finish func())) {
	s.m.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(s.m.reach, max(s.m.epsilon, time.Second))
		defer cancel()
		finish := work(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		defer s.changed.Wake()
		if finish(); s.m.reach.Err() == nil {
			s.advance()
		}
	})
}

func (s *spreader) ask(address string, t hlc.Timestamp) {
	if s.asking[address] {
		return
	}
	s.asking[address] = true
	request := &pb.Peer{Body: &pb.Peer_Confirm{Confirm: int64(t)}, Revealed: int64(s.shown)}
	s.then(func(ctx context.Context) func() {
		reply, err := s.m.send(ctx, address, peer.Urgent, request)
		if s.m.routes.learn(address, reply.GetHeld()); err == nil {
			err = kv.ErrNotCellWriter
		}
		held := map[uint64]bool{}
		for _, hold := range reply.GetHeld() {
			held[hold.GetCell()] = true
		}
		return func() {
			delete(s.asking, address)
			if s.troubles[address] = wire.Err(reply); s.troubles[address] == nil {
				delete(s.troubles, address)
			}
			s.revealed = max(s.revealed, wire.Timestamp(reply.GetRevision()))
			// A node that has handed a cell over still answers, so only what it lists counts.
			for _, seat := range s.m.LocalCells() {
				if held[seat.Info.ID] {
					s.confirmed[seat.Info.ID] = max(s.confirmed[seat.Info.ID], t)
				} else {
					s.m.routes.doubt(seat.Info.ID, address, err)
				}
			}
		}
	})
}

func (s *spreader) find(info catalog.Cell) {
	if s.finding[info.ID] {
		return
	}
	s.finding[info.ID] = true
	s.then(func(ctx context.Context) func() {
		if _, err := s.m.Reach(ctx, info); err != nil && !errors.Is(err, kv.ErrRerouted) {
			<-ctx.Done()
		}
		return func() { delete(s.finding, info.ID) }
	})
}

// unconfirmed names a cell whose writer has not confirmed t, if there is one.
func (s *spreader) unconfirmed(t hlc.Timestamp) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, info := range s.m.Cells() {
		if s.confirmed[info.ID] < t && int64(t) > s.mark.Load() {
			address, _ := s.m.routes.peek(info.ID)
			return fmt.Errorf("cell %d has no writer that answers (the last known is at %q)", info.ID, address)
		}
	}
	return nil
}
