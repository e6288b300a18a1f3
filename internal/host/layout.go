package host

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A LocalCell is the node's place for one cell: the writer that is open, or why there is none.
type LocalCell struct {
	Info    catalog.Cell
	Changed wait.Broadcast
	// Nudge tells whoever contends for the cell to look at it again.
	Nudge wait.Signal

	// life ends when the node learns of the cell's children.
	life   context.Context
	retire context.CancelFunc

	mu     sync.Mutex
	writer *cell.Cell
	err    error
}

// Set seats a writer, or says why there is none.
func (s *LocalCell) Set(writer *cell.Cell, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer, s.err = writer, err
	s.Changed.Wake()
}

// Get returns what was Set.
func (s *LocalCell) Get() (*cell.Cell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer, s.err
}

// Serving returns a writer that has not stopped, or an error.
func (s *LocalCell) Serving() (*cell.Cell, error) {
	writer, err := s.Get()
	switch {
	case s.life.Err() != nil:
		err = kv.ErrRerouted
	case writer != nil:
		err = writer.Err()
	case err == nil:
		err = kv.ErrNotCellWriter
	}
	if err != nil {
		return nil, err
	}
	return writer, nil
}

// Layout is the cells as the node knows them, each with its seat. It is out of date until a split is learned of.
type Layout struct {
	current atomic.Pointer[seating]
	// Reseated wakes when the cells change.
	Reseated wait.Broadcast
	adopting sync.Mutex
}

type seating struct {
	cells catalog.Cells
	seats []*LocalCell
	byID  map[uint64]*LocalCell
}

// Cells implements coordinator.Router.
func (g *Layout) Cells() catalog.Cells { return g.current.Load().cells }

// LocalCells are in the order of the cells.
func (g *Layout) LocalCells() []*LocalCell { return g.current.Load().seats }

// LocalCell returns nil for a cell that has been split, or has not been learned of.
func (g *Layout) LocalCell(id uint64) *LocalCell { return g.current.Load().byID[id] }

// Adopt takes the cells, if they are later than those that it has.
func (g *Layout) Adopt(cells catalog.Cells) {
	g.adopting.Lock()
	defer g.adopting.Unlock()
	old := cmp.Or(g.current.Load(), new(seating))
	if len(cells) <= len(old.cells) {
		return
	}
	next := &seating{cells: cells, byID: map[uint64]*LocalCell{}}
	for _, info := range cells {
		s := old.byID[info.ID]
		if s == nil {
			s = &LocalCell{Info: info, Nudge: wait.NewSignal()}
			s.life, s.retire = context.WithCancel(context.Background())
		}
		next.seats, next.byID[info.ID] = append(next.seats, s), s
	}
	g.current.Store(next)
	for id, s := range old.byID {
		if next.byID[id] == nil {
			s.retire()
			s.Changed.Wake()
		}
	}
	g.Reseated.Wake()
}

// EachCell runs hold for every seat that there is or comes to be, until ctx ends, and waits for them.
// The context that hold gets also ends when its cell has been split.
func (g *Layout) EachCell(ctx context.Context, hold func(context.Context, *LocalCell)) {
	var group sync.WaitGroup
	defer group.Wait()
	for started := map[*LocalCell]bool{}; ; {
		reseated := g.Reseated.Next()
		for _, s := range g.LocalCells() {
			if !started[s] {
				started[s] = true
				group.Go(func() {
					ctx, cancel := context.WithCancel(ctx)
					defer cancel()
					defer context.AfterFunc(s.life, cancel)()
					hold(ctx, s)
				})
			}
		}
		if wait.For(ctx, reseated) != nil {
			return
		}
	}
}
