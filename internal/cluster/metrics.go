package cluster

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/txn"
)

// Metrics are one member's, in a registry of their own.
type Metrics struct {
	*prometheus.Registry
	commits           *prometheus.HistogramVec
	refreshes, fences prometheus.Counter
	clockOffset       prometheus.Gauge
}

func newMetrics(m *Member) *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	overCells := func(name, help string, count func(*cell.Cell) int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() (total float64) {
			for _, s := range m.Seats {
				if writer, err := s.Serving(); err == nil {
					total += float64(count(writer))
				}
			}
			return total
		})
	}
	overCells("picket_cells_held", "Cells of which this node is the writer.", func(*cell.Cell) int { return 1 })
	overCells("picket_stages_in_doubt", "Stages in this node's cells whose outcome it does not know yet.", (*cell.Cell).Stages)
	return &Metrics{
		Registry: registry,
		commits: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "picket_commit_duration_seconds", Help: "Commits that this node coordinated, by outcome.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 16),
		}, []string{"outcome"}),
		refreshes: with.NewCounter(prometheus.CounterOpts{
			Name: "picket_route_refreshes_total", Help: "Times that a lease was read to find a cell's writer. This is routine.",
		}),
		fences: with.NewCounter(prometheus.CounterOpts{
			Name: "picket_fences_total", Help: "Times that this node wrote to a cell and found that a later writer had fenced it.",
		}),
		clockOffset: with.NewGauge(prometheus.GaugeOpts{
			Name: "picket_clock_offset_seconds", Help: "How far this node's clock was ahead of the cluster's median, when last measured.",
		}),
	}
}

func (m *Metrics) observeCommit(took time.Duration, err error) {
	outcome := "committed"
	if errors.Is(err, txn.ErrRolledBack) {
		outcome = "rolled_back"
	} else if err != nil {
		outcome = "unknown"
	}
	m.commits.WithLabelValues(outcome).Observe(took.Seconds())
}
