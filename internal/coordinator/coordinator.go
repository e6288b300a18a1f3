// Package coordinator runs transactions over cells, wherever their writers are.
//
// It divides a request among the cells that it touches. One of them is the home, and each of the others validates
// its part, locks it and logs it as a stage. The home then validates its own part, and logs it with the decision.
// Package kernel has those steps. This one finds the writers for them, through failovers and splits.
//
// Only the home's log decides, so a coordinator may die at any point: Recover finishes its work from that log.
package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/kv/partition"
	"github.com/picketdb/picket/internal/storage/catalog"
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

// Epoch returns the epoch of new transactions. It tells them from those of the name's earlier runs: see ForceAbort.
func (c *Coordinator) Epoch() uint32 { return c.epoch.Load() }

// SetEpoch moves on to a later epoch, which the name has durably taken.
func (c *Coordinator) SetEpoch(epoch uint32) { c.epoch.Store(epoch) }

// Commit commits r, which writes something, and returns its revision. It gives each
// attempt its own ID. An error is either a kernel.ErrRolledBack or a kernel.ErrUnknown.
func (c *Coordinator) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	return kv.RetryCommit(ctx, func() (hlc.Timestamp, error) {
		parts := c.router.Cells().Divide(r)
		r.ID = kernel.ID{
			Domain:      c.database,
			Coordinator: c.name,
			Epoch:       c.Epoch(),
			Minted:      int64(c.clock.Now()),
			Home:        string(parts[0].Cell.Span.Start),
		}
		return c.run(ctx, r, parts, false)
	})
}

// Attempt is one try at Commit under r's own ID, whose maker may send it to any number of coordinators.
//
// The ID names the home, even where this coordinator would pick another or r does not touch it.
// If two coordinators each used their own, two logs could decide the one transaction differently.
func (c *Coordinator) Attempt(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	cells := c.router.Cells()
	parts := cells.Divide(r)
	home := cells.Holding([]byte(r.ID.Home))
	if i := slices.IndexFunc(parts, func(p partition.Part) bool { return p.Cell.ID == home.ID }); i >= 0 {
		parts[0], parts[i] = parts[i], parts[0]
	} else {
		parts = slices.Insert(parts, 0, partition.Part{Cell: home, Request: r.Within(home.Span)})
	}
	return c.run(ctx, r, parts, true)
}

// run makes one attempt at r, under its ID. The first of its parts is the home's.
// repeated is set if another coordinator may be running the same ID.
func (c *Coordinator) run(ctx context.Context, r kv.Request, parts []partition.Part, repeated bool) (hlc.Timestamp, error) {
	if invariant.Enabled {
		checkParts(r, parts)
	}
	revision, err := c.domain.Commit(ctx, c.transaction(r.ID, parts, repeated))
	if invariant.Enabled {
		checkVerdict(r.ID, err)
	}
	return hlc.Timestamp(revision), err
}

func (c *Coordinator) transaction(id kernel.ID, parts []partition.Part, repeated bool) kernel.Transaction {
	home := parts[0]
	home.ID = id
	t := kernel.Transaction{ID: id, Repeated: repeated, Decide: func(ctx context.Context, p kernel.Proposal) (int64, error) {
		return c.decide(ctx, home, p, repeated)
	}}
	for _, p := range parts[1:] {
		p.ID = id
		t.Stages = append(t.Stages, kernel.Stage{Participant: participantName(p.Cell), Run: func(ctx context.Context) (int64, error) {
			return c.stage(ctx, p)
		}})
	}
	return t
}

// decide asks the home to log the commit.
//
// It reports a rollback only if no copy of the request can be in a log: every one that this call sent came back
// with kv.ErrNotLogged, and no other coordinator has the ID. Otherwise the kernel asks the log. A rollback
// on less would discard the stages of a transaction whose commit then lands, and leave half of it.
func (c *Coordinator) decide(ctx context.Context, home partition.Part, p kernel.Proposal, repeated bool) (int64, error) {
	mayLand := repeated
	revision, err := callWhile(ctx, c.router, home.Cell, kv.CommitMissedWriter, func(writer Cell) (hlc.Timestamp, error) {
		revision, err := writer.Commit(ctx, home.Request, p)
		mayLand = mayLand || !errors.Is(err, kv.ErrNotLogged)
		return revision, err
	})
	if err != nil && !mayLand {
		err = kernel.RolledBack(err)
	}
	// Another coordinator's decision may be older than this one's stages.
	if invariant.Enabled && err == nil && !repeated {
		checkAboveStages(home.ID, revision, p)
	}
	return int64(revision), err
}

// stage returns the highest prepare timestamp. If the cell splits, each child gets a stage, though one may be empty.
func (c *Coordinator) stage(ctx context.Context, p partition.Part) (int64, error) {
	var (
		mu      sync.Mutex
		highest hlc.Timestamp
	)
	err := callAll(ctx, c.router, p.Cell.Span, func(info catalog.Cell, writer Cell) error {
		prepared, err := writer.Stage(ctx, p.Within(info.Span))
		mu.Lock()
		defer mu.Unlock()
		highest = max(highest, prepared)
		return err
	})
	return int64(highest), err
}

// Claim asks the cells to keep younger transactions away from what r reads and
// writes, until a transaction of r's age has had its turn there.
func (c *Coordinator) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	for _, p := range c.router.Cells().Divide(r) {
		err := callAll(ctx, c.router, p.Cell.Span, func(info catalog.Cell, c Cell) error { return c.Claim(ctx, p.Within(info.Span), limit) })
		if err != nil {
			return err
		}
	}
	return nil
}

// Close waits for decisions to be delivered until ctx ends. No Commit may run during or after it.
func (c *Coordinator) Close(ctx context.Context) { c.domain.Close(ctx) }
