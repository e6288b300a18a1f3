// Package host is what every writing process has: its cells, the loop that holds them, and its coordinator.
package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cell/commitlog"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/upgrade"
)

const (
	// drainTime is how long Drain waits for commits, and then for their delivery.
	drainTime = 5 * time.Second

	// maxPoll is the longest that a watch goes without moving on.
	maxPoll = 10 * time.Second

	// logBytes is how much of all its cells' logs a process holds that the bucket lacks. Past that, writes wait.
	logBytes = 128 << 20
	// So many slots of log bring on a checkpoint, where no successor is standing by. A directory's are quicker to replay.
	bucketSlots, directorySlots = 2048, 8192
)

// ErrStopping says why a process that is closing serves no request.
var ErrStopping = errors.New("it is stopping")

// A Host is what every writer has, whether it holds all cells or shares them with a cluster.
type Host struct {
	*node.Store
	Holder *lease.Holder
	*Layout

	router      coordinator.Router
	coordinator *coordinator.Coordinator
	renewing    *semaphore.Weighted // held while the coordinator takes a new epoch
	commits     wait.Activity
	budget      *commitlog.Budget
	pacer       *commitlog.Pacer // nil for a directory, whose writes are not billed
	losses      losses
}

// LeaseConfig describes a process that serves no other.
func LeaseConfig(store *node.Store) lease.Config {
	return lease.Config{
		Node: store.Name, ID: store.HolderID(), Lease: store.Lease, Format: store.Catalog.Format,
		Bucket: store.Bucket, Clock: store.Clock(), Machine: store.Machine, Logger: store.Logger,
	}
}

// New makes no request.
func New(store *node.Store, layout *Layout, holder *lease.Holder, router coordinator.Router) *Host {
	h := &Host{
		Store: store, Holder: holder, Layout: layout, router: router, renewing: semaphore.NewWeighted(1), budget: commitlog.NewBudget(logBytes),
	}
	if !store.InDirectory() {
		h.pacer = commitlog.NewPacer(store.PutBudget)
	}
	// A cell that gave up on the bucket could not be opened again before that is back, and would serve no read meanwhile.
	store.WaitForBucket(holder.Duration())
	h.coordinator = coordinator.New(h.Catalog.Settings, h.Name, 0, h.Clock(), router, h.Logger)
	return h
}

// Coordinator commits nothing before TakeEpoch or NameRun.
func (h *Host) Coordinator() *coordinator.Coordinator { return h.coordinator }

// TakeEpoch moves the coordinator past an epoch, unless it has left that one. It
// stays above the guards too, in case the coordinator's object was lost.
func (h *Host) TakeEpoch(ctx context.Context, past uint32) error {
	if err := h.renewing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer h.renewing.Release(1)
	if h.coordinator.Epoch() != past {
		return nil
	}
	var floor uint32
	for _, local := range h.LocalCells() {
		if writer, _ := local.Get(); writer != nil {
			floor = max(floor, writer.Guarded(h.Name))
		}
	}
	epoch, err := catalog.NextEpoch(ctx, h.Bucket, h.Name, h.Holder.ID, floor)
	if err == nil {
		h.coordinator.SetEpoch(epoch)
	}
	return err
}

// NameRun stands in for TakeEpoch, before the coordinator is used. No other run
// of any process has the name, so there is none to be told apart from, or to be guarded against.
func (h *Host) NameRun(name string) {
	h.coordinator = coordinator.New(h.Catalog.Settings, name, 1, h.Clock(), h.router, h.Logger)
}

// Acquire takes a cell's lease. For any but the first, the tenure first makes sure that no embedded writer counts on having them all.
func (h *Host) Acquire(ctx context.Context, tenure *lease.Tenure, info catalog.Cell) (*lease.Lease, error) {
	if !info.IsFirst() {
		if err := tenure.Enter(ctx, h.firstLeaseKey); err != nil {
			return nil, err
		}
	}
	return tenure.Acquire(ctx, info.LeaseKey())
}

// firstLeaseKey does not go by the process's own layout, whose first cell may have been split: see TestTrapANodeEntersByAFirstCellThatHasBeenSplit.
func (h *Host) firstLeaseKey(ctx context.Context) (string, error) {
	layout, err := catalog.ReadLayout(ctx, h.Bucket)
	if err != nil {
		return "", err
	}
	return layout.Cells[0].LeaseKey(), nil
}

