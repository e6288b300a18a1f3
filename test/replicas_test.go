package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/picketdb/picket/internal/bucket/buckettest"
	"github.com/picketdb/picket/internal/testing/rig"
)

// slowBucket points the AWS SDK at a proxy that adds a delay to each request, and counts the PUTs.
func slowBucket(tb testing.TB, m *minio, delay time.Duration) (puts *atomic.Int64) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: m.address})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	puts = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(delay)
		if r.Method == http.MethodPut {
			puts.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	tb.Cleanup(server.Close)
	buckettest.UseEndpoint(tb, server.URL)
	return puts
}

// startReplicated runs three nodes with three replicas, and the default lease unless the flags say otherwise.
func startReplicated(tb testing.TB, store string, flags ...string) (c cluster) {
	for i := range 3 {
		c = append(c, &node{cli: newCLI(tb, store), name: fmt.Sprint("n", i+1), address: freeAddress(tb), flags: append([]string{"--replicas", "3"}, flags...)})
		c[i].start()
	}
	c[0].await("/readyz")
	c.awaitPlacement()
	c.awaitViews(3)
	return c
}

type cellStatus struct {
	Writer         string
	AcknowledgedBy string `json:"acknowledged_by"`
	View           struct {
		Members []string
		Lag     *float64 `json:"lag_seconds"`
	}
}

// awaitViews waits until every cell is served with that many replicas, and returns the first's writer.
func (c cluster) awaitViews(members int) (primary *node) {
	await(c[0].tb, func() error {
		var status struct{ Cells []cellStatus }
		if err := json.Unmarshal([]byte(c[0].run("status", "--json")), &status); err != nil {
			return err
		}
		for _, cell := range status.Cells {
			if cell.Writer == "" || len(cell.View.Members) != members || members > 0 && cell.View.Lag == nil {
				return fmt.Errorf("a cell is %+v", cell)
			}
		}
		primary = c[slices.IndexFunc(c, func(n *node) bool { return n.name == status.Cells[0].Writer })]
		return nil
	})
	return primary
}

func (n *node) metrics() string {
	response, err := http.Get("http://" + n.address + "/metrics")
	require.NoError(n.tb, err)
	defer func() { require.NoError(n.tb, response.Body.Close()) }()
	text, err := io.ReadAll(response.Body)
	require.NoError(n.tb, err)
	return string(text)
}

func (c cluster) killAll() {
	for _, n := range c {
		n.signal(syscall.SIGKILL)
	}
	for _, n := range c {
		kill(n.process)
	}
}

func (c cluster) startAll() {
	for _, n := range c {
		n.start()
	}
}

func TestTheBankSurvivesWithReplicas(t *testing.T) {
	startMinIO(t)
	c := startReplicated(t, s3Store, clusterFlags...)
	db := c.dial()
	b := openBank(t.Context(), db)
	b.awaitTransfers(t)

	c[0].signal(syscall.SIGSTOP)
	b.awaitTransfers(t)
	c[0].signal(syscall.SIGCONT)
	for _, lost := range []cluster{nil, c[1:2]} {
		c.awaitViews(3)
		b.awaitTransfers(t)
		c.killAll()
		for _, n := range lost {
			require.NoError(t, os.RemoveAll(n.cache))
		}
		c.startAll()
		b.awaitTransfers(t)
	}
	committed := b.close(t)
	require.NoError(t, rig.Put(t.Context(), db, rig.Data{"z": "0"}))

	for _, n := range c {
		n.signal(syscall.SIGTERM)
	}
	for _, n := range c {
		require.NoError(t, n.process.Wait())
		require.NoError(t, os.RemoveAll(n.cache))
	}
	watched, err := watchUntil(t.Context(), startNode(t, s3Store).dial())
	require.NoError(t, err)
	require.Equal(t, committed, watched)
}

func TestACellFallsBackOnTheBucketAndWaitsForLostReplicas(t *testing.T) {
	c := startReplicated(t, t.TempDir(), "--lease", "3s")
	primary := c.awaitViews(3)
	backups := slices.DeleteFunc(slices.Clone(c), func(n *node) bool { return n == primary })
	primary.run("put", "a", "1")
	require.Regexp(t, `replicas +\d+\.\d+: 2 of n\d,n\d,n\d +\d\.\d\ds`, primary.run("status"))
	require.Contains(t, primary.metrics(), `picket_view_members{cell="1"} 3`)
	require.Contains(t, primary.fail("accept-loss", "--yes", "1"), "is held by node")

	backups.killAll()
	primary.run("put", "b", "2")
	c.awaitViews(0)
	require.Contains(t, primary.metrics(), `picket_view_members{cell="1"} 0`)
	backups.startAll()
	c.awaitViews(3)

	primary.run("put", "c", "3")
	c.killAll()
	for _, n := range backups {
		require.NoError(t, os.RemoveAll(n.cache))
	}
	require.Contains(t, primary.fail("put", "--wait", "1m", "d", "4"), "its last commits may be only on replicas")
	require.Contains(t, primary.run("status"), "picket accept-loss")
	require.Contains(t, primary.fail("accept-loss"), "nothing was changed")
	primary.start()
	primary.await("/readyz")
	await(t, func() error {
		if !strings.Contains(primary.metrics(), "picket_cells_waiting 1") {
			return errors.New("no cell is waiting")
		}
		return nil
	})
	primary.stop()
	await(t, func() error { return primary.command("accept-loss", "--yes").Run() })
	require.Contains(t, primary.run("status"), "(loss accepted)")
	primary.start()
	primary.await("/health")
	require.Equal(t, "a\t1\nb\t2\nc\t3\n", primary.run("scan"))
}

func median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}

// BenchmarkReplicatedCommit takes turns with etcd. Each client talks to the leader or primary alone, and then to all three.
func BenchmarkReplicatedCommit(b *testing.B) {
	puts := slowBucket(b, startMinIO(b), 50*time.Millisecond)
	c, e := startReplicated(b, s3Store), startEtcdCluster(b, 3)
	clients := map[string]*clientv3.Client{
		"picket": etcdClient(b, c.awaitViews(3).address), "etcd": etcdClient(b, e.leader().url), "picket-any": c.etcd(), "etcd-any": e.client(),
	}
	times := map[string][]time.Duration{}
	for range 10 {
		for name, client := range clients {
			for i := range 300 {
				began := time.Now()
				_, err := client.Put(b.Context(), fmt.Sprint("put/", i), string(randomValue()))
				require.NoError(b, err)
				times[name] = append(times[name], time.Since(began))
			}
		}
	}
	for name := range clients {
		b.ReportMetric(1000*median(times[name]), name+"-ms")
	}
	const loadTime = 30 * time.Second
	before := puts.Load()
	rate, _ := putFor(b, clients["picket"], loadTime)
	b.ReportMetric(rate, "commits/s")
	b.ReportMetric(float64(puts.Load()-before)/loadTime.Seconds(), "PUTs/s")
}
