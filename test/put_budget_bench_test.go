package test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/tools/bench"
)

// BenchmarkPutBudget has 512 etcd clients put to 16 cells of a node with --put-budget 100. It counts PUTs of every kind.
func BenchmarkPutBudget(b *testing.B) {
	const cells = 16
	proxy := startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
	load := bench.Default
	load.Clients = 512
	var borders []string
	for cell := 1; cell < cells; cell++ {
		borders = append(borders, string(load.Key(cell*load.Keys/cells)))
	}
	flags := []string{"--put-budget", "100", "--split-at", strings.Join(borders, ",")}
	n := &node{cli: newCLI(b, s3Store), name: "n1", address: freeAddress(b), flags: flags}
	n.start()
	n.await("/health")
	clients := picketSide(b, cluster{n})

	proxy.takeTraffic()
	result, err := load.Run(b.Context(), clients.store)
	require.NoError(b, err)
	puts := proxy.takeTraffic().requests[bucket.KindPut]
	b.ReportMetric(result.Rate(), "commits/s")
	b.ReportMetric(float64(puts)/result.Elapsed.Seconds(), "PUTs/s")
	b.ReportMetric(float64(result.P50.Milliseconds()), "p50-ms")
	b.ReportMetric(float64(result.P99.Milliseconds()), "p99-ms")
}
