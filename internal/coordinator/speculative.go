package coordinator

import (
	"context"

	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// Speculative returns the snapshot as a kv.SpeculativeSnapshot.
func (s Snapshot) Speculative() kv.Snapshot { return &kv.SpeculativeSnapshot{Speculator: s} }

// GetSpeculative implements kv.Speculator.
func (s Snapshot) GetSpeculative(ctx context.Context, key []byte) (item kv.Item, source kv.Source, err error) {
	item, err = Call(ctx, s.Router, key, func(_ catalog.Cell, c Cell) (item kv.Item, err error) {
		item, source, err = c.GetSpeculative(ctx, key, s.At)
		return item, err
	})
	return item, source, err
}

// CheckSource implements kv.Speculator.
func (s Snapshot) CheckSource(ctx context.Context, source kv.Source, wait bool) (durable bool, err error) {
	return Call(ctx, s.Router, source.Key, func(_ catalog.Cell, c Cell) (bool, error) { return c.CheckSource(ctx, source, wait) })
}
