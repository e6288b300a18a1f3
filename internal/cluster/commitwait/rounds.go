package commitwait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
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

// rounds gathers the writers' confirmations, and raises the mark to what all have confirmed.
//
// At most one request is in flight to each peer, and the next asks for the highest timestamp
// that has been wanted meanwhile. So any number of commits share one round.
type rounds struct {
	mark   *Mark
	own    *own
	layout *host.Layout
	routes Routes
	peers  Peers
	tasks  *wait.Scope

	mu   sync.Mutex // guards what follows
	want demand
	// revealed is the highest of the writers' revealed marks that this node has heard of.
	revealed hlc.Timestamp
	tally    tally
	asking   map[string]bool  // the addresses with a request in flight
	locating map[uint64]bool  // the cells whose writers are being looked for
	failures map[string]error // by address, what that node reported in its last round
}

// A demand is what the requests that wait need of the writers.
type demand struct {
	// safe is what every round asks to have confirmed. No round is needed once the clock alone has made it safe.
	safe hlc.Timestamp
	// ofAny needs an answer from one writer, and ofAll from each, even if the mark has passed them.
	ofAny, ofAll hlc.Timestamp
	// reveal is what the writers are to raise their revealed marks to.
	reveal hlc.Timestamp
}

func newRounds(config Config, o *own) *rounds {
	return &rounds{
		own:      o,
		mark:     config.Mark,
		layout:   config.Layout,
		routes:   config.Routes,
		peers:    config.Peers,
		tasks:    config.Tasks,
		tally:    tally{layout: config.Layout, routes: config.Routes, answers: map[string]*answer{}},
		asking:   map[string]bool{},
		locating: map[uint64]bool{},
		failures: map[string]error{},
	}
}

// request has t confirmed, unless it becomes safe in another way first.
func (r *rounds) request(t hlc.Timestamp) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t > r.want.safe {
		r.want.safe = t
		r.advance()
	}
}

// requestOfAny has some writer confirm t, and reports whether one has.
func (r *rounds) requestOfAny(t hlc.Timestamp) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.want.safe = max(r.want.safe, t)
	r.want.ofAny = max(r.want.ofAny, t)
	r.advance()
	return r.tally.byAny >= t
}

// requestOfAll has every writer confirm t, and reports whether all have, with the highest of their revealed marks.
// If they have not, and this is the caller's last try, it will show t itself: later rounds then raise the marks to t.
func (r *rounds) requestOfAll(t hlc.Timestamp, lastTry bool) (revealed hlc.Timestamp, complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.want.safe = max(r.want.safe, t)
	r.want.ofAll = max(r.want.ofAll, t)
	r.advance()
	complete = r.tally.byAll() >= t
	if !complete && lastTry {
		r.want.reveal = max(r.want.reveal, t)
	}
	return r.revealed, complete
}

// satisfied reports whether no request has a use for another round. The caller holds mu.
func (r *rounds) satisfied() bool {
	return r.mark.remaining(r.want.safe) == 0 &&
		r.tally.byAny >= r.want.ofAny &&
		(r.tally.byAll() >= r.want.ofAll || r.mark.remainingByClock(r.want.ofAll) == 0)
}

// advance asks each writer that has not confirmed what is wanted. The caller holds mu.
func (r *rounds) advance() {
	if r.satisfied() {
		return
	}
	h, revealed := r.own.confirm(r.want.safe, r.want.reveal)
	r.tally.record(self, h, r.want.safe)
	if len(h.held) > 0 {
		r.revealed = max(r.revealed, revealed)
	}
	r.mark.Raise(r.tally.byAll())
	for _, a := range r.tally.counted {
		if a.confirmed < r.want.safe {
			r.ask(a.address)
		}
	}
	for _, info := range r.tally.loose {
		if address, doubt := r.routes.Address(info.ID); doubt == nil {
			r.ask(address)
		} else {
			r.locate(info)
		}
	}
}

