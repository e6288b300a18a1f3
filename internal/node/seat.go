package node

import (
	"sync"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/lease"
	"github.com/picketdb/picket/internal/wait"
)

// A Seat is the node's place for one cell: the writer that is open, or why there is none.
type Seat struct {
	Info    catalog.Cell
	Changed wait.Broadcast

	mu     sync.Mutex
	writer *cell.Cell
	err    error
}

// Set seats a writer, or says why there is none.
func (s *Seat) Set(writer *cell.Cell, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer, s.err = writer, err
	s.Changed.Wake()
}

// Get returns what was Set.
func (s *Seat) Get() (*cell.Cell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer, s.err
}

// Serving returns a writer that has not stopped, or an error.
func (s *Seat) Serving() (*cell.Cell, error) {
	writer, err := s.Get()
	switch {
	case writer != nil:
		err = writer.Err()
	case err == nil:
		err = lease.ErrNotCellWriter
	}
	if err != nil {
		return nil, err
	}
	return writer, nil
}
