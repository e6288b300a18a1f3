package etcdapi

import (
	"bytes"
	"context"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// Each page of a list says how many keys are left, and counting them afresh would be
// quadratic. So the last count is kept, and only the keys since then are counted.
const rememberedCounts = 1024

// A countKey names a list by its revision, and by the border toward which its pages go.
type countKey struct {
	at      hlc.Timestamp
	goal    string
	reverse bool
}

// A countMark says that there are so many keys in a span.
type countMark struct {
	keys  span.Span
	count int64
}

func (a *API) count(ctx context.Context, snapshot kv.Snapshot, s span.Span, reverse bool) (int64, error) {
	if s.Empty() {
		return 0, nil
	}
	key := countKey{snapshot.Revision(), string(s.End), reverse}
	if reverse {
		key.goal = string(s.Start)
	}
	mark, found := a.counts.Get(key)
	resumes := found && mark.keys.Covers(s)
	counted := s
	switch {
	case !resumes:
	case s.Covers(mark.keys):
		return mark.count, nil
	case reverse:
		counted = span.Span{Start: s.End, End: mark.keys.End}
	default:
		counted = span.Span{Start: mark.keys.Start, End: s.Start}
	}
	count, err := kv.Count(ctx, snapshot, counted)
	if err != nil {
		return 0, err
	}
	if resumes {
		count = mark.count - count
	}
	a.counts.Add(key, countMark{span.Span{Start: bytes.Clone(s.Start), End: bytes.Clone(s.End)}, count})
	return count, nil
}
