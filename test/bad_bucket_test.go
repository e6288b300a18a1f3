package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/buckettest"
)

// troubles are what a badBucket does to requests. The zero value passes them on.
type troubles struct {
	delay time.Duration
	// One request in silentOneIn, by chance, gets no answer for silence. Half of those take effect.
	silentOneIn int
	// stalled holds every request until the troubles change.
	stalled bool
	// rate is how many requests are served in a second, with a tenth of that at once.
	// The others wait their turn, or if refuse is set, are told to slow down.
	rate   int
	refuse bool
}

const (
	addedDelay = 30 * time.Millisecond
	silence    = 30 * time.Second
)

// traffic is what a badBucket has seen. The requests include those that were silenced or refused.
type traffic struct {
	requests          map[bucket.Kind]int
	silenced, refused int
}

func (t traffic) total() (sum int) {
	for _, n := range t.requests {
		sum += n
	}
	return sum
}

// A badBucket is a proxy before MinIO, which the AWS SDK is pointed at.
type badBucket struct {
	proxy   *httputil.ReverseProxy
	changed wait.Broadcast

	mu       sync.Mutex
	troubles troubles
	traffic  traffic
	nextTurn time.Time
}

func startBadBucket(tb testing.TB, m *minio, t troubles) *badBucket {
	b := &badBucket{proxy: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: m.address}), troubles: t}
	b.takeTraffic()
	transport := &http.Transport{MaxIdleConnsPerHost: 256}
	b.proxy.Transport = transport
	b.proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(b)
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	buckettest.UseEndpoint(tb, server.URL)
	return b
}

func (b *badBucket) set(t troubles) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.troubles = t
	b.changed.Wake()
}

// takeTraffic returns the traffic since it was last called.
func (b *badBucket) takeTraffic() traffic {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen := b.traffic
	b.traffic = traffic{requests: map[bucket.Kind]int{}}
	return seen
}

// A verdict is what becomes of one request.
type verdict struct {
	delay             time.Duration
	silenced, refused bool
}

func (b *badBucket) judge(r *http.Request) verdict {
	b.mu.Lock()
	defer b.mu.Unlock()
	kind := bucket.Kind(r.Method)
	if r.URL.Query().Has("list-type") {
		kind = bucket.KindList
	}
	b.traffic.requests[kind]++

	t := b.troubles
	v := verdict{delay: t.delay}
	if t.rate > 0 {
		queued := max(time.Until(b.nextTurn), -time.Second/10)
		if t.refuse && queued > 0 {
			b.traffic.refused++
			v.refused = true
			return v
		}
		b.nextTurn = time.Now().Add(queued + time.Second/time.Duration(t.rate))
		v.delay += max(queued, 0)
	}
	if t.silentOneIn > 0 && rand.N(t.silentOneIn) == 0 {
		b.traffic.silenced++
		v.silenced = true
	}
	return v
}

func (b *badBucket) awaitEndOfStall(ctx context.Context) error {
	for {
		b.mu.Lock()
		stalled, changed := b.troubles.stalled, b.changed.Next()
		b.mu.Unlock()
		if !stalled {
			return nil
		}
		if err := wait.For(ctx, changed); err != nil {
			return err
		}
	}
}

func (b *badBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Only once it has read the body does the server notice a caller that gives up.
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	v := b.judge(r)
	err = errors.Join(err, b.awaitEndOfStall(r.Context()), wait.Sleep(r.Context(), v.delay))
	switch {
	case err != nil:
		w.WriteHeader(http.StatusBadGateway)
	case v.refused:
		http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
	case v.silenced:
		if rand.N(2) == 0 {
			b.proxy.ServeHTTP(httptest.NewRecorder(), r)
		}
		_ = wait.Sleep(r.Context(), silence) // a caller that has given up hears nothing either way
		w.WriteHeader(http.StatusGatewayTimeout)
	default:
		b.proxy.ServeHTTP(w, r)
	}
}

// oneKeyPerCell returns those keys, and the value of --split-at that makes the cells.
func oneKeyPerCell(cells int) (keys []string, splitAt string) {
	for i := range cells {
		keys = append(keys, fmt.Sprintf("%04d", i))
	}
	return keys, strings.Join(keys[1:], ",")
}

func deposit(tx *picket.Tx, account string, amount int) error {
	value, err := tx.Get([]byte(account))
	if errors.Is(err, picket.ErrNotFound) {
		value, err = []byte("0"), nil
	}
	if err != nil {
		return err
	}
	balance, err := strconv.Atoi(string(value))
	if err != nil {
		return err
	}
	return tx.Put([]byte(account), []byte(strconv.Itoa(balance+amount)))
}

// BenchmarkSilentRequests transfers between 16 cells on three nodes for a minute, while one request in 200 gets no answer.
func BenchmarkSilentRequests(b *testing.B) {
	proxy := startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
	c, keys := startDefault(b, 16)
	l := startLoad(b, picketAccounts{c.dial()}, keys)
	proxy.set(troubles{delay: addedDelay, silentOneIn: 200})
	proxy.takeTraffic()
	time.Sleep(time.Minute)
	worst, seen := l.finish(b), proxy.takeTraffic()
	worst.report(b, "longest")
	b.ReportMetric(float64(worst.calls), "calls")
	b.ReportMetric(float64(seen.total()), "requests")
	b.ReportMetric(float64(seen.silenced), "silenced")
}

// BenchmarkThrottledStart is from the start of a node until it serves 256 cells, on a bucket that serves 120 requests a second.
func BenchmarkThrottledStart(b *testing.B) {
	b.Run("queueing", func(b *testing.B) { throttledStart(b, troubles{delay: addedDelay, rate: 120}) })
	b.Run("refusing", func(b *testing.B) { throttledStart(b, troubles{delay: addedDelay, rate: 120, refuse: true}) })
}

func throttledStart(b *testing.B, limit troubles) {
	proxy := startBadBucket(b, startMinIO(b), troubles{})
	_, splitAt := oneKeyPerCell(256)
	n := &node{cli: newCLI(b, s3Store), name: "n1", address: freeAddress(b), flags: []string{"--lease", "10s"}}
	n.run("init", "--split-at", splitAt)

	proxy.set(limit)
	proxy.takeTraffic()
	began := time.Now()
	n.start()
	healthy := func() bool { return getOK("http://"+n.address+"/health") == nil }
	require.Eventually(b, healthy, 2*time.Minute, 100*time.Millisecond, "the node does not serve all its cells")
	seen := proxy.takeTraffic()
	b.ReportMetric(time.Since(began).Seconds(), "start-s")
	b.ReportMetric(float64(seen.total()-seen.refused), "served")
	b.ReportMetric(float64(seen.refused), "refused")
}
