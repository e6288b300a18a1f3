package host

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A Layout is the cells as this process knows them, each with its LocalCell. It lags behind the
// store until the process learns of a split. Reading it takes no lock.
type Layout struct {
	current  atomic.Pointer[layoutVersion]
	adopted  wait.Broadcast
	adopting sync.Mutex
	changes  atomic.Uint64
}

// A layoutVersion never changes.
type layoutVersion struct {
	cells  catalog.Cells
	locals []*LocalCell
	byID   map[uint64]*LocalCell
}

// NewLayout returns a layout in which no cell is open.
func NewLayout(cells catalog.Cells) *Layout {
	l := new(Layout)
	l.current.Store(new(layoutVersion))
	l.Adopt(cells)
	return l
}

// Cells are in the order of their keys.
func (l *Layout) Cells() catalog.Cells { return l.current.Load().cells }

// Version orders the layouts of one database. Cells only ever split, so it is their number.
func (l *Layout) Version() uint32 { return uint32(len(l.Cells())) }

// LocalCells are in the order of the cells.
func (l *Layout) LocalCells() []*LocalCell { return l.current.Load().locals }

// LocalCell returns nil for a cell that has been split, or has not been learned of.
func (l *Layout) LocalCell(id uint64) *LocalCell { return l.current.Load().byID[id] }

// Retired reports whether a cell has left the layout, to make way for its children.
func (l *Layout) Retired(local *LocalCell) bool { return l.LocalCell(local.Info.ID) != local }

// Served yields the cells that this process serves at the moment, each with its instance.
func (l *Layout) Served() iter.Seq2[catalog.Cell, *cell.Cell] {
	return func(yield func(catalog.Cell, *cell.Cell) bool) {
		for _, local := range l.LocalCells() {
			writer, err := local.Serving()
			if err == nil && !yield(local.Info, writer) {
				return
			}
		}
	}
}

// Changes rises after each change of the cells, of a LocalCell's instance, or of whether that has stopped.
func (l *Layout) Changes() uint64 { return l.changes.Load() }

// NoteChange is what an instance calls when it has stopped.
func (l *Layout) NoteChange() { l.changes.Add(1) }

// NextLayout is closed when the cells next change. Take it before looking at them.
func (l *Layout) NextLayout() <-chan struct{} { return l.adopted.Next() }

// Adopt takes the cells, if they are later than those that it has.
func (l *Layout) Adopt(cells catalog.Cells) {
	l.adopting.Lock()
	defer l.adopting.Unlock()
	old := l.current.Load()
	if len(cells) <= len(old.cells) {
		return
	}
	next := &layoutVersion{cells: cells, byID: map[uint64]*LocalCell{}}
	for _, info := range cells {
		local := old.byID[info.ID]
		if local == nil {
			local = newLocalCell(info, l.NoteChange)
		}
		if invariant.Enabled {
			same := local.Info.Span.Covers(info.Span) && info.Span.Covers(local.Info.Span)
			invariant.Check(same, "cell %d has other keys in a later layout", info.ID)
		}
		next.locals = append(next.locals, local)
		next.byID[info.ID] = local
	}
	// The children come first, so that a request which is sent on from their parent finds them.
	l.current.Store(next)
	l.NoteChange()
	for _, local := range old.locals {
		if l.Retired(local) {
			local.retire()
			local.Changed.Wake()
		}
	}
	l.adopted.Wake()
}

// EachCell runs hold for every cell that there is or comes to be, until ctx ends, and waits for them.
// The context that hold gets also ends when its cell has been split.
func (l *Layout) EachCell(ctx context.Context, hold func(context.Context, *LocalCell)) {
	var group sync.WaitGroup
	defer group.Wait()
	started := map[uint64]bool{} // an id is never used again
	for {
		changed := l.NextLayout()
		for _, local := range l.LocalCells() {
			if started[local.Info.ID] {
				continue
			}
			started[local.Info.ID] = true
			group.Go(func() {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				defer context.AfterFunc(local.life, cancel)()
				hold(ctx, local)
			})
		}
		if err := wait.For(ctx, changed); err != nil {
			return
		}
	}
}
