// Package coordinator runs transactions over cells, wherever their writers are.
package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/txn"
)

// busyWait is the longest that a transaction that gave way waits before it tries again.
const busyWait = time.Second

// A Coordinator sees transactions through. It keeps nothing that must survive it.
type Coordinator struct {
	name     string
	database uint32
	epoch    atomic.Uint32
	clock    *hlc.Clock
	router   Router
	domain   *txn.Domain
}

// New starts a coordinator at an epoch that its name has durably taken.
func New(settings catalog.Settings, name string, epoch uint32, clock *hlc.Clock, router Router, logger *slog.Logger) *Coordinator {
	c := &Coordinator{name: name, database: settings.Domain(), clock: clock, router: router}
	c.domain = txn.NewDomain(cellLog{router}, cellLog{router}, logger)
	c.epoch.Store(epoch)
	return c
}

// Epoch returns the epoch of new transactions.
func (c *Coordinator) Epoch() uint32 { return c.epoch.Load() }

// SetEpoch moves on to a later epoch, which the name has durably taken.
func (c *Coordinator) SetEpoch(epoch uint32) { c.epoch.Store(epoch) }

// Commit commits r, which writes something, and returns its revision. It gives each
// attempt its own ID. An error is either a txn.ErrRolledBack or a txn.ErrUnknown.
func (c *Coordinator) Commit(ctx context.Context, r cell.Request) (hlc.Timestamp, error) {
	parts := split(c.router.Cells(), r)
	for stops := 0; ; {
		revision, err := c.domain.Commit(ctx, c.attempt(parts))
		if !errors.Is(err, txn.ErrRolledBack) {
			return hlc.Timestamp(revision), err
		}
		// The attempt keeps its age, so in the end nothing is older and it cannot be busy.
		if busy, ok := errors.AsType[*cell.BusyError](err); ok {
			if err := giveWay(ctx, busy); err != nil {
				return 0, txn.RolledBack(err)
			}
		} else if stops++; !errors.Is(err, cell.ErrStopped) || stops == reachTries {
			return 0, err
		}
	}
}

func giveWay(ctx context.Context, busy *cell.BusyError) error {
	timer := time.NewTimer(busyWait)
	defer timer.Stop()
	select {
	case <-busy.Released:
	case <-timer.C:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (c *Coordinator) attempt(parts []part) txn.Transaction {
	home := parts[0]
	id := txn.ID{
		Domain: c.database, Coordinator: c.name, Epoch: c.Epoch(), Minted: int64(c.clock.Now()), Home: string(home.info.Span.Start),
	}
	home.ID = id
	t := txn.Transaction{ID: id, Decide: func(ctx context.Context, p txn.Proposal) (int64, error) {
		writer, err := c.router.Reach(ctx, home.info)
		if err != nil {
			return 0, txn.RolledBack(err)
		}
		revision, err := writer.Commit(ctx, home.Request, p)
		if errors.Is(err, cell.ErrNotLogged) {
			err = txn.RolledBack(err) // this was the only copy
		}
		return int64(revision), err
	}}
	for _, p := range parts[1:] {
		p.ID = id
		t.Stages = append(t.Stages, txn.Stage{Participant: participantName(p.info), Run: func(ctx context.Context) (int64, error) {
			prepared, err := call(ctx, c.router, p.info, func(c Cell) (hlc.Timestamp, error) { return c.Stage(ctx, p.Request) })
			return int64(prepared), err
		}})
	}
	return t
}

// A part is one cell's share of a request.
type part struct {
	info catalog.Cell
	cell.Request
	size int
}

// split puts the home first. That is the part that writes most, since its writes are logged only once.
func split(cells catalog.Cells, r cell.Request) []part {
	var parts []part
	for _, info := range cells {
		p := part{info: info, Request: r}
		n := 0
		for ; n < len(r.Writes) && info.Span.EndsAfter(r.Writes[n].Key); n++ {
			p.size += len(r.Writes[n].Key) + len(r.Writes[n].Value)
		}
		p.Reads, p.Writes, r.Writes = r.Reads.Clip(info.Span), r.Writes[:n], r.Writes[n:]
		if len(p.Reads)+len(p.Writes) > 0 {
			parts = append(parts, p)
		}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return b.size - a.size })
	return parts
}

// Claim asks the cells to keep younger transactions away from what r reads and
// writes, until a transaction of r's age has had its turn there.
func (c *Coordinator) Claim(ctx context.Context, r cell.Request, limit time.Duration) error {
	for _, p := range split(c.router.Cells(), r) {
		if err := tell(ctx, c.router, p.info, func(c Cell) error { return c.Claim(ctx, p.Request, limit) }); err != nil {
			return err
		}
	}
	return nil
}

// Close waits for decisions to be delivered until ctx ends. No Commit may run during or after it.
func (c *Coordinator) Close(ctx context.Context) { c.domain.Close(ctx) }
