package test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
)

func randomValue() []byte { return randomBytes(256) }

func randomBytes(size int) []byte {
	value := make([]byte, size)
	for i := range value {
		value[i] = byte(rand.Uint32())
	}
	return value
}

func BenchmarkPaging(b *testing.B) {
	for _, keys := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			c := startNode(b, b.TempDir())
			db, client := c.dial(), c.etcd()
			for from := 0; from < keys; from += 10_000 {
				require.NoError(b, db.Update(b.Context(), func(tx *picket.Tx) (err error) {
					for i := from; i < from+10_000 && err == nil; i++ {
						err = tx.Put(fmt.Appendf(nil, "key/%07d", i), randomValue())
					}
					return err
				}))
			}
			for b.Loop() {
				for from, revision, left := "key/", int64(0), keys; left > 0; {
					page, err := client.Get(b.Context(), from, clientv3.WithRange("key0"), clientv3.WithLimit(500), clientv3.WithRev(revision))
					require.NoError(b, err)
					require.EqualValues(b, left, page.Count)
					from, left = string(page.Kvs[len(page.Kvs)-1].Key)+"\x00", left-len(page.Kvs)
					if revision == 0 {
						revision = page.Header.Revision
					}
				}
			}
		})
	}
}

// putFor returns the puts a second of 64 clients, and the slowest.
func putFor(b *testing.B, client *clientv3.Client, d time.Duration) (rate float64, slowest time.Duration) {
	var (
		group   errgroup.Group
		puts    atomic.Int64
		longest = make([]time.Duration, 64)
	)
	for i := range longest {
		group.Go(func() (err error) {
			for end, value := time.Now().Add(d), string(randomValue()); err == nil && time.Now().Before(end); puts.Add(1) {
				began := time.Now()
				_, err = client.Put(b.Context(), fmt.Sprint("put/", rand.N(1000)), value)
				longest[i] = max(longest[i], time.Since(began))
			}
			return err
		})
	}
	require.NoError(b, group.Wait())
	return float64(puts.Load()) / d.Seconds(), slices.Max(longest)
}

// BenchmarkIdleWatches takes turns with and without them, and compares the medians.
func BenchmarkIdleWatches(b *testing.B) {
	c := startNode(b, b.TempDir())
	var with, without []float64
	for range 3 {
		rate, _ := putFor(b, c.etcd(), 3*time.Second)
		without = append(without, rate)

		watching := c.etcd()
		ctx, stop := context.WithCancel(b.Context())
		for i := range 10_000 {
			watching.Watch(ctx, fmt.Sprint("idle/", i, "/"), slices.Repeat([]clientv3.OpOption{clientv3.WithPrefix()}, i%2)...)
		}
		rate, _ = putFor(b, c.etcd(), 3*time.Second)
		with = append(with, rate)
		_ = watching.Close() // it reports its own cancellation
		stop()
		time.Sleep(time.Second)
	}
	slices.Sort(with)
	slices.Sort(without)
	b.ReportMetric(without[1], "puts/s")
	b.ReportMetric(100*(1-with[1]/without[1]), "%-slower")
}

func megabytesIn(b *testing.B, dir string) (total float64) {
	require.NoError(b, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil { // it may have been collected meanwhile
				total += float64(info.Size()) / 1e6
			}
		}
		return nil
	}))
	return total
}

// BenchmarkCompaction writes on while a million revisions are compacted, and then pass the retention and are swept.
func BenchmarkCompaction(b *testing.B) {
	const revisions, retention = 1_000_000, 40 * time.Second
	store := b.TempDir()
	db, err := picket.Open(b.Context(), store, picket.WithCacheDir(b.TempDir()))
	require.NoError(b, err)
	var group errgroup.Group
	for key := range 1000 {
		group.Go(func() (err error) {
			for i := 0; i < revisions/1000 && err == nil; i++ {
				err = db.Update(b.Context(), func(tx *picket.Tx) error { return tx.Put(fmt.Append(nil, "put/", key), randomValue()) })
			}
			return err
		})
	}
	require.NoError(b, group.Wait())
	require.NoError(b, db.Close())
	b.ReportMetric(megabytesIn(b, store), "MB-before")

	client := startNode(b, store, "--retention", retention.String()).etcd()
	latest, err := client.Get(b.Context(), "put/0")
	require.NoError(b, err)
	began := time.Now()
	_, err = client.Compact(b.Context(), latest.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(b, err)
	b.ReportMetric(time.Since(began).Seconds(), "Compact-s")
	var slowest time.Duration
	for ; time.Since(began) < 2*retention; time.Sleep(50 * time.Millisecond) {
		_, slow := putFor(b, client, time.Millisecond)
		slowest = max(slowest, slow)
	}
	b.ReportMetric(slowest.Seconds(), "slowest-put-s")
	time.Sleep(2 * retention)
	b.ReportMetric(megabytesIn(b, store), "MB-after")
}
