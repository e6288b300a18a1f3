package test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/testing/rig"
)

var kills = flag.Int("kills", 10, "how many rounds each benchmark of failover has")

// strikes are the ways in which a process fails. Rounds take them in turn.
type strikes []syscall.Signal

func (s strikes) of(round int) syscall.Signal { return s[round%len(s)] }

var killed, paused = strikes{syscall.SIGKILL}, strikes{syscall.SIGSTOP}

// BenchmarkFailover strikes one node of three under load, and then one of the last two. In each round it also strikes etcd's leader.
func BenchmarkFailover(b *testing.B) {
	for _, replicas := range []string{"1", "3"} {
		b.Run("16-cells-killed-replicas-"+replicas, func(b *testing.B) { failover(b, 16, replicas, killed) })
		b.Run("16-cells-paused-replicas-"+replicas, func(b *testing.B) { failover(b, 16, replicas, paused) })
		b.Run("256-cells-replicas-"+replicas, func(b *testing.B) { failover(b, 256, replicas, slices.Concat(killed, paused)) })
	}
}

func failover(b *testing.B, cells int, replicas string, how strikes) {
	startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
	c, keys := startDefault(b, cells, "--replicas", replicas)
	e := startEtcdCluster(b, 3)
	recovery := 3 * time.Second
	if cells > 16 {
		recovery = 7 * time.Second
	}
	var ofThree, ofTwo, etcd delays
	l := startLoad(b, picketAccounts{c.dial()}, keys)
	for round := range *kills {
		victims := cluster{c[round%3], c[(round+1)%3]}
		time.Sleep(2*time.Second + rand.N(time.Second))
		l.take()
		for i, worst := range []*delays{&ofThree, &ofTwo} {
			victims[i].signal(how.of(round))
			time.Sleep(recovery)
			// The survivors have opened the cells, so the longest calls have ended.
			c[(round+2)%3].await("/health")
			time.Sleep(500 * time.Millisecond)
			seen := l.take()
			b.Logf("round %d, strike %d: %+v", round, i+1, seen)
			worst.add(seen)
		}
		victims.killAll()
		victims.startAll()
		// Picket's nodes wait for two heartbeats before they hand cells back.
		etcd.add(etcdFailover(b, e, keys, how.of(round)))
		c.awaitShares(cells)
	}
	l.finish(b)
	ofThree.report(b, "of-three")
	ofTwo.report(b, "of-two")
	etcd.report(b, "etcd")
}

// etcdFailover has its clients on the members that survive, which is the best case for them.
func etcdFailover(b *testing.B, e etcdCluster, keys []string, strike syscall.Signal) delays {
	leader := e.leader()
	survivors := slices.DeleteFunc(slices.Clone(e), func(m *etcdMember) bool { return m == leader })
	l := startLoad(b, etcdAccounts{survivors.client()}, keys)
	time.Sleep(time.Second + rand.N(time.Second))
	require.NoError(b, leader.process.Process.Signal(strike))
	time.Sleep(3 * time.Second)
	seen := l.finish(b)
	kill(leader.process)
	leader.start()
	e.awaitHealth()
	return seen
}

// BenchmarkIdleCost counts the requests of three idle nodes, and of an idle embedded database, for five renewals.
func BenchmarkIdleCost(b *testing.B) {
	for _, cells := range []int{16, 1024} {
		b.Run(fmt.Sprint("three-nodes-", cells), func(b *testing.B) {
			proxy := startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
			c, keys := startDefault(b, cells)
			require.NoError(b, rig.Put(b.Context(), c.dial(), rig.Data{keys[0]: "", keys[cells-1]: ""}))
			reportIdleCost(b, proxy)
		})
	}
	b.Run("embedded-1024", func(b *testing.B) {
		proxy := startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
		_, splitAt := oneKeyPerCell(1024)
		newCLI(b, s3Store).run("init", "--split-at", splitAt)
		db, err := picket.Open(b.Context(), s3Store, picket.WithCacheDir(b.TempDir()))
		require.NoError(b, err)
		reportIdleCost(b, proxy)
		require.NoError(b, db.Close())
	})
}

