package reader

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell/follower"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A snapshot holds a reader's copy of each cell.
type snapshot struct {
	reader *Reader
	at     hlc.Timestamp
	layout catalog.Cells
	cells  []*follower.Snapshot
}

func (r *Reader) newSnapshot(at hlc.Timestamp) (kv.Snapshot, error) {
	s := &snapshot{reader: r, at: at, layout: r.cells}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.followers {
		held, err := f.Snapshot()
		if err != nil {
			return nil, errors.Join(err, s.free())
		}
		s.cells = append(s.cells, held)
	}
	r.open[s] = struct{}{}
	return s, nil
}

func (s *snapshot) Revision() hlc.Timestamp { return s.at }

func (s *snapshot) holding(key []byte) *follower.Snapshot {
	return s.cells[s.layout.Index(key)]
}

func (s *snapshot) Get(ctx context.Context, key []byte) (kv.Item, error) {
	ctx, done, err := s.reader.calls.Begin(ctx)
	if err != nil {
		return kv.Item{}, err
	}
	defer done()
	return s.holding(key).Get(ctx, key, s.at)
}

func (s *snapshot) Scan(ctx context.Context, q kv.Query) (kv.Page, error) {
	ctx, done, err := s.reader.calls.Begin(ctx)
	if err != nil {
		return kv.Page{}, err
	}
	defer done()
	return coordinator.ScanPage(s.layout, q, func(info catalog.Cell, q kv.Query) (kv.Page, error) {
		return s.holding(info.Span.Start).Scan(ctx, q, s.at)
	})
}

func (s *snapshot) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	ctx, done, err := s.reader.calls.Begin(ctx)
	if err != nil {
		return kv.History{}, err
	}
	defer done()
	var pages []kv.History
	for _, info := range s.layout.Within(keys) {
		page, err := s.holding(info.Span.Start).History(ctx, keys.Intersect(info.Span), after, s.at)
		if err != nil {
			return kv.History{}, err
		}
		pages = append(pages, page)
	}
	return kv.MergeHistories(pages), nil
}

// Missed implements Lagging.
func (s *snapshot) Missed(ctx context.Context, keys span.Span, earlier hlc.Timestamp) (missed []kv.Item, _ error) {
	holdings, _ := s.reader.shown.lookUp(earlier)
	below := *s
	below.at = min(earlier, s.at)
	for _, h := range holdings {
		part := keys.Intersect(h.Keys)
		for after := h.Closed; after < below.at && !part.Empty(); {
			page, err := below.History(ctx, part, after)
			if err != nil {
				return nil, err
			}
			missed, after = append(missed, slices.DeleteFunc(page.Writes, h.Has)...), page.Through
		}
	}
	slices.SortStableFunc(missed, func(a, b kv.Item) int { return cmp.Compare(a.Revision, b.Revision) })
	return missed, nil
}

func (s *snapshot) Close() error {
	s.reader.mu.Lock()
	defer s.reader.mu.Unlock()
	return s.free()
}

// free is called with the reader's mu held.
func (s *snapshot) free() (err error) {
	for _, held := range s.cells {
		err = errors.Join(err, held.Close())
	}
	s.cells = nil
	delete(s.reader.open, s)
	return err
}
