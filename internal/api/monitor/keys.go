package monitor

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// A count reads every key. So the next comes only after restFactor times as long as it took, and leastRest at least.
	restFactor = 100
	leastRest  = 10 * time.Second
	// countPatience is how long a scrape waits for a count, and countTimeout how long that may take.
	countPatience, countTimeout = 500 * time.Millisecond, 10 * time.Minute
)

var keysMetric = prometheus.NewDesc("etcd_debugging_mvcc_keys_total", "The keys in the whole database, when they were last counted.", nil, nil)

// A keyCounter counts the users' keys, but only while someone scrapes.
type keyCounter struct {
	member *cluster.Member
	// asked is received from only while a count is due. It takes a channel, which is closed when that count is over.
	asked chan chan struct{}
	// last is nil before the first count.
	last atomic.Pointer[int64]
}

func newKeyCounter(member *cluster.Member) *keyCounter {
	return &keyCounter{member: member, asked: make(chan chan struct{})}
}

func (*keyCounter) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- keysMetric }

func (k *keyCounter) Collect(metrics chan<- prometheus.Metric) {
	counted := make(chan struct{})
	select {
	case k.asked <- counted:
		_ = wait.AtMost(context.Background(), counted, countPatience) // that context never ends
	default:
	}
	if count := k.last.Load(); count != nil {
		metrics <- prometheus.MustNewConstMetric(keysMetric, prometheus.GaugeValue, float64(*count))
	}
}

func (k *keyCounter) run(ctx context.Context) {
	for rest := time.Duration(0); wait.Sleep(ctx, rest) == nil; {
		select {
		case <-ctx.Done():
		case counted := <-k.asked:
			began := time.Now()
			err := k.count(ctx)
			close(counted)
			rest = max(leastRest, restFactor*time.Since(began))
			if err != nil {
				k.member.Logger.Debug("the keys were not counted", "error", err)
			}
			if err != nil && !errors.Is(err, context.DeadlineExceeded) {
				rest = leastRest // it has spent its time waiting
			}
		}
	}
}

func (k *keyCounter) count(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	// Otherwise the wait for a cell would be taken for work, and earn a rest of an hour.
	if err := k.member.Healthy(ctx); err != nil {
		return err
	}
	snapshot, err := k.member.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return err
	}
	count, err := kv.Count(ctx, snapshot, keyspace.Span(span.Span{}))
	if err == nil {
		k.last.Store(&count)
	}
	return err
}
