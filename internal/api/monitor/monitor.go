// Package monitor has the metrics of a node with doors: those of its bucket, network and gRPC server,
// and those that etcd's dashboards and alerts read, under etcd's names.
package monitor

import (
	"crypto/tls"
	"math"
	"runtime"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/buildinfo"
	"github.com/picketdb/picket/internal/cluster/journal"
)

// A Monitor is made before its node, since it wraps the node's bucket and network.
type Monitor struct {
	registry *prometheus.Registry
	with     promauto.Factory
	journal  *journal.Journal

	bucket  bucketMetrics
	traffic trafficMetrics
	calls   callMetrics
}

// New also counts the requests to the bucket in a journal.
func New(j *journal.Journal) *Monitor {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &Monitor{registry: registry, with: with, journal: j, bucket: newBucketMetrics(with), traffic: newTrafficMetrics(with), calls: newCallMetrics(with)}
	m.info("picket_build_info", "The release that this node runs.", prometheus.Labels{"version": buildinfo.Version(), "goversion": runtime.Version()})
	m.info("etcd_server_version", "The version of etcd's protocol.", prometheus.Labels{"server_version": etcdapi.Version})
	return m
}

// Gather implements prometheus.Gatherer.
func (m *Monitor) Gather() ([]*dto.MetricFamily, error) { return m.registry.Gather() }

func (m *Monitor) info(name, help string, labels prometheus.Labels) {
	m.with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}).Set(1)
}

func (m *Monitor) gauge(name, help string, value func() float64) {
	m.with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
}

func (m *Monitor) counter(name, help string, count *atomic.Int64) {
	m.with.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(count.Load()) })
}

// seconds are the buckets of each histogram of times: from a millisecond to half a minute.
func seconds() []float64 { return prometheus.ExponentialBuckets(0.001, 2, 16) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// WatchBolt adds how many connections the Bolt door has.
func (m *Monitor) WatchBolt(connections func() int) {
	m.gauge("picket_bolt_connections", "Open connections to --bolt-listen.", func() float64 { return float64(connections()) })
}

// WatchCertificate adds when the node's certificate for clients runs out. A renewal on disk shows at the next scrape.
func (m *Monitor) WatchCertificate(clients *tls.Config) {
	if clients == nil || clients.GetCertificate == nil {
		return
	}
	m.gauge("picket_certificate_expiry_timestamp_seconds", "When the certificate of --cert-file runs out.", func() float64 {
		certificate, err := clients.GetCertificate(new(tls.ClientHelloInfo))
		if err != nil || certificate.Leaf == nil {
			return math.NaN()
		}
		return float64(certificate.Leaf.NotAfter.Unix())
	})
}
