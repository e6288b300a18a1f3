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
	key, from, sign, counted := countKey{snapshot.Revision(), string(s.End)}, int64(0), int64(1), s
	if mark, ok := a.counts.Get(key); ok && mark.start <= string(s.Start) {
		from, sign, counted = mark.count, -1, span.Span{Start: []byte(mark.start), End: s.Start}
	}
	for q := (kv.Query{Span: counted, CountOnly: true, Limit: lastPage}); !q.Span.Empty(); {
		page, err := snapshot.Scan(ctx, q)
		if err != nil {
			return 0, err
		}
		if from += sign * page.Count; page.Rest == nil {
			break
		}
		q.Span = *page.Rest
	}
	a.counts.Add(key, countMark{string(s.Start), from})
	return from, nil
}
