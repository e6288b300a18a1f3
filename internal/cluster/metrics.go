package cluster

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/tables"
)

// Metrics are one member's, in a registry of their own.
type Metrics struct {
	*prometheus.Registry
	// Commits are those that this member coordinates.
	Commits struct{ Pending, Committed, Unknown atomic.Int64 }

	commits                      *prometheus.HistogramVec
	refreshes, fences, takeovers prometheus.Counter
	byReplicas, byBucket         prometheus.Counter
	badLogins                    prometheus.Counter
}

func newMetrics(layout *host.Layout, caches *tables.Env, clockSync *membership.ClockSync) *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	overCells := func(name, help string, count func(*cell.Cell) int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() (total float64) {
			for _, writer := range layout.Served() {
				total += float64(count(writer))
			}
			return total
		})
	}
	overCells("picket_cells_held", "Cells of which this node is the writer.", func(*cell.Cell) int { return 1 })
	overCells("picket_stages_in_doubt", "Stages in this node's cells whose outcome it does not know yet.",
		func(c *cell.Cell) int { return len(c.Stages()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "picket_cells_waiting", Help: "Cells that this node cannot open, since too few of their replicas are in reach."},
		func() float64 { return float64(len(waitingCells(layout))) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "picket_clock_offset_seconds", Help: "How far this node's clock was ahead of the cluster's median, when last measured."},
		func() float64 { return clockSync.Ahead().Seconds() })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "picket_block_cache_hits_total", Help: "Blocks of tables that were found in memory."},
		func() float64 {
			hits, _ := caches.BlockReads()
			return float64(hits)
		})
	with.NewCounterFunc(prometheus.CounterOpts{Name: "picket_block_cache_misses_total", Help: "Blocks of tables that were read from the disk or the bucket."},
		func() float64 {
			_, misses := caches.BlockReads()
			return float64(misses)
		})
	registry.MustRegister(viewCollector{layout})
	batches := with.NewCounterVec(prometheus.CounterOpts{
		Name: "picket_batches_acknowledged_total", Help: "Batches of this node's cells, by which made them durable first: replicas or the bucket.",
	}, []string{"by"})
	return &Metrics{
		Registry: registry, byReplicas: batches.WithLabelValues("replicas"), byBucket: batches.WithLabelValues("bucket"),
		takeovers: with.NewCounter(prometheus.CounterOpts{
			Name: "picket_primaries_deposed_total", Help: "Times that this node ended the lease of a node that was silent, or had died on this machine.",
		}),
		commits: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "picket_commit_duration_seconds", Help: "Commits that this node coordinated, by outcome.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 16),
		}, []string{"outcome"}),
		refreshes: with.NewCounter(prometheus.CounterOpts{
			Name: "picket_route_refreshes_total", Help: "Times that a lease was read to find a cell's writer. This is routine.",
		}),
		badLogins: with.NewCounter(prometheus.CounterOpts{Name: "picket_logins_refused_total", Help: "Logins with a wrong name or password."}),
		fences: with.NewCounter(prometheus.CounterOpts{
			Name: "picket_fences_total", Help: "Times that this node wrote to a cell and found that a later writer had fenced it.",
		}),
	}
}

func (m *Metrics) observeCommit(took time.Duration, err error) {
	var outcome string
	switch {
	case err == nil:
		outcome = "committed"
		m.Commits.Committed.Add(1)
	case errors.Is(err, kernel.ErrRolledBack):
		outcome = "rolled_back"
	default:
		outcome = "unknown"
		m.Commits.Unknown.Add(1)
	}
	m.commits.WithLabelValues(outcome).Observe(took.Seconds())
}

func (m *Metrics) observeBatch(byReplicas bool) {
	if byReplicas {
		m.byReplicas.Inc()
	} else {
		m.byBucket.Inc()
	}
}

var (
	viewMetric = prometheus.NewDesc("picket_view_members", "Replicas in the view of a cell that this node writes, or 0 while the bucket acknowledges its commits.",
		[]string{"cell"}, nil)
	lagMetric = prometheus.NewDesc("picket_bucket_lag_seconds", "The age of the oldest batch that the bucket lacks, of a cell that this node writes.",
		[]string{"cell"}, nil)
)

// viewCollector reports on the cells that the member holds at the moment.
type viewCollector struct{ layout *host.Layout }

func (viewCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- viewMetric
	descriptions <- lagMetric
}

func (c viewCollector) Collect(metrics chan<- prometheus.Metric) {
	for _, local := range c.layout.LocalCells() {
		writer, _ := local.Get()
		if writer == nil {
			continue
		}
		replication := writer.Replication()
		var members int
		if replication.View != nil {
			members = len(replication.View.Members)
		}
		id := fmt.Sprint(local.Info.ID)
		metrics <- prometheus.MustNewConstMetric(viewMetric, prometheus.GaugeValue, float64(members), id)
		metrics <- prometheus.MustNewConstMetric(lagMetric, prometheus.GaugeValue, replication.Lag.Seconds(), id)
	}
}