// CellConfig is for cell.Open.
func (h *Host) CellConfig() cell.Config {
	return cell.Config{
		Holder: h.Holder, Tables: h.Tables, Retention: time.Duration(h.Catalog.Retention),
		CheckpointBytes: h.CheckpointBytes, ReaderGrace: h.ReaderGrace, Logger: h.Logger, Hooks: cell.NoHooks,
		CheckpointSlots: h.CheckpointSlots, Budget: h.budget, Pacer: h.pacer, OnStop: h.NoteChange,
		Admit: func(ctx context.Context) error { return catalog.Stay(ctx, h.Bucket, h.Catalog.Database, h.Departure) },
	}
}

// CheckpointSlots is cell.Config's, for a process with no witnesses.
func (h *Host) CheckpointSlots() int {
	if h.InDirectory() {
		return directorySlots
	}
	return bucketSlots
}

// Commit implements kv.Transactor.
func (h *Host) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	ctx, done, err := h.commits.Begin(ctx)
	if err != nil {
		return 0, kernel.RolledBack(err)
	}
	defer done()
	if err := h.markAccounts(ctx, r); err != nil {
		return 0, kernel.RolledBack(err)
	}
	revision, err := h.commit(ctx, r)
	if errors.Is(err, context.Canceled) && h.commits.Ended() {
		err = fmt.Errorf("%w: %w", err, kv.ErrClosed)
	}
	return revision, err
}

// Attempt is coordinator.Coordinator's. A node that is closed gives no verdict, since others may commit the ID.
func (h *Host) Attempt(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	ctx, done, err := h.commits.Begin(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	if err := h.markAccounts(ctx, r); err != nil {
		return 0, err
	}
	return h.coordinator.Attempt(ctx, r)
}

// markAccounts comes before a commit, or a node could take the database for one with no logins: see TestTrapANodeStartsWithoutTheFirstCellAndLetsEveryoneIn.
func (h *Host) markAccounts(ctx context.Context, r kv.Request) error {
	if !r.ChangesAccounts() {
		return nil
	}
	return catalog.MarkAccountsUsed(ctx, h.Bucket)
}

func (h *Host) commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	epoch := h.coordinator.Epoch()
	revision, err := h.coordinator.Commit(ctx, r)
	if !kv.CoordinatorReplaced(err) {
		return revision, err
	}
	// A process of the same name has started since this one did.
	if err := h.TakeEpoch(ctx, epoch); err != nil {
		return 0, kernel.RolledBack(err)
	}
	return h.coordinator.Commit(ctx, r)
}

// Claim is coordinator.Coordinator's.
func (h *Host) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	return h.coordinator.Claim(ctx, r, limit)
}

// Outcome is coordinator.Coordinator's.
func (h *Host) Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	if err := h.Catalog.CheckID(id); err != nil {
		return kernel.Decision{}, h.Named(err)
	}
	return h.coordinator.Outcome(ctx, id)
}

// Await waits a while for a write in keys above after. It reports whether there may be one.
func (h *Host) Await(ctx context.Context, keys span.Span, after hlc.Timestamp) (woken bool) {
	ctx, cancel := context.WithTimeout(ctx, h.PollInterval())
	defer cancel()
	coordinator.Await(ctx, h.router, keys, after)
	return ctx.Err() == nil
}

// PollInterval is the longest that a watch waits. It is short, so that an idle one does not fall behind the retention.
func (h *Host) PollInterval() time.Duration {
	return min(maxPoll, time.Duration(h.Catalog.Retention)/4)
}

// Drain admits no more commits, and lets those that run finish. It returns false if it has been called before.
func (h *Host) Drain() bool {
	if !h.commits.End(drainTime) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	h.coordinator.Close(ctx)
	return true
}

// Draining reports whether Drain has been called.
func (h *Host) Draining() bool { return h.commits.Ended() }

// Free ends the node lease and closes the store, once every cell is closed.
func (h *Host) Free() error {
	if err := h.Holder.Resign(context.Background()); err != nil && h.Emptied().Err() == nil {
		h.Logger.Warn("the node lease is left to run out", "error", err)
	}
	return h.CloseWriter(h.Holder.Resigned())
}

// Upgrade is upgrade.Try, and logs a failure.
func (h *Host) Upgrade(ctx context.Context, oldAbout bool) {
	if err := upgrade.Try(ctx, h.Holder, oldAbout); err != nil && ctx.Err() == nil {
		h.Logger.Warn("the store keeps its format for now", "error", err)
	}
}

// CellError names the cell in an error from opening or closing it.
func CellError(info catalog.Cell, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kv.ErrNotCellWriter):
		return fmt.Errorf("cell %d is %w", info.ID, err)
	}
	return fmt.Errorf("cell %d: %w", info.ID, err)
}
