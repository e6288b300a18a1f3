package test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// The benchmarks in this file show costs that must not grow with anything but their job. Each has one node on a directory.

// putKeys writes the keys from prefix+"0000000" on, a thousand at a time, and returns the last revision.
func putKeys(b *testing.B, client *clientv3.Client, prefix string, keys int, value func() []byte) (revision int64) {
	for first := 0; first < keys; first += 1000 {
		var puts []clientv3.Op
		for i := first; i < min(keys, first+1000); i++ {
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("%s%07d", prefix, i), string(value())))
		}
		response, err := client.Txn(b.Context()).Then(puts...).Commit()
		require.NoError(b, err)
		revision = response.Header.Revision
	}
	return revision
}

// medianMicroseconds makes a call that many times.
func medianMicroseconds(b *testing.B, times int, call func() error) float64 {
	took := make([]time.Duration, times)
	for i := range took {
		began := time.Now()
		require.NoError(b, call())
		took[i] = time.Since(began)
	}
	slices.Sort(took)
	return 1e6 * took[times/2].Seconds()
}

func BenchmarkFirstKeyAfterDeletes(b *testing.B) {
	client := startNode(b, b.TempDir()).etcd()
	putKeys(b, client, "fresh/", 1, randomValue)
	putKeys(b, client, "queue/", 50_001, randomValue)
	deleted, err := client.Delete(b.Context(), "queue/", clientv3.WithRange("queue/0050000"))
	require.NoError(b, err)
	first := func(prefix string) func() error {
		return func() error {
			_, err := client.Get(b.Context(), prefix, clientv3.WithFirstKey()...)
			return err
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMicroseconds(b, 1, first("queue/")), "first-time-µs")
	b.ReportMetric(medianMicroseconds(b, 2000, first("fresh/")), "none-deleted-µs")
	b.ReportMetric(medianMicroseconds(b, 2000, first("queue/")), "deleted-µs")
	_, err = client.Compact(b.Context(), deleted.Header.Revision)
	require.NoError(b, err)
	b.ReportMetric(medianMicroseconds(b, 2000, first("queue/")), "compacted-µs")
}

func awaitEvents(b *testing.B, watch clientv3.WatchChan, events int) {
	for events > 0 {
		response, open := <-watch
		require.True(b, open)
		require.NoError(b, response.Err())
		events -= len(response.Events)
	}
}

func BenchmarkWatchesWithOldValues(b *testing.B) {
	const watches, events = 1000, 500
	b.ReportMetric(0, "ns/op")
	for name, options := range map[string][]clientv3.OpOption{"plain": nil, "prev_kv": {clientv3.WithPrevKV()}} {
		c := startNode(b, b.TempDir())
		client := c.etcd()
		putKeys(b, client, "k/", events, randomValue)
		var all []clientv3.WatchChan
		for range watches {
			all = append(all, client.Watch(b.Context(), "k/", append(options, clientv3.WithPrefix())...))
		}
		before := processorTime(b, c[0].process)
		putKeys(b, client, "k/", events, randomValue)
		for _, watch := range all {
			awaitEvents(b, watch, events)
		}
		b.ReportMetric(1e6*(processorTime(b, c[0].process)-before).Seconds()/(watches*events), name+"-cpu-µs/event")
	}
}

func BenchmarkQuietWatchesResume(b *testing.B) {
	const watches = 300
	client := startNode(b, b.TempDir()).etcd()
	start := putKeys(b, client, "quiet/", watches, randomValue) + 1
	putKeys(b, client, "busy/", 100_000, randomValue)
	putKeys(b, client, "quiet/", watches, randomValue)
	for b.Loop() {
		ctx, stop := context.WithCancel(b.Context())
		var all []clientv3.WatchChan
		for i := range watches {
			all = append(all, client.Watch(ctx, fmt.Sprintf("quiet/%07d", i), clientv3.WithRev(start)))
		}
		for _, watch := range all {
			awaitEvents(b, watch, 1)
		}
		stop()
	}
}

// BenchmarkManyCells reports the node's processor time for a get and for a put, and for a put that a watch hears of.
func BenchmarkManyCells(b *testing.B) {
	for _, cells := range []int{2, 512} {
		b.Run(fmt.Sprint(cells), func(b *testing.B) {
			keys, splitAt := oneKeyPerCell(cells)
			c := startNode(b, b.TempDir(), "--split-at", splitAt)
			client := c.etcd()
			report := func(name string, times int, call func() error) {
				before := processorTime(b, c[0].process)
				medianMicroseconds(b, times, call)
				b.ReportMetric(1e6*(processorTime(b, c[0].process)-before).Seconds()/float64(times), name+"-cpu-µs")
			}
			put := func() error {
				_, err := client.Put(b.Context(), keys[1], "value")
				return err
			}
			b.ReportMetric(0, "ns/op")
			report("put", 3000, put)
			report("get", 20_000, func() error {
				_, err := client.Get(b.Context(), keys[1])
				return err
			})
			watch := client.Watch(b.Context(), keys[1])
			report("watched-put", 500, func() error {
				defer awaitEvents(b, watch, 1)
				return put()
			})
		})
	}
}

func BenchmarkColdCount(b *testing.B) {
	const keys = 12_000
	store := b.TempDir()
	warm := startNode(b, store)
	putKeys(b, warm.etcd(), "k/", keys, func() []byte { return randomBytes(4000) })
	warm[0].stop()

	cold := startNode(b, store)
	client := cold.etcd()
	for b.Loop() {
		response, err := client.Get(b.Context(), "k/", clientv3.WithPrefix(), clientv3.WithLimit(1))
		require.NoError(b, err)
		require.EqualValues(b, keys, response.Count)
	}
	time.Sleep(3 * time.Second) // for anything that it fetches in the background
	b.ReportMetric(megabytesIn(b, cold[0].cache), "MB-fetched")
}

func BenchmarkRefusingALargeTxn(b *testing.B) {
	c := startNode(b, b.TempDir())
	puts := make([]clientv3.Op, 1_100_000)
	for i := range puts {
		puts[i] = clientv3.OpPut(fmt.Sprint(i), "")
	}
	before := processorTime(b, c[0].process)
	_, err := c.etcd().Txn(b.Context()).Then(puts...).Commit()
	require.ErrorIs(b, err, rpctypes.ErrRequestTooLarge)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((processorTime(b, c[0].process) - before).Seconds(), "cpu-s")
	b.ReportMetric(peakMB(b, c[0]), "peak-MB")
}
