package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kv"
	picketnode "github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/clone"
)

func TestADatabaseMovesBetweenBucketsAndIsBranchedUnderLoad(t *testing.T) {
	startMinIO(t)
	first, second, branch := "s3://"+bucketName+"/first", "s3://"+bucketName+"/second", "s3://"+bucketName+"/branch"
	local := newCLI(t, t.TempDir())
	local.run("txn", "put a -5", "put f 5")
	local.run("move", first)
	require.Contains(t, local.fail("get", "a"), "has moved to "+first)
	newCLI(t, first).run("move", second)

	c := cluster{}
	for _, name := range []string{"n1", "n2"} {
		n := &node{cli: newCLI(t, second), name: name, address: freeAddress(t), flags: []string{"--heartbeat", "1s"}}
		n.start()
		n.await("/health")
		c = append(c, n)
	}
	b := openBank(t.Context(), c.dial())
	for _, border := range []string{"d", "b", "f"} {
		b.awaitTransfers(t)
		c[0].run("split", border)
	}
	require.Contains(t, c[0].fail("move", t.TempDir(), "--wait", "0s"), "held by node")
	c[0].run("branch", branch)
	backup := t.TempDir()
	c[0].run("copy", backup)
	b.awaitTransfers(t)
	b.close(t)
	require.Empty(t, b.failures)

	for _, store := range []string{second, branch, backup} {
		data := rig.Data{}
		for line := range strings.Lines(newCLI(t, store).run("scan")) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
			data[key] = value
		}
		require.Len(t, data, len(cellKeys))
		require.NoError(t, checkTotal(data))
		newCLI(t, store).run("check")
	}
}

const valueSize = 4000

func bulkKey(i int) []byte { return fmt.Appendf(nil, "bulk/%09d", i) }

// bulkValue does not compress, and follows from its key.
func bulkValue(i int) []byte {
	value := make([]byte, valueSize)
	_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8), byte(i >> 16), byte(i >> 24)}).Read(value) // it never fails
	return value
}

// bulkLoad writes that many megabytes in key order, and returns the number of keys.
func bulkLoad(b *testing.B, db *picket.DB, megabytes int) int {
	const batch = 1_000_000 / valueSize
	var group errgroup.Group
	group.SetLimit(4)
	for first := 0; first < megabytes*batch; first += batch {
		group.Go(func() error {
			return db.Update(b.Context(), func(tx *picket.Tx) (err error) {
				for i := first; i < first+batch && err == nil; i++ {
					err = tx.Put(bulkKey(i), bulkValue(i))
				}
				return err
			})
		})
	}
	require.NoError(b, group.Wait())
	return megabytes * batch
}

func bulkStore(b *testing.B, store string, megabytes int) (keys int) {
	db, err := picket.Open(b.Context(), store, picket.WithCacheDir(b.TempDir()))
	require.NoError(b, err)
	keys = bulkLoad(b, db, megabytes)
	require.NoError(b, db.Close())
	return keys
}

func requireBulk(b *testing.B, db *picket.DB, keys int) {
	seen := 0
	require.NoError(b, db.View(b.Context(), func(tx *picket.Tx) error {
		for item, err := range tx.Scan(picket.Prefix([]byte("bulk/"))) {
			if err == nil && (!bytes.Equal(item.Key, bulkKey(seen)) || !bytes.Equal(item.Value, bulkValue(seen))) {
				err = fmt.Errorf("key %d is wrong", seen)
			}
			seen++
			if err != nil {
				return err
			}
		}
		return nil
	}))
	require.Equal(b, keys, seen)
}

func startNodes(b *testing.B, store string, flags ...string) (c cluster) {
	for i := range 3 {
		c = append(c, &node{cli: newCLI(b, store), name: fmt.Sprint("n", i+1), address: freeAddress(b), flags: append(flags, "--heartbeat", "1s")})
		c[i].start()
		c[i].await("/health")
	}
	time.Sleep(5 * time.Second) // for the cells to settle
	return c
}

