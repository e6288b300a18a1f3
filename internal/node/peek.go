package node

import (
	"context"
	"sync"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/mvcc"
)

// A peeking snapshot gets single keys ahead of the log.
type peeking struct {
	coordinator.Snapshot

	mu      sync.Mutex
	pending []*cell.Pending
}

func (s *peeking) Get(ctx context.Context, key []byte) (mvcc.Item, error) {
	return coordinator.Call(ctx, s.Router, key, func(_ catalog.Cell, c coordinator.Cell) (mvcc.Item, error) {
		item, pending, err := c.(*cell.Cell).Peek(ctx, key, s.At)
		if pending != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			if n := len(s.pending); n == 0 || *s.pending[n-1] != *pending {
				s.pending = append(s.pending, pending)
			}
		}
		return item, err
	})
}

// Peeked reports whether a snapshot peeks, and the writes that it has shown before they were durable. No read may be running.
func Peeked(s Snapshot) (bool, []*cell.Pending) {
	if s, ok := s.(*peeking); ok {
		return true, s.pending
	}
	return false, nil
}
