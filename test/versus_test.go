package test

import (
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	pnode "github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/tools/bench"
)

var (
	rounds    = flag.Int("versus.rounds", 5, "how many turns each side takes")
	turnTime  = flag.Duration("versus.turn", 3*time.Second, "how long a turn lasts")
	buildIdle = build("idle", ".", "./idle")
)

// A contender is a store in a comparison.
type contender struct {
	name  string
	store bench.Store
	// servers are its processes, unless it is embedded.
	servers []*exec.Cmd
}

func work(w bench.Work, clients int) bench.Load {
	load := bench.Default
	load.Work, load.Clients, load.Duration = w, clients, *turnTime
	return load
}

func fill(b *testing.B, load bench.Load, sides ...contender) {
	for _, s := range sides {
		require.NoError(b, load.Fill(b.Context(), s.store), s.name)
	}
}

// A turn is one side's run of a load.
type turn struct {
	bench.Result
	// processor is what its servers took.
	processor time.Duration
}

func (t turn) p99() float64 { return 1000 * t.P99.Seconds() }

func (t turn) microsecondsEach() float64 { return 1e6 * t.processor.Seconds() / float64(t.Operations) }

func middle(turns []turn, of func(turn) float64) float64 {
	values := make([]float64, len(turns))
	for i, t := range turns {
		values[i] = of(t)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// versus has the sides take turns. It reports their medians, and the first one's rate over each other's.
func versus(b *testing.B, load bench.Load, sides ...contender) {
	b.Run(fmt.Sprint(load.Work, "-", load.Clients), func(b *testing.B) {
		turns := make([][]turn, len(sides))
		for range *rounds {
			for i, s := range sides {
				before := processorTime(b, s.servers...)
				result, err := load.Run(b.Context(), s.store)
				require.NoError(b, err, s.name)
				time.Sleep(time.Second) // for what it does in the background
				turns[i] = append(turns[i], turn{result, processorTime(b, s.servers...) - before})
			}
		}
		b.ReportMetric(0, "ns/op")
		for i, s := range sides {
			b.ReportMetric(middle(turns[i], turn.Rate), s.name+"/s")
			b.ReportMetric(middle(turns[i], turn.p99), s.name+"-p99-ms")
			if len(s.servers) > 0 {
				b.ReportMetric(middle(turns[i], turn.microsecondsEach), s.name+"-cpu-µs")
			}
			if i > 0 {
				b.ReportMetric(middle(turns[0], turn.Rate)/middle(turns[i], turn.Rate), "x-"+s.name)
			}
		}
	})
}

// processorTime returns what the processes have used so far.
func processorTime(b *testing.B, processes ...*exec.Cmd) (total time.Duration) {
	for _, cmd := range processes {
		process, err := procfs.NewProc(cmd.Process.Pid)
		require.NoError(b, err)
		stat, err := process.Stat()
		require.NoError(b, err)
		total += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return total
}

func overEtcdsProtocol(b *testing.B, name string, endpoints []string, servers ...*exec.Cmd) contender {
	client, err := bench.DialEtcd(b.Context(), endpoints, clientv3.Config{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, client.Close()) })
	return contender{name, client, servers}
}

func picketSide(b *testing.B, c cluster) contender {
	var servers []*exec.Cmd
	for _, n := range c {
		servers = append(servers, n.process)
	}
	return overEtcdsProtocol(b, "picket", c.addresses(), servers...)
}

func etcdSide(b *testing.B, members int) contender {
	c := startEtcdCluster(b, members)
	var servers []*exec.Cmd
	for _, m := range c {
		servers = append(servers, m.process)
	}
	return overEtcdsProtocol(b, "etcd", c.client().Endpoints(), servers...)
}

func idleSide(b *testing.B) contender {
	path, err := buildIdle()
	require.NoError(b, err)
	address := freeAddress(b)
	server := exec.Command(path, address)
	background(b, server)
	return overEtcdsProtocol(b, "idle", []string{address}, server)
}

func singleKeyLoads() []bench.Load {
	return []bench.Load{work(bench.Put, 1), work(bench.Put, 64), work(bench.Put, 512), work(bench.Get, 64)}
}

// BenchmarkVersusOneEtcd has one cell, as a new database does, and then two for the pairs.
func BenchmarkVersusOneEtcd(b *testing.B) {
	c := startNode(b, b.TempDir())
	sides := []contender{picketSide(b, c), etcdSide(b, 1), idleSide(b)}
	fill(b, bench.Default, sides...)
	for _, load := range singleKeyLoads() {
		versus(b, load, sides...)
	}
	c[0].run("split", bench.Default.Prefix+"8")
	versus(b, work(bench.Pair, 64), sides[:2]...)
}

// BenchmarkVersusThreeEtcds has two cells, which are on different nodes. The clients use all three.
func BenchmarkVersusThreeEtcds(b *testing.B) {
	startMinIO(b)
	c := startReplicated(b, s3Store, "--split-at", bench.Default.Prefix+"8")
	require.Len(b, slices.Compact(c.writers()), 2)
	sides := []contender{picketSide(b, c), etcdSide(b, 3)}
	fill(b, bench.Default, sides...)
	for _, load := range append(singleKeyLoads(), work(bench.Pair, 64)) {
		versus(b, load, sides...)
	}
}

func openEmbedded(b *testing.B, store string, options ...picket.Option) bench.DB {
	db, err := picket.Open(b.Context(), store, append(options, picket.WithCacheDir(b.TempDir()))...)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, db.Close()) })
	return bench.DB{DB: db}
}