// overwrite has that many clients put until stop is called, which returns the longest that one took.
func overwrite(b *testing.B, db *picket.DB, clients, keys int, pause time.Duration) (stop func() time.Duration) {
	var group errgroup.Group
	working, cancel := context.WithCancel(b.Context())
	longest := make([]time.Duration, clients)
	for client := range longest {
		group.Go(func() (err error) {
			for ; err == nil && working.Err() == nil; time.Sleep(pause) {
				i, began := rand.N(keys), time.Now()
				err = db.Update(b.Context(), func(tx *picket.Tx) error { return tx.Put(bulkKey(i), bulkValue(i)) })
				longest[client] = max(longest[client], time.Since(began))
			}
			return err
		})
	}
	return func() time.Duration {
		cancel()
		require.NoError(b, group.Wait())
		return slices.Max(longest)
	}
}

func BenchmarkSplit1GB(b *testing.B) {
	startMinIO(b)
	keys := bulkStore(b, s3Store, 1000)
	c := startNodes(b, s3Store, "--split-size", "0")
	db := c.dial()
	for _, split := range []bool{false, true} {
		stop := overwrite(b, db, 8, keys, 20*time.Millisecond)
		time.Sleep(5 * time.Second)
		if split {
			c[0].run("split", string(bulkKey(keys/2)))
		}
		time.Sleep(5 * time.Second)
		b.ReportMetric(stop().Seconds(), fmt.Sprintf("slowest-put-s/split=%t", split))
	}
	requireBulk(b, db, keys)
}

func BenchmarkBranch(b *testing.B) {
	for _, megabytes := range []int{10, 1000} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			source, branch := b.TempDir(), b.TempDir()
			keys, config := bulkStore(b, source, megabytes), picketnode.NewConfig(source)
			counter := fault.New(nil, fault.Latency(20*time.Millisecond))
			config.CacheDir, config.WrapBucket = b.TempDir(), func(_ bucket.Location, inner bucket.Bucket) bucket.Bucket { return counter.Toward(inner) }
			began := time.Now()
			_, err := clone.Run(b.Context(), config, clone.Job{Kind: catalog.Branch, To: branch, At: kv.Now, Progress: func(int64) {}})
			require.NoError(b, err)
			b.ReportMetric(time.Since(began).Seconds(), "s")
			counts, requests := counter.TakeCounts(), 0
			for _, n := range counts.Requests {
				requests += n
			}
			b.ReportMetric(float64(requests), "requests")
			b.ReportMetric(float64(counts.BytesWritten)/1e3, "kB-written")

			db, err := picket.Open(b.Context(), branch, picket.WithCacheDir(b.TempDir()))
			require.NoError(b, err)
			requireBulk(b, db, keys)
			require.NoError(b, db.Close())
		})
	}
}

// BenchmarkTenGigabytes loads them through three nodes with the default settings, and reads them all back.
func BenchmarkTenGigabytes(b *testing.B) {
	c := startNodes(b, b.TempDir())
	db, began := c.dial(), time.Now()
	keys := bulkLoad(b, db, 10_000)
	b.ReportMetric(time.Since(began).Seconds(), "load-s")
	stop := overwrite(b, db, 8, keys, 20*time.Millisecond)
	requireBulk(b, db, keys)
	stop()
	var status struct{ Cells []struct{} }
	require.NoError(b, json.Unmarshal([]byte(c[0].run("status", "--json")), &status))
	b.ReportMetric(float64(len(status.Cells)), "cells")
	var peak float64
	for _, n := range c {
		n.stop()
		peak = max(peak, peakMegabytes(n.process))
	}
	b.ReportMetric(peak, "peak-MB")
}

// BenchmarkSteadyOverwrites gives the peaks of each six minutes. It runs well past the ten for which decisions are kept.
func BenchmarkSteadyOverwrites(b *testing.B) {
	const keys = 5000
	store := b.TempDir()
	c := startNodes(b, store, "--retention", "30s", "--split-at", string(bulkKey(keys/3))+","+string(bulkKey(keys*2/3)))
	defer overwrite(b, c.dial(), 4, keys, 40*time.Millisecond)()
	for period := range 4 {
		var stored, disk, memory float64
		for began := time.Now(); time.Since(began) < 6*time.Minute; time.Sleep(2 * time.Second) {
			stored = max(stored, megabytesIn(b, store))
			for _, n := range c {
				out, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(n.process.Process.Pid)).Output()
				require.NoError(b, err)
				resident, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
				require.NoError(b, err)
				disk, memory = max(disk, megabytesIn(b, n.cache)), max(memory, resident*1024/1e6)
			}
		}
		b.Logf("period %d: store %.0f MB, a node's disk %.0f MB, a node's memory %.0f MB", period+1, stored, disk, memory)
	}
}
