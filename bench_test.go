package picket_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/testing/rig"
)

// requestTime is added to every request to the bucket.
const requestTime = 20 * time.Millisecond

// openSlow starts on an empty disk.
func openSlow(b *testing.B, store string, options ...picket.Option) (*picket.DB, *fault.Injector) {
	var slow *fault.Injector
	db, err := picket.Open(b.Context(), store, append(options, picket.WithCacheDir(b.TempDir()), func(c *node.Config) {
		c.WrapBucket = func(_ bucket.Location, inner bucket.Bucket) bucket.Bucket {
			slow = fault.New(inner, fault.Latency(requestTime))
			return slow
		}
	})...)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, db.Close()) })
	return db, slow
}

func BenchmarkLoneCommit(b *testing.B) {
	for name, data := range map[string]rig.Data{"one-cell": {"a": "v"}, "cross-cell": {"a": "v", "z": "v"}} {
		b.Run(name, func(b *testing.B) {
			db, slow := openSlow(b, "mem://", picket.SplitAt([]byte("m")))
			slow.TakeCounts()
			for b.Loop() {
				require.NoError(b, rig.Put(b.Context(), db, data))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(requestTime), "PUT-times/op")
			b.ReportMetric(float64(slow.TakeCounts().Requests[bucket.KindPut])/float64(b.N), "PUTs/op")
		})
	}
}

func BenchmarkConcurrentCommits(b *testing.B) {
	const clients = 2000
	db, slow := openSlow(b, "mem://")
	value := []byte(noise(0, 100))
	var (
		next  atomic.Int64
		group sync.WaitGroup
	)
	slow.TakeCounts()
	b.ResetTimer()
	for range clients {
		group.Go(func() {
			for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
				key := fmt.Appendf(nil, "key/%08x", uint32(i*2654435761))
				if err := db.Update(b.Context(), func(tx *picket.Tx) error { return tx.Put(key, value) }); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commits/s")
	b.ReportMetric(float64(slow.TakeCounts().Requests[bucket.KindPut])/b.Elapsed().Seconds(), "PUTs/s")
}

const valueSize = 1000

func loadedKey(i int) []byte { return fmt.Appendf(nil, "key/%08d", i) }

// loaded returns a store that holds that many values.
func loaded(b *testing.B, values int) string {
	store := b.TempDir()
	db, _ := openSlow(b, store)
	for i := 0; i < values; {
		require.NoError(b, db.Update(b.Context(), func(tx *picket.Tx) (err error) {
			for end := min(i+5000, values); i < end && err == nil; i++ {
				err = tx.Put(loadedKey(i), []byte(noise(i, valueSize)))
			}
			return err
		}))
	}
	require.NoError(b, db.Close())
	return store
}

func getLoaded(b *testing.B, db *picket.DB, i int) {
	err := db.View(b.Context(), func(tx *picket.Tx) error { _, err := tx.Get(loadedKey(i)); return err })
	if err != nil {
		b.Fatal(err)
	}
}

func requests(counts fault.Counts) (total float64) {
	for _, n := range counts.Requests {
		total += float64(n)
	}
	return total
}

func BenchmarkWarmRead(b *testing.B) {
	const values = 20_000
	db, slow := openSlow(b, loaded(b, values), picket.WithLease(time.Hour))
	for i := range values {
		getLoaded(b, db, i)
	}
	slow.TakeCounts()
	for i := 0; b.Loop(); i++ {
		getLoaded(b, db, i*7919%values)
	}
	b.ReportMetric(requests(slow.TakeCounts()), "requests")
}

// BenchmarkColdOpen takes a database over on an empty disk, and reads one key.
func BenchmarkColdOpen(b *testing.B) {
	for _, megabytes := range []int{100, 1000} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			values := megabytes * 1e6 / valueSize
			store := loaded(b, values)
			var made, bytes float64
			for b.Loop() {
				db, slow := openSlow(b, store)
				getLoaded(b, db, values/2)
				b.StopTimer()
				counts := slow.TakeCounts()
				made, bytes = made+requests(counts), bytes+float64(counts.BytesRead)
				require.NoError(b, db.Close())
				b.StartTimer()
			}
			b.ReportMetric(made/float64(b.N), "requests/op")
			b.ReportMetric(bytes/1e6/float64(b.N), "MB-read/op")
		})
	}
}
