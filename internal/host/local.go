package host

import (
	"context"
	"fmt"
	"sync"

	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A LocalCell is one cell as this process has it: the instance that is open here, or why there is none.
// Instances come and go. The LocalCell lasts until the process learns that the cell has been split.
type LocalCell struct {
	Info catalog.Cell
	// Changed wakes when Serving may have another answer.
	Changed wait.Broadcast

	// life ends when the process learns of the cell's children.
	life   context.Context
	retire context.CancelFunc
	onSet  func()

	// demanded ends at the first Demand, and tried at the first Set, or with life.
	demanded, tried  context.Context
	demand, endTrial context.CancelFunc

	mu     sync.Mutex
	writer *cell.Cell
	err    error
}

func newLocalCell(info catalog.Cell, onSet func()) *LocalCell {
	life, retire := context.WithCancel(context.Background())
	l := &LocalCell{Info: info, life: life, retire: retire, onSet: onSet}
	l.demanded, l.demand = context.WithCancel(context.Background())
	l.tried, l.endTrial = context.WithCancel(life)
	return l
}

// Demand asks for a cell that is loaded only once it is used. It returns when
// the first try has ended, either way, or the cell has been split. It fails only if ctx ends.
func (l *LocalCell) Demand(ctx context.Context) error {
	select {
	case <-l.tried.Done():
		return nil
	default:
	}
	l.demand()
	if cause := wait.For(ctx, l.tried.Done()); cause != nil {
		return fmt.Errorf("%w while cell %d was being loaded", cause, l.Info.ID)
	}
	return nil
}

// Demanded is closed once a Demand has had to wait.
func (l *LocalCell) Demanded() <-chan struct{} { return l.demanded.Done() }

// Set records the open instance, or else why there is none.
func (l *LocalCell) Set(writer *cell.Cell, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if invariant.Enabled {
		// The first would be forgotten, never closed, and would keep its lease for good.
		invariant.Check(writer == nil || l.writer == nil || l.writer == writer, "cell %d has two open instances in one process", l.Info.ID)
	}
	l.writer = writer
	l.err = err
	l.onSet()
	l.Changed.Wake()
	l.endTrial()
}

// Get returns what was Set. The instance may have stopped since.
func (l *LocalCell) Get() (*cell.Cell, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writer, l.err
}

func (l *LocalCell) isOpen() bool {
	writer, _ := l.Get()
	return writer != nil
}

// Serving returns an instance that has not stopped, or why there is none.
func (l *LocalCell) Serving() (*cell.Cell, error) {
	writer, err := l.Get()
	switch {
	case l.life.Err() != nil:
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
