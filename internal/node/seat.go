package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/codec"
	"github.com/picketdb/picket/internal/lease"
)

// patience is how long a request waits for a cell that has no writer.
const patience = 10 * time.Second

// A seat is the node's place for one cell: the writer that is open, or why there is none.
type seat struct {
	info catalog.Cell

	mu      sync.Mutex
	writer  *cell.Cell
	err     error
	changed chan struct{}
}

func newSeat(info catalog.Cell) *seat { return &seat{info: info, changed: make(chan struct{})} }

func (s *seat) set(writer *cell.Cell, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer, s.err = writer, err
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *seat) get() (writer *cell.Cell, changed <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer, s.changed, s.err
}

// reach returns a writer that has not stopped. It does not wait where waiting is unlikely to help.
func (s *seat) reach(ctx context.Context) (*cell.Cell, error) {
	var timeout <-chan time.Time
	for {
		writer, changed, err := s.get()
		if writer != nil {
			if err = writer.Err(); err == nil {
				return writer, nil
			}
		}
		if errors.Is(err, lease.ErrNotCellWriter) || errors.Is(err, ErrClosed) || codec.IsUnreadable(err) {
			return nil, err
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while cell %d was out of service: %w", context.Cause(ctx), s.info.ID, err)
		case <-timeout:
			return nil, fmt.Errorf("cell %d is out of service: %w", s.info.ID, err)
		}
	}
}
