package host

import (
	"context"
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

	mu     sync.Mutex
	writer *cell.Cell
	err    error
}

func newLocalCell(info catalog.Cell, onSet func()) *LocalCell {
	life, retire := context.WithCancel(context.Background())
	return &LocalCell{Info: info, life: life, retire: retire, onSet: onSet}
}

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
