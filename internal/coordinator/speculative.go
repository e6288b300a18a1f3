package coordinator

import (
	"cmp"
	"context"
	"sync"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A speculativeSnapshot may get a key whose write is not durable yet. That lets commits to a hot key share a PUT.
type speculativeSnapshot struct {
	Snapshot

	mu      sync.Mutex
	pending []kv.Pending
}

func (s *speculativeSnapshot) Get(ctx context.Context, key []byte) (kv.Item, error) {
	item, err := Call(ctx, s.Router, key, func(_ catalog.Cell, c Cell) (kv.Item, error) {
		item, pending, err := c.(*cell.Cell).GetSpeculative(ctx, key, s.At)
		if pending != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			if n := len(s.pending); n == 0 || s.pending[n-1] != pending {
				s.pending = append(s.pending, pending)
			}
		}
		return item, err
	})
	return item, cmp.Or(err, s.intact())
}

func (s *speculativeSnapshot) Scan(ctx context.Context, q kv.Query) (kv.Page, error) {
	page, err := s.Snapshot.Scan(ctx, q)
	return page, cmp.Or(err, s.intact())
}

func (s *speculativeSnapshot) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	history, err := s.Snapshot.History(ctx, keys, after)
	return history, cmp.Or(err, s.intact())
}

// intact follows each read. Once a write that was shown has been lost, other reads may lack the rest of its transaction.
func (s *speculativeSnapshot) intact() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pending := range s.pending {
		if err := pending.Lost(); err != nil {
			return err
		}
	}
	return nil
}

// Pending implements kv.SpeculativeSnapshot.
func (s *speculativeSnapshot) Pending() []kv.Pending { return s.pending }

var _ kv.SpeculativeSnapshot = (*speculativeSnapshot)(nil)

// Speculative returns the snapshot as a kv.SpeculativeSnapshot.
func (s Snapshot) Speculative() kv.Snapshot { return &speculativeSnapshot{Snapshot: s} }
