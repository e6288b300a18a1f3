package kv

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
)

// A Source is the writer that has answered a speculative read. The zero Source stands for a read that was not one.
type Source struct {
	// Key is one that it has read, and leads to the cell.
	Key         []byte
	Cell, Epoch uint64
	// Pending is the timestamp of the last record that it has shown before that was durable, or 0.
	Pending hlc.Timestamp
}

// SameWriter reports whether two sources are one instance of a cell.
func (s Source) SameWriter(other Source) bool { return s.Cell == other.Cell && s.Epoch == other.Epoch }

// SourcesWithin returns those that have answered for a key in s.
func SourcesWithin(sources []Source, s span.Span) []Source {
	outside := func(source Source) bool { return !s.Contains(source.Key) }
	if !slices.ContainsFunc(sources, outside) {
		return sources
	}
	return slices.DeleteFunc(slices.Clone(sources), outside)
}

// A Speculator is a snapshot whose writers can show writes that are on their way to the log.
type Speculator interface {
	Snapshot
	GetSpeculative(ctx context.Context, key []byte) (Item, Source, error)
	// CheckSource reports whether what a source has shown is durable, and with wait set waits for that.
	// It returns an ErrConflict if it may never be.
	CheckSource(ctx context.Context, source Source, wait bool) (durable bool, err error)
}

// A SpeculativeSnapshot shows writes that are still on their way to the log, so that commits to a hot key can share a PUT.
// Nothing that it shows may reach a user before Await, or a commit with its Sources. A crash could otherwise take it back.
type SpeculativeSnapshot struct {
	Speculator

	mu      sync.Mutex
	sources []Source // one for each writer
}

// Get may show a write that is not durable.
func (s *SpeculativeSnapshot) Get(ctx context.Context, key []byte) (Item, error) {
	item, source, err := s.GetSpeculative(ctx, key)
	if err == nil && source.Epoch != 0 {
		s.note(source)
	}
	return item, cmp.Or(err, s.check(ctx, source, false))
}

// Scan shows only what is durable.
func (s *SpeculativeSnapshot) Scan(ctx context.Context, q Query) (Page, error) {
	page, err := s.Speculator.Scan(ctx, q)
	return page, cmp.Or(err, s.check(ctx, Source{}, false))
}

// History shows only what is durable.
func (s *SpeculativeSnapshot) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (History, error) {
	history, err := s.Speculator.History(ctx, keys, after)
	return history, cmp.Or(err, s.check(ctx, Source{}, false))
}

// Await returns once all that the snapshot has shown is durable, or an ErrConflict if it may never be.
func (s *SpeculativeSnapshot) Await(ctx context.Context) error { return s.check(ctx, Source{}, true) }

// Sources returns the writers that have answered its reads.
func (s *SpeculativeSnapshot) Sources() []Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sources)
}

func (s *SpeculativeSnapshot) note(source Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.sources, source.SameWriter); i >= 0 {
		s.sources[i].Pending = max(s.sources[i].Pending, source.Pending)
		return
	}
	source.Key = slices.Clone(source.Key)
	s.sources = append(s.sources, source)
}

// check follows each read. Once a write that was shown has been lost, other reads may lack the rest of its
// transaction. The writer that has just answered needs no asking, since it would not have after losing a write.
func (s *SpeculativeSnapshot) check(ctx context.Context, answered Source, wait bool) error {
	for _, source := range s.pending(answered) {
		durable, err := s.CheckSource(ctx, source, wait)
		if err != nil {
			return err
		}
		if durable {
			s.settle(source)
		}
	}
	return nil
}

func (s *SpeculativeSnapshot) pending(except Source) (pending []Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.sources {
		if source.Pending != 0 && !source.SameWriter(except) {
			pending = append(pending, source)
		}
	}
	return pending
}

func (s *SpeculativeSnapshot) settle(durable Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := &s.sources[slices.IndexFunc(s.sources, durable.SameWriter)]
	if known.Pending <= durable.Pending {
		known.Pending = 0
	}
}
