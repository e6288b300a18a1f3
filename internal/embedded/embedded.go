// Package embedded is the process that is the writer of every cell, and serves no other process.
package embedded

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
)

// patience is how long a request waits for a cell that has no writer.
const patience = 10 * time.Second

// A Node is the writer of every cell of a database.
type Node struct {
	*host.Host
	yielder *yielder
	serving atomic.Pointer[serving]
	life    context.Context
	end     context.CancelFunc
	holding sync.WaitGroup

	// claim is the first cell's lease, if Open found it marked as whole. It is nil if Open has loaded every cell.
	claim *lease.Lease
	// first is the lease that was last taken on the first cell, and unused is the claim until that cell is loaded.
	first, unused atomic.Pointer[lease.Lease]
	// loaded is closed once cells no longer wait to be used.
	loaded chan struct{}
}

// Open makes the process the writer of every cell of a database, which it creates if there is none.
// If the first cell's lease can stand for them all, it takes only that, and each cell is loaded when it is first used.
func Open(ctx context.Context, config node.Config) (*Node, error) { return open(ctx, config, true) }

// OpenAll is Open that has loaded every cell when it returns, and so has fenced all their earlier writers.
func OpenAll(ctx context.Context, config node.Config) (*Node, error) { return open(ctx, config, false) }

func open(ctx context.Context, config node.Config, lazy bool) (*Node, error) {
	store, first, err := openStore(ctx, config)
	if err != nil {
		return nil, err
	}
	n := &Node{loaded: make(chan struct{})}
	n.Host = host.New(store, host.NewLayout(store.Catalog.Cells), lease.NewHolder(host.LeaseConfig(store)), n)
	n.yielder = newYielder(n.Holder)
	deadline := time.Now().Add(n.LeaseWait)
	if lazy && n.mayClaim() {
		err = n.tryClaim(ctx, first, deadline)
	}
	if err == nil && n.claim == nil {
		err = n.takeAll(ctx, deadline)
	}
	if err == nil {
		err = n.SettleRetention(ctx)
	}
	if err == nil {
		n.Upgrade(ctx, false)
	}
	// A mover gives out no revision, and the original of a backup that it moves may go on giving out its own.
	if err == nil && n.Departure == "" {
		err = n.EndGaps(ctx)
	}
	if err == nil && n.claim == nil {
		err = n.TakeEpoch(ctx, 0)
	}
	if err != nil {
		return nil, n.Named(errors.Join(err, n.closeCells(kv.ErrClosed), n.Free()))
	}
	n.life, n.end = context.WithCancel(context.Background())
	n.startHolding()
	n.holding.Go(n.loadLater)
	n.holding.Go(func() { n.RunCollector(n.life) })
	n.holding.Go(func() { n.WatchStore(n.life) })
	n.holding.Go(func() {
		for n.Holder.KeepsFormat1() && wait.Sleep(n.life, n.Lease) == nil {
			n.Upgrade(n.life, false)
		}
	})
	return n, nil
}

// startHolding returns once every open cell has its Hold. A cell that was split before that would
// get none, so its writer would never be closed, and would keep its lease for good.
func (n *Node) startHolding() {
	started := wait.NewSignal()
	n.holding.Go(func() {
		n.EachCell(n.life, func(ctx context.Context, local *host.LocalCell) {
			started.Raise()
			n.awaitDemand(ctx, local)
			n.Hold(ctx, local, policy{node: n, local: local}, node.DefaultHeartbeat)
		})
	})
	<-started // EachCell reads the whole layout before it runs any hold
}

// Reach implements coordinator.Router.
func (n *Node) Reach(ctx context.Context, info catalog.Cell) (coordinator.Cell, error) {
	if local := n.LocalCell(info.ID); local != nil {
		if err := local.Demand(ctx); err != nil {
			return nil, err
		}
	}
	return n.AwaitWriter(ctx, info, host.Search{Patience: patience, Look: lookNowhere})
}

// Patience implements coordinator.Router.
func (*Node) Patience() time.Duration { return patience }

// lookNowhere leaves a request to wait for this process's own writer, unless the cell is not on its way back.
func lookNowhere(_ catalog.Cell, own error) host.Lead {
	_, held := errors.AsType[*lease.HeldError](own)
	return host.Lead{Err: own, Final: held || errors.Is(own, kv.ErrClosed) || errors.Is(own, catalog.ErrMoved)}
}

