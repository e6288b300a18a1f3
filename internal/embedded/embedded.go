// Package embedded is the process that is the writer of every cell, and serves no other process.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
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
	life    context.Context
	end     context.CancelFunc
	holding sync.WaitGroup
}

// Open takes every cell of a database, which it creates if there is none.
func Open(ctx context.Context, config node.Config) (*Node, error) {
	store, err := node.OpenStore(ctx, config)
	if err != nil {
		return nil, err
	}
	n := new(Node)
	n.Host = host.New(store, host.NewLayout(store.Catalog.Cells), "", n)
	n.yielder = newYielder(n.Holder)
	// A mover gives out no revision, and the original of a backup that it moves may go on giving out its own.
	if err = n.takeAll(ctx); err == nil && n.Departure == "" {
		err = n.EndGaps(ctx)
	}
	if err == nil {
		err = n.TakeEpoch(ctx, 0)
	}
	if err != nil {
		return nil, n.Named(errors.Join(err, n.closeCells(kv.ErrClosed), n.Free()))
	}
	n.life, n.end = context.WithCancel(context.Background())
	n.startHolding()
	n.holding.Go(func() { n.RunCollector(n.life) })
	n.holding.Go(func() { n.WatchStore(n.life) })
	return n, nil
}

// Reach implements coordinator.Router.
func (n *Node) Reach(ctx context.Context, info catalog.Cell) (coordinator.Cell, error) {
	return n.Writer(ctx, info)
}

// Patience implements coordinator.Router.
func (*Node) Patience() time.Duration { return patience }

// Writer returns the open instance of a cell. It does not wait where waiting is unlikely to help.
func (n *Node) Writer(ctx context.Context, info catalog.Cell) (*cell.Cell, error) {
	var timeout <-chan time.Time
	s := n.LocalCell(info.ID)
	if s == nil {
		return nil, kv.ErrRerouted
	}
	for {
		changed := s.Changed.Next()
		writer, err := s.Serving()
		if err == nil || errors.As(err, new(*lease.HeldError)) || errors.Is(err, kv.ErrRerouted) ||
			errors.Is(err, kv.ErrClosed) || errors.Is(err, catalog.ErrMoved) || codec.IsUnreadable(err) {
			return writer, err
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while cell %d was out of service: %w", context.Cause(ctx), info.ID, err)
		case <-timeout:
			return nil, fmt.Errorf("cell %d is out of service: %w", info.ID, err)
		}
	}
}

// Snapshot needs no word with anyone.
func (n *Node) Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error) {
	if n.Draining() {
		return nil, kv.ErrClosed
	}
	// Another process may have been the writer meanwhile. The clock is above its revisions once the cells are back.
	if err := n.awaitWriters(ctx); err != nil {
		return nil, err
	}
	now := n.Clock().Now()
	if read.At == kv.Now {
		read.At = now
	} else if read.At > now {
		return nil, kv.FutureError(read.At)
	}
	snapshot := coordinator.Snapshot{Router: n, At: read.At}
	if read.Speculative {
		return &speculativeSnapshot{Snapshot: snapshot}, nil
	}
	return snapshot, nil
}

func (n *Node) awaitWriters(ctx context.Context) error {
	for _, info := range n.Cells() {
		if _, err := n.Writer(ctx, info); errors.Is(err, kv.ErrRerouted) {
			return n.awaitWriters(ctx)
		} else if err != nil && !codec.IsUnreadable(err) {
			return err
		}
	}
	return nil
}

// Split makes a cell start at a user's stored key, unless one does.
func (n *Node) Split(ctx context.Context, border []byte) error {
	_, err := coordinator.Call(ctx, n, border, func(info catalog.Cell, c coordinator.Cell) (struct{}, error) {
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
	return n.Named(errors.Join(n.closeCells(kv.ErrClosed), n.Free()))
}

// closeCells releases the first cell last, since whoever gets that one expects the rest to be free.
func (n *Node) closeCells(why error) error {
	seats := n.LocalCells()
	failures := make([]error, len(seats))
	closeSeat := func(i int) {
		s := seats[i]
		writer, _ := s.Get()
		s.Set(nil, why)
		if writer != nil {
			failures[i] = closeCell(s.Info, writer)
		}
	}
	var group sync.WaitGroup
	for i := range seats[1:] {
		group.Go(func() { closeSeat(i + 1) })
	}
	group.Wait()
	closeSeat(0)
	return errors.Join(failures...)
}
