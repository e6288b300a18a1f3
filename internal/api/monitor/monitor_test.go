package monitor

import (
	"context"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cluster/journal"
)

func TestOnlyWhatTheBucketFailsCountsAsAnError(t *testing.T) {
	m := New(new(journal.Journal))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	overdue, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	for _, c := range []struct {
		ctx    context.Context
		err    error
		counts float64
	}{
		{t.Context(), nil, 0},
		{t.Context(), bucket.ErrNotFound, 0},
		{t.Context(), bucket.ErrCondition, 0},
		{cancelled, context.Canceled, 0},
		{overdue, context.DeadlineExceeded, 1},
		{t.Context(), bucket.ErrNoReply, 1},
		{t.Context(), bucket.ErrSlowDown, 1},
	} {
		failures := m.bucket.failures.WithLabelValues(string(bucket.KindPut))
		before := testutil.ToFloat64(failures)
		m.beginRequest(c.ctx, bucket.KindPut, "key")(c.err)
		require.InDelta(t, c.counts, testutil.ToFloat64(failures)-before, 0, c.err)
	}
}
