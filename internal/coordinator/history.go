package coordinator

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// History returns a page of the writes in a span that is not empty, above after and up to the snapshot.
func (s Snapshot) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	return s.HistoryExcept(ctx, keys, after, nil)
}

// HistoryExcept is History that does not ask some cells, whose writers have said that they have nothing for it.
func (s Snapshot) HistoryExcept(ctx context.Context, keys span.Span, after hlc.Timestamp, quiet map[uint64]bool) (kv.History, error) {
	var (
		mu      sync.Mutex
		byStart = map[string]kv.History{}
		pages   = []kv.History{{Through: s.At}}
	)
	cells := slices.DeleteFunc(slices.Clone(s.Router.Cells().Within(keys)), func(info catalog.Cell) bool { return quiet[info.ID] })
	err := callEach(ctx, s.Router, cells, keys, func(info catalog.Cell, c Cell) error {
		page, err := c.History(ctx, keys.Intersect(info.Span), after, s.At)
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			byStart[string(info.Span.Start)] = page
		}
		return err
	})
	if err != nil {
		return kv.History{}, err
	}
	for _, start := range slices.Sorted(maps.Keys(byStart)) {
		pages = append(pages, byStart[start])
	}
	return kv.MergeHistories(pages), nil
}

// Await returns when ctx ends, or sooner if a span that is not empty may have a write above after.
func Await(ctx context.Context, router Router, keys span.Span, after hlc.Timestamp) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var group sync.WaitGroup
	for _, info := range router.Cells().Within(keys) {
		group.Go(func() {
			defer stop()
			// A split or a failure wakes the caller too, whose History then sees to it.
			_ = tell(ctx, router, info, func(c Cell) error { return c.Await(ctx, keys.Intersect(info.Span), after) })
		})
	}
	group.Wait()
}