func reportIdleCost(b *testing.B, proxy *badBucket) {
	const (
		measured, month      = 90 * time.Second, 30 * 24 * time.Hour
		writePrice, getPrice = 0.005 / 1000, 0.0004 / 1000
	)
	// Loading a cell takes requests, and with many cells that goes on long after the first call is answered.
	// Loading makes hundreds in ten seconds, and three idle nodes about ten.
	require.Eventually(b, func() bool { return proxy.takeTraffic().total() < 30 }, 5*time.Minute, 10*time.Second, "the start never ends")
	time.Sleep(measured)
	seen := proxy.takeTraffic().requests
	dollars := float64(seen[bucket.KindPut]+seen[bucket.KindList])*writePrice + float64(seen[bucket.KindGet])*getPrice
	b.ReportMetric(dollars*float64(month/measured), "$/month")
	b.Log(seen)
}

// BenchmarkBucketAway has three replicas go on under load for five minutes in which the bucket answers nothing.
func BenchmarkBucketAway(b *testing.B) {
	proxy := startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
	c, keys := startDefault(b, 16, "--replicas", "3", "--max-lag", "10m")
	c.awaitViews(3)
	db := c.dial()
	l := startLoad(b, picketAccounts{db}, keys)
	time.Sleep(5 * time.Second)
	proxy.set(troubles{stalled: true})
	time.Sleep(5 * time.Minute)
	proxy.set(troubles{delay: addedDelay})
	back := time.Now()
	lagging := regexp.MustCompile(`picket_bucket_lag_seconds\S+ ([2-9]|\d\d+)(\.|\n)`)
	require.Eventually(b, func() bool {
		return !slices.ContainsFunc(c, func(n *node) bool { return lagging.MatchString(n.metrics()) })
	}, 2*time.Minute, 100*time.Millisecond)
	b.ReportMetric(time.Since(back).Seconds(), "catch-up-s")
	time.Sleep(20 * time.Second)
	seen := l.finish(b)
	seen.report(b, "longest")
	b.ReportMetric(float64(seen.calls), "calls")

	// The bucket alone has everything.
	want, err := rig.Read(b.Context(), db)
	require.NoError(b, err)
	time.Sleep(2 * time.Second)
	reader, err := picket.Open(b.Context(), s3Store, picket.ReadOnly(), picket.WithCacheDir(b.TempDir()))
	require.NoError(b, err)
	got, err := rig.Read(b.Context(), reader)
	require.NoError(b, errors.Join(err, reader.Close()))
	require.Equal(b, want, got)
}

// BenchmarkBusyMachine has 16 clients put 1 MiB values for a minute, beside eight busy processes for each core.
func BenchmarkBusyMachine(b *testing.B) {
	for _, replicas := range []string{"1", "3"} {
		b.Run("replicas-"+replicas, func(b *testing.B) {
			startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
			c, keys := startDefault(b, 16, "--replicas", replicas)
			db, value := c.dial(), make([]byte, 1<<20)
			_, _ = rand.NewChaCha8([32]byte{}).Read(value) // it never fails
			for range 8 * runtime.NumCPU() {
				background(b, exec.Command("sh", "-c", "while :; do :; done"))
			}
			var (
				clients errgroup.Group
				puts    atomic.Int64
			)
			for _, key := range keys {
				clients.Go(func() (err error) {
					for began := time.Now(); err == nil && time.Since(began) < time.Minute; puts.Add(1) {
						err = db.Update(b.Context(), func(tx *picket.Tx) error { return tx.Put([]byte(key), value) })
					}
					return err
				})
			}
			require.NoError(b, clients.Wait())
			for _, n := range c {
				require.Contains(b, n.metrics(), "picket_primaries_deposed_total 0\n")
			}
			b.ReportMetric(float64(puts.Load()), "puts")
		})
	}
}
