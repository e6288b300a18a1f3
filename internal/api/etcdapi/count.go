package etcdapi

import (
	"context"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// Each page of a list says how many keys are left, and counting them afresh would be
// quadratic. So the last count is kept, and only the keys since then are counted.
const rememberedCounts = 1024

type countKey struct {
	at  hlc.Timestamp
	end string
}

// A countMark says that there are so many keys from start to the end.
type countMark struct {
	start string
	count int64
}

func (a *API) count(ctx context.Context, snapshot kv.Snapshot, s span.Span) (int64, error) {
	if s.Empty() {
		return 0, nil
	}
	key := countKey{snapshot.Revision(), string(s.End)}
	mark, found := a.counts.Get(key)
	resumes := found && mark.start <= string(s.Start)
	counted := s
	if resumes {
		counted = span.Span{Start: []byte(mark.start), End: s.Start}
	}
	count, err := kv.Count(ctx, snapshot, counted)
	if err != nil {
		return 0, err
	}
	if resumes {
		count = mark.count - count
	}
	a.counts.Add(key, countMark{string(s.Start), count})
	return count, nil
}