func BenchmarkVersusEmbeddedWrites(b *testing.B) {
	load := work(bench.Update, 64)
	sides := []contender{{name: "picket", store: openEmbedded(b, b.TempDir())}, {name: "badger", store: openBadger(b)}, {name: "bbolt", store: openBolt(b, load.Clients)}}
	fill(b, load, sides...)
	versus(b, load, sides...)
}

// BenchmarkVersusEmbeddedReads reads from tables that are in each side's cache.
func BenchmarkVersusEmbeddedReads(b *testing.B) {
	load, store, plain := work(bench.Get, 1), b.TempDir(), openPebble(b)
	load.Keys = 100_000
	filled := openEmbedded(b, store)
	fill(b, load, contender{name: "picket", store: filled}, contender{name: "pebble", store: plain})
	require.NoError(b, filled.Close())
	require.NoError(b, plain.db.Compact(b.Context(), []byte{0}, []byte{0xff}, false))
	versus(b, load, contender{name: "picket", store: openEmbedded(b, store)}, contender{name: "pebble", store: plain})
}

// onSlowBucket takes 20 ms for each request.
func onSlowBucket(b *testing.B, options ...picket.Option) (bench.DB, *fault.Injector) {
	var slow *fault.Injector
	db := openEmbedded(b, "mem://", append(options, func(c *pnode.Config) {
		c.WrapBucket = func(_ bucket.Location, inner bucket.Bucket) bucket.Bucket {
			slow = fault.New(inner, fault.Latency(20*time.Millisecond))
			return slow
		}
	})...)
	return db, slow
}

func BenchmarkVersusOneCommitPerPUT(b *testing.B) {
	load := work(bench.Counter, 256)
	load.Keys = 2
	db, _ := onSlowBucket(b)
	fill(b, load, contender{name: "picket", store: db})
	versus(b, load, contender{name: "picket", store: db})
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkVersusOneCell shows what more cells add, when each is held to 100 PUTs a second.
func BenchmarkVersusOneCell(b *testing.B) {
	for _, size := range []int{256, 64 << 10} {
		for _, clients := range []int{64, 512, 4096} {
			for _, cells := range []int{1, 8} {
				b.Run(fmt.Sprintf("%dB-%dclients-%dcells", size, clients, cells), func(b *testing.B) {
					load, borders := work(bench.Put, clients), [][]byte{}
					load.ValueSize = size
					for i := 1; i < cells; i++ {
						borders = append(borders, load.Key(i*load.Keys/cells))
					}
					db, slow := onSlowBucket(b, picket.SplitAt(borders...))
					slow.TakeCounts()
					before := cpuSeconds(b)
					result, err := load.Run(b.Context(), db)
					require.NoError(b, err)
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(result.Rate(), "commits/s")
					b.ReportMetric((cpuSeconds(b)-before)/result.Elapsed.Seconds(), "cores")
					b.ReportMetric(float64(slow.TakeCounts().Requests[bucket.KindPut])/result.Elapsed.Seconds(), "PUTs/s")
				})
			}
		}
	}
}

func TestBenchLeavesEtcdAndPicketAsItFoundThem(t *testing.T) {
	c := startNode(t, t.TempDir())
	for _, endpoint := range append(startEtcd(t).Endpoints(), c[0].address) {
		for _, work := range []string{"get", "pair"} {
			out := newCLI(t, "").run(append(strings.Fields("bench --duration 50ms --keys 50 --clients 4 --work"), work, "--endpoints", endpoint)...)
			require.Regexp(t, `: [1-9]\d* a second`, out)
		}
		left, err := etcdClient(t, endpoint).Get(t.Context(), "", clientv3.WithPrefix())
		require.NoError(t, err)
		require.Empty(t, left.Kvs)
	}
}