// inBackground runs work without mu, and then what it returns with mu. After that it starts what is still needed.
func (r *rounds) inBackground(work func(context.Context) (finish func())) {
	r.tasks.Go(func() {
		wait.GrowStack()
		ctx, cancel := context.WithTimeout(r.tasks.Context(), max(r.mark.epsilon, time.Second))
		defer cancel()
		finish := work(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		finish()
		if r.tasks.Context().Err() == nil {
			r.advance()
		}
		r.mark.progress.Wake()
	})
}

// ask has a peer confirm what is wanted, for all the cells that it holds. The caller holds mu.
func (r *rounds) ask(address string) {
	if r.asking[address] {
		return
	}
	r.asking[address] = true
	t := r.want.safe
	h := cmp.Or(r.tally.holding(address), new(holding))
	request := &pb.Peer{Body: &pb.Peer_Confirm{Confirm: int64(t)}, Revealed: int64(r.want.reveal), KnownDigest: h.digest}
	r.inBackground(func(ctx context.Context) func() {
		reply, err := r.peers.Send(ctx, address, peer.Urgent, request)
		if h.digest == 0 || h.digest != reply.GetHeldDigest() {
			h = &holding{held: reply.GetHeld(), digest: reply.GetHeldDigest()}
		}
		return func() {
			delete(r.asking, address)
			r.recordReply(address, reply)
			changed := r.tally.record(address, h, t)
			if changed || len(r.tally.loose) > 0 {
				r.correctRoutes(address, cmp.Or(err, kv.ErrNotCellWriter))
			}
		}
	})
}

// correctRoutes has them lead to a peer for just the cells that it has named. The caller holds mu.
func (r *rounds) correctRoutes(address string, why error) {
	a := r.tally.answers[address]
	r.routes.Learn(address, a.holding.held)
	for _, info := range r.layout.Cells() {
		if !a.cells[info.ID] {
			r.routes.Doubt(info.ID, address, why)
		}
	}
	if len(a.cells) == 0 {
		r.tally.forget(address)
	}
}

// recordReply takes a nil reply for one that did not come. The caller holds mu.
func (r *rounds) recordReply(address string, reply *pb.Reply) {
	delete(r.failures, address)
	if failure := wire.Err(reply); failure != nil {
		r.failures[address] = failure
	}
	r.revealed = max(r.revealed, wire.Timestamp(reply.GetRevision()))
}

// locate looks for the writer of a cell whose route is in doubt. The caller holds mu.
func (r *rounds) locate(info catalog.Cell) {
	if r.locating[info.ID] {
		return
	}
	r.locating[info.ID] = true
	r.inBackground(func(ctx context.Context) func() {
		_, err := r.routes.Reach(ctx, info)
		if err != nil && !errors.Is(err, kv.ErrRerouted) {
			<-ctx.Done() // a cell that fails at once would otherwise be looked for in a tight loop
		}
		return func() { delete(r.locating, info.ID) }
	})
}

// checkConfirmed names a cell whose writer has not confirmed t, if there is one.
func (r *rounds) checkConfirmed(t hlc.Timestamp) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, info := range r.layout.Cells() {
		a := r.tally.answerFor(info.ID)
		if (a == nil || a.confirmed < t) && t > r.mark.Load() {
			address, _ := r.routes.Address(info.ID)
			return fmt.Errorf("cell %d has no writer that answers (the last known is at %q)", info.ID, address)
		}
	}
	return nil
}

// explanation is the end of a message about cells that do not answer. It is empty if no node has said why.
func (r *rounds) explanation() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	failure := localFailure(r.layout)
	if failure == nil && len(r.failures) > 0 {
		failure = r.failures[slices.Min(slices.Collect(maps.Keys(r.failures)))]
	}
	if failure == nil {
		failure = awaitedLease(r.layout)
	}
	if failure == nil {
		return ""
	}
	return ": " + failure.Error()
}
