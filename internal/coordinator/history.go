package coordinator

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/mvcc"
	"github.com/picketdb/picket/internal/span"
)

const parallelHistories = 32

// History returns a page of the writes in a span that is not empty, above after and up to the snapshot.
func (s Snapshot) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (mvcc.History, error) {
	cells := s.Router.Cells().Within(keys)
	pages := make([]mvcc.History, len(cells))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelHistories)
	for i, info := range cells {
		group.Go(func() (err error) {
			pages[i], err = Call(ctx, s.Router, info, func(c Cell) (mvcc.History, error) {
				return c.History(ctx, keys.Intersect(info.Span), after, s.At)
			})
			return err
		})
	}
	err := group.Wait()
	return mvcc.MergeHistories(pages), err
}

// Await returns when ctx ends, or sooner if a span that is not empty may have a write above after.
func Await(ctx context.Context, router Router, keys span.Span, after hlc.Timestamp) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var group sync.WaitGroup
	for _, info := range router.Cells().Within(keys) {
		group.Go(func() {
			defer stop()
			// A failure wakes the caller too, whose History then reports it.
			_ = tell(ctx, router, info, func(c Cell) error { return c.Await(ctx, keys.Intersect(info.Span), after) })
		})
	}
	group.Wait()
}
