// Package coordinator runs transactions over cells, wherever their writers are.
package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const (
	// A transaction that gave way waits for up to busyWait. Where it cannot see the
	// lock, it tries again after firstPause, and then after twice as long each time.
	busyWait, firstPause = time.Second, 4 * time.Millisecond
	// abortTries bounds how often a transaction starts over because recovery, a failover or a split got in its way.
	abortTries = 5
)

// A Coordinator sees transactions through. It keeps nothing that must survive it.
type Coordinator struct {
	name     string
	database uint32
	epoch    atomic.Uint32
	clock    *hlc.Clock
	router   Router
	domain   *kernel.Domain
}

// New starts a coordinator at an epoch that its name has durably taken.
func New(settings catalog.Settings, name string, epoch uint32, clock *hlc.Clock, router Router, logger *slog.Logger) *Coordinator {
	c := &Coordinator{name: name, database: settings.Domain(), clock: clock, router: router}
	c.domain = kernel.NewDomain(cellLog{router}, cellLog{router}, logger)
	c.epoch.Store(epoch)
	return c
}

// Epoch returns the epoch of new transactions.
func (c *Coordinator) Epoch() uint32 { return c.epoch.Load() }

// SetEpoch moves on to a later epoch, which the name has durably taken.
func (c *Coordinator) SetEpoch(epoch uint32) { c.epoch.Store(epoch) }

// Commit commits r, which writes something, and returns its revision. It gives each
// attempt its own ID. An error is either a kernel.ErrRolledBack or a kernel.ErrUnknown.
func (c *Coordinator) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	return Insist(ctx, func() (hlc.Timestamp, error) {
		parts := split(c.router.Cells(), r)
		id := kernel.ID{Domain: c.database, Coordinator: c.name, Epoch: c.Epoch(), Minted: int64(c.clock.Now())}
		id.Home = string(parts[0].info.Span.Start)
		revision, err := c.domain.Commit(ctx, c.attempt(id, parts, false))
		return hlc.Timestamp(revision), err
	})
}

// Attempt is one try at Commit under r's own ID, whose maker may send it to any number of coordinators.
func (c *Coordinator) Attempt(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	cells := c.router.Cells()
	parts, home := split(cells, r), cells.Holding([]byte(r.ID.Home))
	if i := slices.IndexFunc(parts, func(p part) bool { return p.info.ID == home.ID }); i >= 0 {
		parts[0], parts[i] = parts[i], parts[0]
	} else {
		parts = slices.Insert(parts, 0, part{info: home, Request: kv.Request{Age: r.Age, Snapshot: r.Snapshot, Quiet: r.Quiet}})
	}
	revision, err := c.domain.Commit(ctx, c.attempt(r.ID, parts, true))
	return hlc.Timestamp(revision), err
}

// Home returns the key that names the best home for r.
func Home(cells catalog.Cells, r kv.Request) []byte { return split(cells, r)[0].info.Span.Start }

// Insist repeats attempt, which takes a new ID each time, while it is rolled back through no fault of its own.
func Insist(ctx context.Context, attempt func() (hlc.Timestamp, error)) (hlc.Timestamp, error) {
	for aborts, pause := 0, firstPause; ; pause = min(2*pause, busyWait/4) {
		revision, err := attempt()
		switch {
		case !errors.Is(err, kernel.ErrRolledBack):
			return revision, err
		case errors.Is(err, kv.ErrBusy):
			// The attempt keeps its age, so in the end nothing is older and it cannot be busy.
			if err := giveWay(ctx, err, pause); err != nil {
				return 0, kernel.RolledBack(err)
			}
		default:
			if aborts++; aborts == abortTries || !errors.Is(err, kv.ErrStopped) && !errors.Is(err, kv.ErrAborted) && !errors.Is(err, kv.ErrRerouted) {
				return 0, err
			}
		}
	}
}

func giveWay(ctx context.Context, refusal error, pause time.Duration) error {
	var released <-chan struct{}
	if busy, ok := errors.AsType[*kv.BusyError](refusal); ok {
		released, pause = busy.Released, busyWait
	}
	return wait.AtMost(ctx, released, pause/2+rand.N(pause/2))
}

func (c *Coordinator) decide(ctx context.Context, home part, p kernel.Proposal, repeated bool) (int64, error) {
	// A writer that stops with the commit in its hands has failed, and that is not hidden.
	again := func(err error) bool {
		return errors.Is(err, kv.ErrMissed) || errors.Is(err, kv.ErrStopped) && errors.Is(err, kv.ErrNotLogged)
	}
	mayLand := repeated
	revision, err := callWhile(ctx, c.router, home.info, again, func(writer Cell) (hlc.Timestamp, error) {
		revision, err := writer.Commit(ctx, home.Request, p)
		mayLand = mayLand || !errors.Is(err, kv.ErrNotLogged)
		return revision, err
	})
	if err != nil && !mayLand {
		err = kernel.RolledBack(err)
	}
	return int64(revision), err
}

func (c *Coordinator) attempt(id kernel.ID, parts []part, repeated bool) kernel.Transaction {
	home := parts[0]
	home.ID = id
	t := kernel.Transaction{ID: id, Repeated: repeated, Decide: func(ctx context.Context, p kernel.Proposal) (int64, error) {
		return c.decide(ctx, home, p, repeated)
	}}
	for _, p := range parts[1:] {
		p.ID = id
		t.Stages = append(t.Stages, kernel.Stage{Participant: participantName(p.info), Run: func(ctx context.Context) (int64, error) {
			return c.stage(ctx, p)
		}})
	}
	return t
}

// stage returns the highest prepare timestamp. If the cell splits, each child gets a stage, though one may be empty.
func (c *Coordinator) stage(ctx context.Context, p part) (int64, error) {
	var (
		mu      sync.Mutex
		highest hlc.Timestamp
	)
	err := callAll(ctx, c.router, p.info.Span, func(info catalog.Cell, writer Cell) error {
		prepared, err := writer.Stage(ctx, p.Within(info.Span))
		mu.Lock()
		defer mu.Unlock()
		highest = max(highest, prepared)
		return err
	})
	return int64(highest), err
}

// A part is one cell's share of a request.
type part struct {
	info catalog.Cell
	kv.Request
	size int
}

// split puts the home first. That is the part that writes most, since its writes are logged only once.
func split(cells catalog.Cells, r kv.Request) []part {
	if len(cells) == 1 {
		return []part{{info: cells[0], Request: r}}
	}
	var parts []part
	for _, info := range cells {
		p := part{info: info, Request: r.Within(info.Span)}
		for _, w := range p.Writes {
			p.size += len(w.Key) + len(w.Value)
		}
		if len(p.Reads)+len(p.Writes) > 0 {
			parts = append(parts, p)
		}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return b.size - a.size })
	return parts
}

// Claim asks the cells to keep younger transactions away from what r reads and
// writes, until a transaction of r's age has had its turn there.
func (c *Coordinator) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	for _, p := range split(c.router.Cells(), r) {
		err := callAll(ctx, c.router, p.info.Span, func(info catalog.Cell, c Cell) error { return c.Claim(ctx, p.Within(info.Span), limit) })
		if err != nil {
			return err
		}
	}
	return nil
}

// Close waits for decisions to be delivered until ctx ends. No Commit may run during or after it.
func (c *Coordinator) Close(ctx context.Context) { c.domain.Close(ctx) }