// Writer is Reach for a caller that needs the instance itself.
func (n *Node) Writer(ctx context.Context, info catalog.Cell) (*cell.Cell, error) {
	reached, err := n.Reach(ctx, info)
	if err != nil {
		return nil, err
	}
	return reached.(*cell.Cell), nil
}

// Snapshot takes its timestamp from the clock alone, since no other process commits.
func (n *Node) Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error) {
	if n.Draining() {
		return nil, kv.ErrClosed
	}
	// With no claim, another process may have been the writer meanwhile. The clock is above its revisions once the cells are back.
	if !n.claimed() {
		if err := n.awaitWriters(ctx); err != nil {
			return nil, err
		}
	}
	now := n.Clock().Now()
	if read.At == kv.Now {
		read.At = now
	} else if read.At > now {
		return nil, kv.FutureError(read.At)
	}
	snapshot := coordinator.Snapshot{Router: n, At: read.At}
	if read.Speculative {
		return snapshot.Speculative(), nil
	}
	return snapshot, nil
}

// A serving says that every cell served, under one authority, when the layout had had so many changes.
type serving struct {
	authority authority.Authority
	changes   uint64
}

// awaitWriters returns once every cell serves, but for those that cannot be read: the others stay of use.
// While nothing changes, it does not ask each of them: see TestAViewDoesNotAskEachCell.
func (n *Node) awaitWriters(ctx context.Context) error {
	changes := n.Changes()
	if s := n.serving.Load(); s != nil && s.changes == changes && s.authority.Check(0) == nil {
		return nil
	}
	if err := n.loadAll(ctx); err != nil {
		return err
	}
	var writers []*cell.Cell
	for _, info := range n.Cells() {
		writer, err := n.Writer(ctx, info)
		switch {
		case err == nil:
			writers = append(writers, writer)
		case errors.Is(err, kv.ErrRerouted):
			return n.awaitWriters(ctx)
		case !codec.IsUnreadable(err):
			return err
		}
	}
	if shared := cell.SharedAuthority(writers); shared != nil && len(writers) > 0 {
		n.serving.Store(&serving{shared, changes})
	}
	return nil
}

// Split makes a cell start at a user's stored key, unless one does.
func (n *Node) Split(ctx context.Context, border []byte) error {
	_, err := coordinator.Call(ctx, n, border, func(info catalog.Cell, c coordinator.Cell) (struct{}, error) {
		if err := n.narrowBefore(ctx, info); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, n.SplitCell(ctx, info, c.(*cell.Cell), border)
	})
	if err != nil {
		return err
	}
	return n.awaitWriters(ctx)
}

// Reveal has nothing to wait for: no other process takes snapshots from a clock.
func (*Node) Reveal(context.Context, hlc.Timestamp) error { return nil }

// Watch returns the next page of history.
func (n *Node) Watch(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	n.Await(ctx, keys, after)
	now, err := n.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return kv.History{}, err
	}
	return coordinator.Snapshot{Router: n, At: now.Revision()}.History(ctx, keys, after)
}

// Close lets commits finish, and releases the cells. Its failure loses nothing that was acknowledged.
func (n *Node) Close() error {
	if !n.Drain() {
		return nil
	}
	n.end()
	n.holding.Wait()
	n.leaveMark()
	return n.Named(errors.Join(n.closeCells(kv.ErrClosed), n.Free()))
}

// closeCells releases the first cell last, since whoever gets that one expects the rest to be free.
func (n *Node) closeCells(why error) error {
	locals := n.LocalCells()
	failures := make([]error, len(locals))
	var group sync.WaitGroup
	for i := 1; i < len(locals); i++ {
		group.Go(func() { failures[i] = closeCell(locals[i], why) })
	}
	group.Wait()
	failures[0] = closeCell(locals[0], why)
	if unused := n.takeUnused(); unused != nil {
		failures = append(failures, host.CellError(locals[0].Info, unused.Release(context.Background())))
	}
	return errors.Join(failures...)
}

// closeCell closes a cell's instance, if it has one, and has its requests told why.
func closeCell(local *host.LocalCell, why error) error {
	writer, _ := local.Get()
	local.Set(nil, why)
	if writer == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), host.CloseTimeout)
	defer cancel()
	return host.CellError(local.Info, writer.Close(ctx))
}
