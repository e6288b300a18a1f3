// Package node wires a process to a store: as the writer of its cells, or as a reader with no lease.
package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/codec"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/lease"
	"github.com/picketdb/picket/internal/mvcc"
	"github.com/picketdb/picket/txn"
)

var (
	// ErrClosed reports a call after Close.
	ErrClosed = errors.New("the database is closed")
	// ErrFuture reports a read at a revision that has not come yet.
	ErrFuture = errors.New("in the future")
)

// drainTime is how long Close waits for commits, and then for their delivery.
const drainTime = 5 * time.Second

// A Snapshot is the database at one revision.
type Snapshot interface {
	Revision() hlc.Timestamp
	// Get returns an item that is not Live if the key has no value.
	Get(ctx context.Context, key []byte) (mvcc.Item, error)
	// Scan returns the next page of a span that is not empty.
	Scan(ctx context.Context, q mvcc.Query) (mvcc.Page, error)
	Close() error
}

// Now asks for the latest snapshot, in place of a revision.
const Now hlc.Timestamp = -1

func futureError(at hlc.Timestamp) error { return fmt.Errorf("revision %d is %w", at, ErrFuture) }

// A Node is the writer of every cell of a database.
type Node struct {
	*Store
	holder      *lease.Holder
	seats       []*seat
	coordinator *coordinator.Coordinator
	renewing    *semaphore.Weighted // held while the coordinator takes a new epoch

	commits activity
	life    context.Context
	end     context.CancelFunc
	holding sync.WaitGroup
}

// Open takes every cell of a database, which it creates if there is none.
func Open(ctx context.Context, config Config) (*Node, error) {
	store, err := OpenStore(ctx, config)
	if err != nil {
		return nil, err
	}
	n := &Node{Store: store, renewing: semaphore.NewWeighted(1)}
	n.holder = &lease.Holder{Node: n.Name, ID: store.holder, Duration: n.Lease, Bucket: n.Bucket, Clock: n.clock}
	if n.folder != nil {
		n.holder.Machine = n.folder
	}
	for _, info := range n.Catalog.Cells {
		n.seats = append(n.seats, newSeat(info))
	}
	var epoch uint32
	if err = n.takeAll(ctx); err == nil {
		epoch, err = n.nextEpoch(ctx)
	}
	if err != nil {
		return nil, n.named(errors.Join(err, n.closeCells()))
	}
	n.coordinator = coordinator.New(n.Catalog.Settings, n.Name, epoch, n.clock, n, n.Logger)
	n.life, n.end = context.WithCancel(context.Background())
	for _, s := range n.seats {
		n.holding.Go(func() { n.hold(s) })
	}
	return n, nil
}

// nextEpoch stays above the guards too, in case the coordinator's object was lost.
func (n *Node) nextEpoch(ctx context.Context) (uint32, error) {
	var floor uint32
	for _, s := range n.seats {
		if writer, _, _ := s.get(); writer != nil {
			floor = max(floor, writer.Guarded(n.Name))
		}
	}
	return catalog.NextEpoch(ctx, n.Bucket, n.Name, n.holder.ID, floor)
}

// Cells implements coordinator.Router.
func (n *Node) Cells() catalog.Cells { return n.Catalog.Cells }

// Reach implements coordinator.Router.
func (n *Node) Reach(ctx context.Context, info catalog.Cell) (coordinator.Cell, error) {
	return n.Writer(ctx, info)
}

// Writer returns the open instance of a cell.
func (n *Node) Writer(ctx context.Context, info catalog.Cell) (*cell.Cell, error) {
	return n.seats[n.Cells().Index(info.Span.Start)].reach(ctx)
}

// Clock returns the node's clock.
func (n *Node) Clock() *hlc.Clock { return n.clock }

// Snapshot returns the database at a revision, or Now.
func (n *Node) Snapshot(ctx context.Context, at hlc.Timestamp) (Snapshot, error) {
	if n.commits.ended() {
		return nil, ErrClosed
	}
	// Another process may have been the writer meanwhile. The clock is above its revisions once the cells are back.
	for _, s := range n.seats {
		if _, err := s.reach(ctx); err != nil && !codec.IsUnreadable(err) {
			return nil, err
		}
	}
	now := n.clock.Now()
	if at == Now {
		at = now
	} else if at > now {
		return nil, futureError(at)
	}
	return coordinator.Snapshot{Router: n, At: at}, nil
}

// Commit commits r, which writes something. An error is either a txn.ErrRolledBack or a txn.ErrUnknown.
func (n *Node) Commit(ctx context.Context, r cell.Request) (hlc.Timestamp, error) {
	ctx, done, err := n.commits.begin(ctx)
	if err != nil {
		return 0, txn.RolledBack(err)
	}
	defer done()
	epoch := n.coordinator.Epoch()
	revision, err := n.coordinator.Commit(ctx, r)
	if errors.Is(err, context.Canceled) && n.commits.ended() {
		return 0, fmt.Errorf("%w: %w", err, ErrClosed)
	} else if !errors.Is(err, cell.ErrGuarded) {
		return revision, err
	}
	// A process of the same name has come and gone while this one was paused.
	if err := n.renewEpoch(ctx, epoch); err != nil {
		return 0, txn.RolledBack(err)
	}
	return n.coordinator.Commit(ctx, r)
}

func (n *Node) renewEpoch(ctx context.Context, refused uint32) error {
	if err := n.renewing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer n.renewing.Release(1)
	if n.coordinator.Epoch() != refused {
		return nil
	}
	epoch, err := n.nextEpoch(ctx)
	if err == nil {
		n.coordinator.SetEpoch(epoch)
	}
	return err
}

// Claim is coordinator.Coordinator's.
func (n *Node) Claim(ctx context.Context, r cell.Request, limit time.Duration) error {
	return n.coordinator.Claim(ctx, r, limit)
}

// Outcome is coordinator.Coordinator's.
func (n *Node) Outcome(ctx context.Context, id txn.ID) (txn.Decision, error) {
	if err := n.Catalog.CheckID(id); err != nil {
		return txn.Decision{}, n.named(err)
	}
	return n.coordinator.Outcome(ctx, id)
}

// Close lets commits finish, and releases the cells. Its failure loses nothing that was acknowledged.
func (n *Node) Close() error {
	if !n.commits.end(drainTime) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	n.coordinator.Close(ctx)
	n.end()
	n.holding.Wait()
	return n.named(n.closeCells())
}

// closeCells releases the first cell last, since whoever gets that one expects the rest to be free.
func (n *Node) closeCells() error {
	failures := make([]error, len(n.seats))
	closeSeat := func(i int) {
		s := n.seats[i]
		writer, _, _ := s.get()
		if s.set(nil, ErrClosed); writer != nil {
			failures[i] = cellError(s.info, n.closeCell(writer))
		}
	}
	var group sync.WaitGroup
	for i := range n.seats[1:] {
		group.Go(func() { closeSeat(i + 1) })
	}
	group.Wait()
	closeSeat(0)
	return errors.Join(errors.Join(failures...), n.close(n.holder.AllReleased()))
}
